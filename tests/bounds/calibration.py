"""The built-in ops, written as a user would write them. Run it to compare the two bounds."""

import ctypes
import json

import judge
import torch
from samebits import _reference
from torch.nn import functional as F

DTYPES = {"f64": torch.float64, "f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
INPUT, SAVED = 0, 1
CPU = judge.BUILD / "kernels" / "cpu" / "cpu.so"
SPECIMENS = judge.BUILD / "kernels" / "specimens" / "specimen.so"

judge.library.judge_open.restype = ctypes.c_void_p
judge.library.judge_tensor.restype = ctypes.c_char_p


def attention(q, k, v, bias, causal=False, **_):
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)


REFERENCES = {
    "softmax": lambda x, dims=-1: x.softmax(dims),
    "log_softmax": lambda x, dims=-1: x.log_softmax(dims),
    "cross_entropy": lambda x, labels: F.cross_entropy(x, labels),
    "reduce": lambda x, dims, kind="sum": getattr(torch, kind.replace("max", "amax"))(
        x, dims, True
    ),
    "layer_norm": lambda x, w, b, eps=1e-5: F.layer_norm(x, w.shape, w, b, eps),
    "rms_norm": lambda x, w, eps=1e-5: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + eps) * w,
    "batch_norm": lambda x, w, b, m, v, training=True: F.batch_norm(x, m, v, w, b, training),
    "matmul": lambda x, w, n: x @ w,
    "conv": lambda x, w, kernel, out_channels: F.conv2d(x, w),
    "attention": attention,
    "max_pool": lambda x, kernel, pads=0: F.max_pool2d(x, kernel, padding=pads),
    "avg_pool": lambda x, kernel, pads=0, count_include_pad=True: F.avg_pool2d(
        x, kernel, padding=pads, count_include_pad=count_include_pad
    ),
    "index_add": lambda x, index, source: x.index_add(0, index, source),
}


class Case:
    """A built-in op's case, with inputs. `change` may alter those."""

    def __init__(self, op, dtype, shape, params, change=None):
        self.op, self.params = op, params
        text = json.dumps({"op": op, "dtype": dtype, "shape": shape, "params": params})
        self.handle = ctypes.c_void_p(judge.library.judge_open(text.encode()))
        self.tensors, self.roles = {}, {}
        generator = torch.Generator().manual_seed(1)
        for name, own, role, dims in self._tensors():
            if own == "i64":
                limit = shape[1] if name == "labels" else shape[0]
                drawn = torch.randint(limit, dims, generator=generator)
            else:
                drawn = torch.randn(dims, generator=generator).to(DTYPES[own])
            self.tensors[name] = drawn.abs() + 0.25 if name == "running_var" else drawn
            self.roles[name] = role
        if change:
            change(self.tensors)
        self.forward = op.partition("_backward")[0]
        if SAVED in self.roles.values():
            forward = Case(self.forward, dtype, shape, params)
            forward.tensors.update({k: v for k, v in self.tensors.items() if k in forward.tensors})
            assert forward.run(CPU, None)

    def _tensors(self):
        dtype, role, shape = ctypes.c_char_p(), ctypes.c_int(), (ctypes.c_int64 * 9)()
        for t in range(20):
            found = map(ctypes.byref, (dtype, role))
            name = judge.library.judge_tensor(self.handle, t, *found, shape)
            if name is None:
                return
            yield name.decode(), dtype.value.decode(), role.value, shape[: list(shape).index(-1)]

    def _data(self):
        return (ctypes.c_void_p * 20)(*(a.data_ptr() for a in self.tensors.values()))

    def run(self, library, variant):
        variant = variant and variant.encode()
        return judge.library.judge_run(self.handle, bytes(library), variant, self._data()) >= 0

    def derive(self):
        """The derived truths, by the name of the output."""
        given = {k: a.clone() for k, a in self.tensors.items() if self.roles[k] == INPUT}
        upstream = [given.pop(name) for name in ("dy", "dloss") if name in given]
        wanted = [k for k in given if upstream and self.roles.get("d" + k, INPUT) > SAVED]
        args = [a.requires_grad_(name in wanted) for name, a in given.items()]
        if self.forward == "cross_entropy":
            upstream = [a.reshape(()) for a in upstream]
        truths = _reference.evaluate(
            REFERENCES[self.forward], args, self.params, upstream=upstream or None
        )
        if upstream:
            return {"d" + name: truth for name, truth in zip(wanted, truths[1:], strict=False)}
        return {"loss" if self.op == "cross_entropy" else "y": truths[0]}

    def judge(self, name, truth):
        """The verdicts on an output, and its wide and stepwise bounds. With no truth, the op's."""
        found = (judge.Verdict * 3)()
        bounds = torch.empty(2, self.tensors[name].numel(), dtype=torch.float64)
        judge.library.judge_case(
            self.handle,
            self._data(),
            list(self.tensors).index(name),
            ctypes.c_void_p(truth and truth.address),
            found,
            ctypes.c_void_p(bounds.data_ptr()),
        )
        return found, bounds


SIZED = [
    ("softmax", [8, 1000], {}),
    ("log_softmax", [8, 1000], {}),
    ("cross_entropy", [16, 500], {}),
    ("reduce", [32, 1000], {"dims": 1}),
    ("layer_norm", [16, 768], {}),
    ("rms_norm", [16, 768], {}),
    ("batch_norm", [8, 8, 12, 12], {}),
    ("matmul", [16, 1024], {"n": 64}),
    ("conv", [2, 16, 10, 10], {"kernel": 3, "out_channels": 8}),
    ("attention", [1, 2, 64, 32], {"causal": True}),
    ("avg_pool", [2, 4, 18, 18], {"kernel": 3}),
    ("max_pool", [2, 4, 18, 18], {"kernel": 3}),
    ("index_add", [64, 32], {}),
    ("softmax_backward", [8, 1000], {}),
    ("log_softmax_backward", [8, 1000], {}),
    ("cross_entropy_backward", [16, 500], {}),
    ("layer_norm_backward", [16, 768], {}),
    ("rms_norm_backward", [16, 768], {}),
    ("attention_backward", [1, 2, 64, 32], {"causal": True}),
]


def ratios(dtypes=("f32", "bf16")):
    """By op, dtype and output: the median of the derived bound over the built-in one for each
    grade, and the grade that the `cpu` backend gets from the derived bound."""
    found = {}
    for op, shape, params in SIZED:
        for dtype in dtypes:
            case = Case(op, dtype, shape, params)
            assert case.run(CPU, None)
            for name, truth in case.derive().items():
                (verdicts, derived), (_, built_in) = case.judge(name, truth), case.judge(name, None)
                ratio = torch.where(derived == built_in, 1.0, derived / built_in)
                wide, stepwise = ratio.median(1).values.tolist()
                grade = judge.grade_of([verdicts])
                found[f"{op} {dtype} {name}"] = {"wide": wide, "stepwise": stepwise, "cpu": grade}
    return found


def scaled(factor, mean=0):
    return lambda tensors: tensors["x"].mul_(factor).add_(mean)


def with_value(value):
    return lambda tensors: tensors["x"].view(-1)[::700].fill_(value)


def ignoring_rows(tensors):
    tensors["labels"][::4] = -100


# Each specimen whose fault is in its values, with a case that could show it.
FAULTS = [
    ("softmax", "wrong_dim", [4, 6, 8], {"dims": 0}, None),
    ("softmax", "small_buffer", [4, 1100], {}, None),
    ("softmax", "no_max_shift", [4, 300], {}, scaled(1, 100)),
    ("softmax", "unguarded_infinity", [4, 300], {}, with_value(-torch.inf)),
    ("softmax", "narrow_exp", [4, 300], {}, None),
    ("softmax_backward", "dropped_tail", [4, 200], {}, None),
    ("log_softmax", "wrong_dim", [4, 6, 8], {"dims": 0}, None),
    ("log_softmax", "log_of_quotient", [4, 300], {}, scaled(40)),
    ("cross_entropy", "ignored_rows_counted", [16, 50], {}, ignoring_rows),
    ("cross_entropy_backward", "ignores_labels", [16, 50], {}, None),
    ("cross_entropy_backward", "ignores_dloss", [16, 50], {}, None),
    ("cross_entropy_backward", "mean_as_sum", [16, 50], {}, None),
    ("reduce", "dropped_tail", [8, 1000], {"dims": 1}, None),
    ("reduce", "narrow_accumulator", [8, 1000], {"dims": 1}, None),
    ("reduce", "skips_nan", [8, 100], {"dims": 1, "kind": "max"}, with_value(torch.nan)),
    ("max_pool", "zero_padding", [1, 2, 9, 9], {"kernel": 3, "pads": 1}, scaled(1, -2)),
    ("max_pool", "skips_nan", [1, 2, 9, 9], {"kernel": 3}, with_value(torch.nan)),
    (
        "avg_pool",
        "ignores_count_include_pad",
        [1, 2, 9, 9],
        {"kernel": 3, "pads": 1, "count_include_pad": False},
        None,
    ),
    ("matmul", "tf32_operands", [16, 256], {"n": 16}, None),
    ("matmul", "narrow_accumulator", [16, 256], {"n": 16}, None),
    ("matmul", "dropped_tail", [16, 1025], {"n": 16}, None),
    ("conv", "tf32_operands", [1, 8, 8, 8], {"kernel": 3, "out_channels": 4}, None),
    ("conv", "narrow_accumulator", [1, 8, 8, 8], {"kernel": 3, "out_channels": 4}, None),
    ("attention", "bottom_right", [1, 2, 16, 16], {"causal": True, "kv_len": 20}, None),
    ("attention", "heads_interleaved", [1, 4, 16, 16], {"kv_heads": 2}, None),
    ("attention", "dropped_tail", [1, 1, 16, 16], {"kv_len": 129}, None),
    ("attention_backward", "last_head_only", [1, 4, 16, 16], {"kv_heads": 2}, None),
    ("attention_backward", "no_row_term", [1, 1, 64, 16], {}, None),
    ("layer_norm", "one_pass_variance", [8, 256], {}, scaled(1, 1000)),
    ("layer_norm", "unbiased_variance", [64, 32], {}, None),
    ("layer_norm", "eps_outside_root", [8, 256], {}, scaled(0.01)),
    ("layer_norm", "ignores_eps", [8, 256], {"eps": 0.1}, None),
    ("layer_norm_backward", "dropped_rows", [33, 64], {}, None),
    ("rms_norm", "subtracts_mean", [8, 256], {}, None),
    ("rms_norm", "eps_outside_root", [8, 256], {"eps": 1e-5}, scaled(0.01)),
    ("rms_norm_backward", "dropped_rows", [33, 64], {"eps": 1e-5}, None),
    ("batch_norm", "always_training", [4, 4, 5, 5], {"training": False}, None),
    ("index_add", "last_write_wins", [16, 8], {}, None),
]


def specimens(dtypes=("f32", "bf16")):
    """By specimen and dtype: its grade from the derived and the built-in bound, and the same for
    its healthy twin."""
    listed = json.loads((judge.ROOT / "kernels" / "specimens" / "specimens.json").read_text())
    twins = {(s["op"], s["variant"]): s["twin"] for s in listed["specimens"]}
    found = {}
    for op, variant, shape, params, change in FAULTS:
        for dtype in dtypes:
            case = Case(op, dtype, shape, params, change)
            truths, grades = case.derive(), {}
            for role, kernel in (("faulty", variant), ("twin", twins[op, variant])):
                if case.run(SPECIMENS, kernel):
                    grades[role] = [
                        judge.grade_of(
                            [case.judge(k, t if own else None)[0] for k, t in truths.items()]
                        )
                        for own in (True, False)
                    ]
            if "faulty" in grades:
                found[f"{op} {variant} {dtype}"] = grades
    return found


if __name__ == "__main__":
    for name, row in ratios(("f32", "f16", "bf16")).items():
        print(f"{name:40} wide {row['wide']:5.2f}  stepwise {row['stepwise']:5.2f}  {row['cpu']}")
    for name, row in specimens(("f32", "f16", "bf16")).items():
        print(f"{name:48}", *(f"{role} {grades}" for role, grades in row.items()))
