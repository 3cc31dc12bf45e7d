"""Ops that a plugin defines with @samebits.op, on NumPy references."""

import itertools
import json
import linecache
import runpy
import shlex
import sys
import textwrap

import pytest
import samebits
from samebits._op.model import definition_of

from tests.cli.test_pages import blocks, commands

ENV = {"SAMEBITS_PYTHON": sys.executable, "OMP_NUM_THREADS": "1"}
QUICKLY = ["--jobs", "1", "--repeat", "4"]
HEAD = "import numpy as np\nimport samebits\n"
NORM = """
@samebits.op(x="B D", residual="B D", weight="D", batch="B")
def add_rms_norm(x, residual, weight, eps=1e-6):
    "Adds, then normalises."
    h = x + residual
    return h / np.sqrt((h * h).mean(-1, keepdims=True) + eps) * weight
"""
FUSED = """
@add_rms_norm.kernel("fused", promises=["batch_invariant"])
def fused(a, b, w, eps):
    h = a.astype(np.float32) + b
    return (h * (1 / np.sqrt(np.square(h).mean(-1, keepdims=True) + eps)) * w).astype(a.dtype)
"""
DROPS_TAIL = """
@add_rms_norm.kernel("drops_tail")
def drops_tail(x, residual, weight, eps):
    h = x + residual
    return h / np.sqrt((h * h)[:, :16].sum(-1, keepdims=True) / h.shape[1] + eps) * weight
"""
CASE = {"name": "norm", "op": "add_rms_norm", "sizes": {"B": 5, "D": 40}, "params": {"eps": 1e-5}}


def plugin_of(sb, *parts, name="ops.py"):
    return ["--plugin", sb.write(name, HEAD + "".join(map(textwrap.dedent, parts)))]


def run(sb, plugin, *cases, code, more=()):
    return sb.run(sb.cases(*cases or [CASE]), *plugin, *QUICKLY, *more, env=ENV, code=code)


def statuses(outcome):
    return {(r["kernel"].partition("/")[2], r["status"]) for r in outcome.results}


def test_a_sweep_passes_an_honest_kernel_and_fails_a_faulty_one(sb):
    sweep = {"sizes.D": [33, 100], "dtype,layout": [["f32", "column_major"], ["f16", "row_major"]]}
    case = CASE | {"sweep": sweep, "inputs": {"x": {"mean": 1}}}
    outcome = run(sb, plugin_of(sb, NORM, FUSED, DROPS_TAIL), case, code=1, more=["--checks=core"])
    assert len(outcome.results) == 8
    assert statuses(outcome) == {("fused", "pass"), ("drops_tail", "fail")}
    sb("report", "report.json", "--html", "r.html", "--markdown", "r.md", "--junit", "r.xml")
    assert all("add_rms_norm" in (sb.folder / f"r.{e}").read_text() for e in ("html", "md", "xml"))


def test_describe_list_check_and_bench_know_the_op(sb):
    plugin = plugin_of(sb, NORM, FUSED)
    text = sb("describe", "add_rms_norm", *plugin, env=ENV, code=0).out
    assert all(part in text for part in ("Adds, then", "Sizes: B, D", "[B, D]", "default 1e-06"))
    assert sb("list", "--ops", *plugin, env=ENV, code=0).out.endswith("\nadd_rms_norm\n")
    printed = sb("check", "--print", sb.cases(CASE), *plugin, env=ENV, code=0).out
    assert json.loads(printed)["sizes"] == CASE["sizes"]
    assert "ops/fused" in sb("bench", "cases.json", *plugin, env=ENV, code=0).out
    assert "needs the --plugin that defines it" in sb("check", "cases.json", code=2).err


def test_triage_shrinks_every_size_and_its_saved_case_runs_again(sb):
    plugins = plugin_of(sb, NORM, name="defs.py")
    plugins += plugin_of(sb, "from defs import add_rms_norm\n", DROPS_TAIL)
    outcome = sb.reporting(
        "triage", sb.cases(CASE), *plugins, "--out=t", "--repeat=4", env=ENV, code=1
    )
    assert outcome.report["smallest"]["sizes"] == {"B": 1, "D": 17}
    [line] = [line for line in outcome.out.splitlines() if line.startswith("run it: ")]
    assert "wrong" in sb(*shlex.split(line)[3:], env=ENV, code=1).out


def test_the_digest_follows_what_the_reference_computes(sb):
    numbers = itertools.count()

    def digest(source, helper="def half(x):\n    return x * HALF\n", half=0.5):
        file = f"ops{next(numbers)}.py"
        plugin_of(sb, f"HALF = {half}\n", helper, source, name=file)
        return definition_of(runpy.run_path(str(sb.folder / file))["f"])

    source = '@samebits.op(x="N")\ndef f(x):\n    return half(x) + 1\n'
    same = (
        '\n\n@samebits.op(x="N")\ndef f(x: "array"):\n    "Text."\n    return (half(x)  # c\n + 1)'
    )
    assert digest(source) == digest(same) == "60afaa82bfcbd7eb79501b1be3b918ba"
    others = [digest(source.replace("+ 1", "+ 2")), digest(source, half=0.25)]
    assert len({digest(source), *others, digest(source, "def half(x): return x / HALF\n")}) == 4


def test_a_baseline_is_not_compared_across_a_changed_reference(sb):
    plugin, more = plugin_of(sb, NORM, FUSED), ["--checks=core"]
    before = run(sb, plugin, code=0, more=more).report
    sb.write("old.json", before)
    more += ["--baseline", "old.json"]
    assert "1 same" in run(sb, plugin, code=0, more=more).out
    plugin = plugin_of(sb, NORM.replace("h * h", "np.square(h)"), FUSED)
    assert "the op's definition" in run(sb, plugin, code=1, more=more).out


def test_shards_merge_and_a_journal_resumes(sb):
    plugin, case = plugin_of(sb, NORM, FUSED), CASE | {"sweep": {"sizes.B": [1, 2]}}
    for shard in (1, 2):
        more = ["--checks=core", f"--shard={shard}/2", f"--journal={shard}.log"]
        sb.write(f"{shard}.json", run(sb, plugin, case, code=0, more=more).report)
    assert len(sb.reporting("merge", "1.json", "2.json", code=0).results) == 2
    again = run(sb, plugin, case, code=0, more=[*more, "--resume"])
    assert again.results == json.loads((sb.folder / "2.json").read_text())["results"]


FORMS = """
@samebits.op(x="B D", residual="B D", batch="B")
def add_into(x, residual):
    residual += x
    return residual * 2, residual

@add_into.kernel
def in_place(x, residual, y):
    residual += x
    np.multiply(residual, 2, out=y)

@add_into.kernel
def leaves_residual(x, residual):
    return (x + residual) * 2, x + residual

@samebits.op(
    x="M K",
    packed=samebits.Tensor("N K/2", dtype="u8"),
    rows=samebits.Tensor("M", dtype="i32", high="N-1"),
    batch="M",
)
def packed_dot(x, packed, rows, mode="sum"):
    weight = np.stack([packed & 15, packed >> 4], -1).reshape(len(packed), -1)[rows]
    total = (x * weight.astype(x.dtype)).sum(-1)
    return {"total": total / x.shape[1] if mode == "mean" else total, "odd": rows % 2 == 1}

def unpacked(x, packed, rows, mode, low, high):
    assert rows.dtype == np.int32 and 0 <= rows.min() and rows.max() < len(packed)
    total = (x[:, low::2] * (packed[rows] & 15) + x[:, high::2] * (packed[rows] >> 4)).sum(-1)
    return {"odd": rows % 2 == 1, "total": total / (x.shape[1] if mode == "mean" else 1)}

packed_dot.kernel("right")(lambda x, packed, rows, mode: unpacked(x, packed, rows, mode, 0, 1))
packed_dot.kernel("swapped")(lambda x, packed, rows, mode: unpacked(x, packed, rows, mode, 1, 0))

shapes = {"x": ["N", 3], "s": ""}
scale = samebits.define_op("scale", lambda x, s: x * s, shapes, outputs={"z": "N 3"})
scale.kernel("product")(lambda x, s: s * x)
"""


def test_in_place_arguments_packed_weights_indices_and_generated_ops(sb):
    cases = [
        {"op": "add_into", "sizes": {"B": 3, "D": 9}},
        {"op": "packed_dot", "sizes": {"M": 6, "K": 32, "N": 4}, "params": {"mode": "mean"}},
        {"op": "scale", "sizes": {"N": 7}, "dtypes": {"s": "f16"}},
    ]
    outcome = run(sb, plugin_of(sb, FORMS), *cases, code=1)
    right, wrong = ("in_place", "right", "product"), ("leaves_residual", "swapped")
    assert statuses(outcome) == {(k, "pass") for k in right} | {(k, "fail") for k in wrong}
    findings = outcome.result(kernel="ops/leaves_residual")["findings"]
    assert {finding["tensor"] for finding in findings} == {"new_residual"}
    odd = cases[1] | {"sizes": {"M": 1, "K": 5, "N": 1}}
    assert "packed: K/2 is not a whole number" in run(sb, ["--plugin=ops.py"], odd, code=2).err


def test_a_c_plugin_implements_an_op_that_a_case_file_names(sb, plugin):
    defs = plugin_of(sb, '@samebits.op(x="N")\ndef times(x, by=2.0): return x * by', name="a/d.py")
    case = {"op": "times", "sizes": {"N": 50}, "params": {"by": 3}}
    own = ["--plugin", plugin("times")]
    assert statuses(run(sb, own + defs, case, code=0)) == {("plain", "pass")}
    assert "has no kernel for times" in run(sb, defs, case, code=3).text
    named = sb.write("a/cases.json", {"plugins": ["d.py"], "cases": [case]})
    assert "running the plugin a/d.py" in sb("run", named, *own, *QUICKLY, env=ENV, code=0).err
    sb("check", named, *defs, env=ENV, code=0)
    sb.write("a/d.py", "open('ran', 'w')")
    for command in ("check", "list"):
        assert "name it with --plugin" in sb(command, named, env=ENV, code=2).err
    assert not (sb.folder / "ran").exists()


def test_an_op_with_no_case_is_not_a_pass(sb):
    plugin = plugin_of(sb, NORM, FUSED, "def softmax(tensors, params): raise NotImplementedError")
    outcome = sb("run", *plugin, "--dtype=f64", *QUICKLY, env=ENV, code=3)
    assert "ops/fused was tested on no case of add_rms_norm" in outcome.text


def test_mistakes_of_kernels_name_the_function(sb):
    kernels = """
    @add_rms_norm.kernel
    def nothing(x, residual, weight): pass
    @add_rms_norm.kernel
    def flat(x, residual, weight): return x.ravel()
    @add_rms_norm.kernel
    def narrow(x, residual, weight): return x.astype(np.float16)
    """
    outcome = run(sb, plugin_of(sb, NORM, kernels), code=1)
    assert [r["findings"][0]["message"].split(";")[0] for r in outcome.results] == [
        "the kernel nothing returned no array",
        "the kernel flat returned y with the shape [200]",
        "the kernel narrow returned y as float16",
    ]


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"y": "N"}, "its reference has no argument y"),
        ({"x": "N"}, "nothing says what w is"),
        ({"x": "N", "w": "N", "batch": "B"}, "use one of its sizes: N"),
        ({"x": "N", "w": "2*N", "batch": "N"}, "must be one whole dim of w"),
        ({"x": "N", "w": samebits.Tensor("N", unique=True)}, "give `high` too"),
        ({"x": "N", "w": samebits.Tensor("N", dtype="i32")}, "which integers w holds"),
        ({"x": "N", "w": "N**2"}, "may hold only names, whole numbers"),
    ],
)
def test_the_decorator_refuses_what_it_cannot_mean(shapes, message):
    with pytest.raises(ValueError, match=message):
        samebits.op(**shapes)(lambda x, w: x * w)


MANY = ", ".join(f"p{i}=1" for i in range(13))


@pytest.mark.parametrize(
    ("shapes", "rest", "message"),
    [
        ('x="N / 2"', "(x): return x", "line 3: the op f: the shape of x: '/' is not a dim"),
        ('x="N"', "(x): return x.nope", "the reference f raised AttributeError"),
        ('x="N"', "(x): return x[x > 0]", "depends on its inputs' values"),
        ('x="N"', "(x): pass", "the reference f returned no array"),
        ('x="N"', "(x): return x + np.random.default_rng().random()", "reference f is random"),
        ('x="N"', f"(x, {MANY}): return x", "f has 13 params, and an op may have 12"),
        ('x="N"', "(x): return (x + 1,) * 20", "f has 21 tensors, and an op may have 20"),
        ('"softmax", x="N"', "(x): return x + 1", "the name is taken"),
        ('x="N"', "(x): __import__('os').abort()", "while trying the op f of the plugin ops.py"),
    ],
)
def test_mistakes_in_a_definition_exit_2(sb, shapes, rest, message):
    plugin = plugin_of(sb, f"@samebits.op({shapes})\ndef f{rest}")
    assert message in run(sb, plugin, {"op": "f", "sizes": {"N": 4}}, code=2).err


def test_a_reference_that_fails_on_a_case_blames_no_kernel(sb):
    source = """
    f = samebits.define_op("f", lambda x: x[1:] + 1, {"x": "N"}, outputs={"y": "N"})
    f.kernel("k")(lambda x: x + 1)
    """
    outcome = run(sb, plugin_of(sb, source), {"op": "f", "sizes": {"N": 4}}, code=3)
    assert "returned y with the shape [3], but the op has [4]" in outcome.text
    assert not outcome.results[0].get("findings")


def test_kernels_of_built_in_ops_may_return_their_results(sb):
    source = """
    def softmax(tensors, params):
        e = np.exp(tensors["x"].astype(np.float64))
        return e / e.sum(-1, keepdims=True)

    def softmax__writes(tensors, params):
        tensors["y"][...] = softmax(tensors, params)
        return tensors["y"].sum()

    def softmax__flat(tensors, params):
        return tensors["x"].ravel()
    """
    case = {"op": "softmax", "shape": [3, 5]}
    outcome = run(sb, plugin_of(sb, source), case, code=1, more=["--checks=core"])
    assert statuses(outcome) == {("default", "pass"), ("writes", "pass"), ("flat", "fail")}
    assert "softmax__flat returned y with the shape [15]" in outcome.out


def test_numpy_views_a_bf16_dlpack_tensor_in_its_shape(sb):
    source = """
    ARRAYS = "dlpack"
    def dropout(tensors, params):
        x, y = (np.asarray(tensors[name]) for name in "xy")
        assert x.shape == tensors["x"].shape and x.itemsize == 2
        y.view(np.uint16)[...] = x.view(np.uint16)
    """
    case = {"op": "dropout", "dtype": "bf16", "shape": [3, 5], "params": {"p": 0}}
    run(sb, plugin_of(sb, source), case, code=0, more=["--checks=core"])


def test_the_manuals_example_passes(sb):
    sb.write("ops.py", blocks(sb, "docs/own-ops.md", "python")[0])
    sb.write("norm.json", blocks(sb, "docs/own-ops.md", "json")[0])
    for words in commands(sb, "docs/own-ops.md"):
        sb(*words, env=ENV, code=0)


def test_a_right_value_left_in_reused_memory_does_not_hide_an_unwritten_one(sb):
    source = """
    import functools
    allocate = functools.cache(lambda size: np.zeros(size, np.float32))
    f = samebits.define_op("f", lambda x: x * 3, {"x": "N"})

    def fill(x, count):
        allocate(len(x))[:count] = x[:count] * 3
        return allocate(len(x))

    f.kernel("whole")(lambda x: fill(x, len(x)))
    f.kernel("short")(lambda x: fill(x, len(x) - 1))
    """
    outcome = run(sb, plugin_of(sb, source), {"op": "f", "sizes": {"N": 999}}, code=1)
    assert statuses(outcome) == {("whole", "pass"), ("short", "fail")}


def test_memory_that_a_kernel_allocates_is_poisoned_and_guarded(sb):
    source = """
    f = samebits.define_op("f", lambda x: x * 3, {"x": "N"})

    def fill(x, count):
        right = (x * 3).tolist()  # NumPy would hand the product's memory to y
        y = np.empty_like(x)
        np.lib.stride_tricks.as_strided(y, (count,))[:] = (right + [0])[:count]
        return y

    f.kernel("whole")(lambda x: fill(x, len(x)))
    f.kernel("short")(lambda x: fill(x, len(x) - 1))
    f.kernel("long")(lambda x: fill(x, len(x) + 1))

    def f__returns(tensors, params):
        return fill(tensors["x"], len(tensors["x"]) + 1)
    """
    case, more = {"op": "f", "sizes": {"N": 99}}, ["--checks=core"]
    outcome = run(sb, plugin_of(sb, source), case, code=1, more=more)
    assert {r["kernel"]: [f["kind"] for f in r.get("findings", [])] for r in outcome.results} == {
        "ops/whole": [],
        "ops/short": ["unwritten"],
        "ops/long": ["out_of_bounds"],
        "ops/returns": ["out_of_bounds"],
    }


@pytest.mark.parametrize("ending", ["os.abort()", "time.sleep(99)"])
def test_a_reference_that_crashes_or_hangs_blames_no_kernel(sb, ending):
    source = f"""
    import os, time
    @samebits.op(x="N", outputs={{"y": "N"}})
    def f(x, ends=False):
        return {ending} if ends else x + 1
    f.kernel("k")(lambda x: x + 1)
    """
    case = {"op": "f", "sizes": {"N": 4}, "sweep": {"params.ends": [True, False]}}
    outcome = run(sb, plugin_of(sb, source), case, code=3, more=["--checks=core", "--timeout=2"])
    assert "while running the reference of f" in outcome.text
    assert [result["status"] for result in outcome.results] == ["pass"]


def test_a_result_that_is_all_nan_or_zero_on_random_inputs_is_no_pass(sb):
    source = """
    f = samebits.define_op("f", lambda p: (p * np.log(p)).sum(), {"p": "N"})
    f.kernel("k")(lambda p: (3 * np.log(p)).sum())
    g = samebits.define_op("g", lambda x: np.where(x > 8, x, 0), {"x": "N"})
    g.kernel("k")(lambda x: np.zeros_like(x))
    """
    plugin, case = plugin_of(sb, source), {"op": "f", "sizes": {"N": 40}}
    text = run(sb, plugin, case, case | {"op": "g"}, code=3).text
    assert "gives only NaN for y" in text and "gives only 0 for its outputs" in text
    given = [case | {"name": n, "inputs": {"p": p}} for n, p in [("a", "uniform"), ("b", -1)]]
    outcome = run(sb, plugin, *given, code=1, more=["--checks=core"])
    assert [result["status"] for result in outcome.results] == ["fail", "pass"]


def test_a_scatter_with_unique_indices_may_write_in_any_order(sb):
    source = """
    @samebits.op(cache="S D", v="B D", slot=samebits.Tensor("B", high="S-1", unique=True))
    def store(cache, v, slot):
        cache[slot] = v

    @store.kernel
    def backwards(cache, v, slot):
        cache[slot[::-1]] = v[::-1]

    def forgotten(cache, v, slot): pass
    """
    plugin, case = plugin_of(sb, source), {"op": "store", "sizes": {"S": 9, "D": 3, "B": 8}}
    assert "decorate it with @store.kernel" in run(sb, plugin, case, code=0).text
    case["sizes"]["S"] = 7
    assert "slot cannot hold 8 unique values from 0 to 6" in run(sb, plugin, case, code=2).err


def test_every_bit_of_a_packed_word_is_tested(sb):
    source = """
    words = samebits.Tensor("N", dtype="i32", low=-2**31, high=2**31 - 1)
    unpack = lambda q, order=range(8): np.stack([q >> 4 * i & 15 for i in order], -1)
    f = samebits.define_op("f", unpack, {"q": words})
    f.kernel("right")(lambda q: unpack(q))
    f.kernel("swapped")(lambda q: unpack(q, [0, 1, 2, 3, 4, 5, 7, 6]))
    """
    outcome = run(sb, plugin_of(sb, source), {"op": "f", "sizes": {"N": 9}}, code=1)
    assert statuses(outcome) == {("right", "pass"), ("swapped", "fail")}


def test_a_scalar_result_may_be_a_python_number(sb):
    source = """
    f = samebits.define_op("f", lambda x: (x * 2, (x * x).sum(), (x > 0).sum()), {"x": "N"})
    f.kernel("right")(lambda x: (x * 2, float(x @ x), int((x > 0).sum())))
    f.kernel("wrong")(lambda x: (x * 2, float(x @ x) + 1, int((x > 0).sum())))
    f.kernel("block_size")(lambda x: (x * 2, x @ x, (x > 0).sum(), 128))
    """
    outcome = run(sb, plugin_of(sb, source), {"op": "f", "sizes": {"N": 9}}, code=1)
    assert statuses(outcome) == {("right", "pass"), ("wrong", "fail"), ("block_size", "pass")}
    assert {f["kind"] for r in outcome.results for f in r.get("findings", [])} == {"wrong"}


def test_a_draw_has_to_use_its_seed(sb):
    source = """
    draw = lambda sizes, seed: {"x": np.random.default_rng().random(sizes["N"])}
    samebits.define_op("f", lambda x: x * 3, {"x": "N"}, draw=draw).kernel("k")(lambda x: x * 3)
    """
    outcome = run(sb, plugin_of(sb, source), {"op": "f", "sizes": {"N": 4}}, code=3)
    assert "gives other values each time" in outcome.text


def test_a_kernel_may_hide_its_arguments_or_return_the_one_that_it_changed(sb):
    source = """
    @samebits.op(x="N", r="N")
    def f(x, r, by=2.0):
        r += x
        return r * by

    def both(x, r, by, /):
        return np.add(r, x, out=r) * by, r

    f.kernel("returns")(both)
    f.kernel("hidden")(lambda *args: both(*args))
    f.kernel("rest")(lambda a, *rest: both(a, *rest))
    """
    case = {"op": "f", "sizes": {"N": 9}, "params": {"by": 3}}
    assert len(run(sb, plugin_of(sb, source), case, code=0, more=["--checks=core"]).results) == 3


@pytest.mark.parametrize(
    "body",
    [
        "from mine.parts import half; return half(x)",
        "from mine import parts; return parts.half(x)",
        "import mine.parts; return mine.parts.half(x)",
        "return package.parts.half(x)",
    ],
)
def test_the_digest_follows_a_reference_into_the_users_modules(sb, monkeypatch, body):
    monkeypatch.syspath_prepend(sb.folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    head = "import mine.parts; package = mine\n" if "package" in body else ""
    plugin_of(sb, f'{head}@samebits.op(x="N")\ndef f(x):\n    {body}\n')
    sb.write("mine/__init__.py", "")
    digests = set()
    for divisor in (2, 2, 3):
        sb.write("mine/parts.py", f"def half(x): return x / {divisor}\n")
        linecache.clearcache()
        digests.add(definition_of(runpy.run_path(str(sb.folder / "ops.py"))["f"]))
        for name in ("mine", "mine.parts"):
            del sys.modules[name]
    assert len(digests) == 2
