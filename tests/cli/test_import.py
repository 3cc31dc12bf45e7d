"""samebits import cudnn-log, on excerpts of real logs.

logs/resnet.log and attention.log.xz are from PyTorch 2.11 with cuDNN 9.19 on an H200, and so is the
start of legacy.log. The other records were logged with no GPU, by cuDNN 8.9, 9.1 and 9.19. A graph
cannot run there, so most of graphs.log and masks.log.xz are the dumps of built graphs, set in the
frame of an execution's record.
"""

import json
import lzma
import re
import subprocess
from pathlib import Path

import pytest

LOGS = Path(__file__).parent / "logs"
TORN = "a record that is cut short, mixed with another or too large"


def read(name):
    data = (LOGS / name).read_bytes()
    return (lzma.decompress(data) if name.endswith(".xz") else data).decode()


def record(name, word):
    """The first record that has this word in it."""
    return next(r for r in re.split(r"(?m)^(?=I! CuDNN)", read(name)) if word in r)


def convert(sb, log, code=0):
    """The cases without their notes, and the summary."""
    (sb.folder / "api.log").write_bytes(log.encode() if isinstance(log, str) else log)
    outcome = sb("import", "cudnn-log", "api.log", code=code)
    cases = json.loads(outcome.out)["cases"] if outcome.out else []
    return [{k: v for k, v in case.items() if k != "note"} for case in cases], outcome.err


def case(op, dtype, shape, last=False, strides=None, **params):
    members = {"layout": "channels_last" if last else None, "params": params, "strides": strides}
    return {"op": op, "dtype": dtype, "shape": shape} | {k: v for k, v in members.items() if v}


def window(kernel, stride, pad, **more):
    return {"kernel": [kernel] * 2, "stride": [stride] * 2, "pads": [pad] * 4} | more


def conv(out_channels, *sizes, **more):
    return window(*sizes, dilation=[1, 1], out_channels=out_channels, groups=1) | more


SHORTCUT = conv(512, 1, 2, 0)  # ResNet-18's last 1x1 convolution
MAPS = [2, 256, 14, 14]
HEADS = [2, 4, 128, 64]


def test_a_training_step_in_two_precisions(sb):
    cases, summary = convert(sb, read("resnet.log"))
    assert cases == [
        case("batch_norm", "f32", [2, 512, 7, 7], momentum=0.1, eps=1e-5),
        case("conv", "f32", MAPS, **SHORTCUT, math="tf32"),
        case("batch_norm_backward", "f32", [2, 512, 7, 7], eps=1e-5),
        case("conv_backward_data", "f32", MAPS, **SHORTCUT, math="tf32"),
        case("conv_backward_filter", "f32", MAPS, **SHORTCUT),  # an engine with no tensor cores
        case("conv", "bf16", MAPS, last=True, **SHORTCUT),
        case("conv_backward_data", "bf16", MAPS, last=True, **SHORTCUT),
        case("conv_backward_filter", "bf16", MAPS, last=True, **SHORTCUT),
    ]
    assert summary == "8 cases from 8 calls; 0 not converted; 6 of cuDNN's own passed over\n"


def test_attention_forward_and_backward(sb):
    cases, summary = convert(sb, read("attention.log.xz"))
    calls = [
        {"kv_len": 128, "kv_heads": 4, "causal": True},
        {"kv_len": 192, "kv_heads": 2},
        {"kv_len": 128, "kv_heads": 4, "has_bias": True},
    ]
    ops = ["attention", "attention_backward"]
    assert cases == [case(op, "bf16", HEADS, **params) for params in calls for op in ops]
    assert summary == "6 cases from 6 calls; 0 not converted\n"


def test_attention_keeps_strides_and_says_which_masks_it_loses(sb):
    cases, summary = convert(sb, read("masks.log.xz"))
    q, k = [32768, 64, 256, 1], [32768, 64, 128, 1]
    forward = {"q": q, "k": k, "v": k, "y": q}
    backward = forward | {"dy": q, "dq": q, "dk": k, "dv": k}

    def attention(op="attention", **more):
        return case(op, "bf16", HEADS, kv_len=256, kv_heads=2, **more)

    assert cases == [
        attention(causal=True, strides=forward),
        attention(has_bias=True, strides={"bias": [0, 32768, 256, 1]}),
        attention(),  # with dropout, with padding, and causal from the bottom right
        attention(causal=True),  # with padding too, and with a sliding window
        attention("attention_backward"),
        attention("attention_backward", causal=True, strides=backward),
        attention("attention_backward", has_bias=True, strides={"bias": [32768, 0, 256, 1]}),
    ]
    assert "4  an attention mask other than top-left causal" in summary
    assert "1  attention's dropout" in summary


def test_every_kind_of_graph(sb):
    cases, summary = convert(sb, read("graphs.log"))
    uneven = conv(16, 3, 1, 0, stride=[2, 1], pads=[1, 0, 2, 1], dilation=[1, 2])
    pool = window(3, 2, 0, pads=[1, 1, 0, 1])
    maps = [2, 8, 8, 8]
    assert cases == [
        case("conv", "f16", [2, 8, 9, 9], last=True, **uneven),
        case("conv_backward_data", "f16", maps, last=True, **conv(16, 3, 2, 1, groups=2)),
        case("conv_backward_filter", "f32", maps, **conv(16, 3, 2, 1)),
        case("matmul", "bf16", [3, 16, 32], n=24, strides={"weight": [0, 1, 32]}),
        case("layer_norm", "bf16", [12, 64, 1, 1], dims=[1, 2, 3]),
        case("layer_norm_backward", "bf16", [12, 64, 1, 1], dims=[1, 2, 3]),
        case("rms_norm", "bf16", [2, 6, 64], dims=[2]),
        case("batch_norm", "f16", [4, 8, 5, 5], last=True),
        case("batch_norm_backward", "f16", [4, 8, 5, 5], last=True),
        case("reduce", "f32", [4, 8, 5, 5], dims=[1, 3], kind="max"),
        case("attention", "bf16", HEADS, kv_len=256, kv_heads=2),
        case("max_pool", "f16", maps, last=True, **pool),
        case("avg_pool_backward", "f16", maps, last=True, **pool, count_include_pad=False),
        case("conv", "f16", maps, last=True, **conv(8, 3, 1, 1)),
    ]
    assert "1  a fused RELU_FWD (first at line 1)" in summary
    assert "2  weight in f32 beside f16 data" in summary


def test_every_kind_of_legacy_call(sb):
    cases, summary = convert(sb, read("legacy.log"))
    maps = [2, 4, 8, 8]
    convs = ["conv", "conv_backward_data", "conv_backward_filter"]
    assert cases == [
        *(case(op, "f32", MAPS, **SHORTCUT, math="tf32") for op in convs),
        case("dropout", "f32", [1, 1, 1, 210], p=0.5),
        case("max_pool", "f32", [2, 2, 5, 6, 7], kernel=[2, 3, 1], stride=[1, 2, 3], pads=[0] * 6),
        case("max_pool_backward", "bf16", [2, 8, 9, 12], **window(3, 2, 1)),
        case("reduce", "f32", [1, 1, 3, 5], dims=[3], kind="sum"),
        case("softmax_backward", "f32", [2, 3, 5, 1], dims=[1]),
        case("softmax", "f16", [3, 129, 1, 1], dims=[1]),
        case("conv", "f32", maps, True, {"y": [384, 64, 8, 1]}, **conv(6, 3, 1, 1, math="tf32")),
        case("reduce", "f32", [2, 6, 8, 8], dims=[0, 2, 3], kind="sum"),
        case("batch_norm", "f32", maps, last=True, training=False, eps=1.001e-5),
        case("batch_norm", "f32", maps, last=True, training=False, eps=1e-5),
        case("batch_norm_backward", "f32", maps, last=True, eps=1e-5),
    ]
    assert "Not converted:\n       1  no op for cudnnActivationForward (first at line" in summary


SOFTMAX = ("legacy.log", "cudnnSoftmaxForward")
POOL = ("legacy.log", "cudnnPoolingBackward")
CONV = ("legacy.log", "cudnnConvolutionForward")
MATMUL = ("graphs.log", "MATMUL")


@pytest.mark.parametrize(
    ("source", "changes", "expected"),
    [
        (SOFTMAX, {r"SOFTMAX_[A-Z]+ ": "SOFTMAX_LOG "}, {"op": "log_softmax"}),
        (SOFTMAX, {"MODE_CHANNEL": "MODE_INSTANCE"}, {"dims": [1, 2, 3]}),
        (SOFTMAX, {r"(srcData.*)\w\w;": r"\g<1>04;"}, {"offset": {"x": 2}}),
        (MATMUL, {r"(Bytes.*)=16": r"\1=8"}, {"offset": {"x": 4, "weight": 4, "y": 4}}),
        (CONV, {r"CUDNN_\w+_MATH\w*": "CUDNN_FMA_MATH"}, {"math": None}),
        (POOL, {r"\[2,8,5,6\]": "[2,8,5,7]", "240,30,6": "280,35,7"}, {"ceil_mode": True}),
        (
            POOL,
            {r"POOLING_MAX\w*": "POOLING_AVERAGE_COUNT_INCLUDE_PADDING"},
            {"op": "avg_pool_backward", "count_include_pad": True},
        ),
        (
            ("graphs.log", "BACKWARD_DATA"),  # with a dim for the groups
            {
                r"\[2,8,8,8\]": "[2,2,4,8,8]",
                "512,1,": "512,4,1,",
                r"\[16,4,": "[2,8,4,",
                r"\[36,": "[288,36,",
                r"\[2,16,": "[2,2,8,",
                "256,1,": "256,8,1,",
            },
            {"shape": [2, 8, 8, 8], "groups": 2, "layout": "channels_last", "strides": None},
        ),
    ],
)
def test_arguments_reach_the_case(sb, source, changes, expected):
    log = record(*source)
    for old, new in changes.items():
        log, count = re.subn(old, new, log)
        assert count > 0, old
    [found], _ = convert(sb, log)
    assert {key: (found | found["params"]).get(key) for key in expected} == expected


@pytest.mark.parametrize(
    ("source", "old", "new", "reason"),
    [
        (CONV, "DATA_FLOAT", "DATA_INT8", "tensors of CUDNN_DATA_INT8"),
        (CONV, "[2,512,7,7]", "[2,512,7,8]", "conv whose y does not have the shape"),
        (CONV, "[2,256,14,14];", "[2,256,14,1", "a record whose dimA cannot be read"),
        (CONV, "[2,256,14,14]", "[2,256,14,99999999999999999999]", "dimA cannot be read"),
        (CONV, "[25088,49,7,1]", "[1,1,1,1]", "an invalid conv: strides [1, 1, 1, 1] make"),
        (("legacy.log", "cudnnReduceTensor("), "_ADD", "_NORM2", "no op for CUDNN_REDUCE_TENSOR_N"),
        (MATMUL, "OPERATION_MATMUL", "OPERATION_CONCAT", "a graph that starts with CONCAT"),
        (MATMUL, "opGraph", "other", "a plan whose graph is not in the log"),
    ],
)
def test_what_cannot_be_converted_is_counted_by_reason(sb, source, old, new, reason):
    log = record(*source).replace(old, new) * 3 + record(*SOFTMAX)
    cases, summary = convert(sb, log)
    assert [c["op"] for c in cases] == ["softmax"]
    assert re.search(rf"^ +3  .*{re.escape(reason)}.*\(first at line 1\)$", summary, re.MULTILINE)
    assert summary.endswith("1 case from 1 call; 3 not converted\n")


def test_an_operation_that_cudnn_logs_without_its_tensors_is_named(sb):
    bare = "SDPA_BWD_DESCRIPTOR; val=NOT_IMPLEMENTED;\n"
    log = re.sub(r"MATMUL_DESCRIPTOR:\n(i! {25}.*\n)+", bare, record(*MATMUL))
    assert "1  SDPA_BWD, whose tensors this cuDNN does not log" in convert(sb, log, code=3)[1]


def test_a_launchers_prefixes_and_the_programs_own_output_change_nothing(sb):
    log = read("resnet.log")
    lines = [f"[rank0]: {line}\r\nloss é 0.25! \0\n" for line in log.splitlines()]
    lines.insert(70, "x" * 600_000 + "\n")
    assert convert(sb, "".join(lines))[0] == convert(sb, log)[0]


def test_a_record_cut_at_any_byte_of_its_body_is_counted_and_spoils_no_other(sb):
    whole, other = record(*CONV), record(*SOFTMAX)
    cuts = range(whole.index("\n") + 1, whole.index("Process="))
    cases, summary = convert(sb, "".join(whole[:cut] + other for cut in cuts) + whole[:999], code=3)
    assert [c["op"] for c in cases] == ["softmax"]
    assert f" {len(cuts) + 1}  {TORN}" in summary
    assert f"from {len(cuts)} calls" in summary


def test_a_record_too_large_to_hold_is_counted(sb):
    head, rest = record(*CONV).split("\n", 1)
    deep = "".join(f"i! {' ' * n}a: type=b:\n" for n in range(1, 99))
    fillers = ["i!     a: type=b:\n" * 20_000, f"i!     a: type={'b' * 9999}:\n" * 120, deep]
    log = "".join(f"{head}\n{filler}{rest}" for filler in fillers)
    cases, summary = convert(sb, log + record(*SOFTMAX), code=3)
    assert [c["op"] for c in cases] == ["softmax"]
    assert f" 3  {TORN}" in summary


def test_two_records_whose_lines_alternate_give_no_case_that_is_neither(sb):
    first = record(*CONV)
    second = first.replace("DATA_FLOAT", "DATA_DOUBLE")
    a, b = first.splitlines(keepends=True), second.splitlines(keepends=True)
    log = "".join("".join(a[:n] + b[:n] + a[n:] + b[n:]) for n in range(1, len(a) - 3))
    cases, summary = convert(sb, log + record(*SOFTMAX), code=3)
    assert [c["op"] for c in cases] == ["softmax"]
    assert f" {2 * (len(a) - 4)}  {TORN}" in summary


@pytest.mark.slow
def test_a_pipe_of_100_mb_takes_no_more_memory_than_one_of_10(sb):
    block = (read("resnet.log") * 200).encode()

    def peak(blocks):
        command = [sb.program, "import", "cudnn-log", "-"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, **pipes) as p:
            for _ in range(blocks):
                p.stdin.write(block)
            status = Path(f"/proc/{p.pid}/status").read_text()
            cases = json.loads(p.communicate()[0])["cases"]
        assert [c["note"].split()[0] for c in cases] == [str(200 * blocks)] * 8
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1])

    assert peak(10) < peak(1) + 500


def test_imported_cases_run_and_two_files_share_their_equal_cases(sb):
    for name in ("a.json", "b.json"):
        sb("import", "cudnn-log", LOGS / "graphs.log", "--out", name, code=0)
    ops = ["conv*", "*norm*", "*pool*", "matmul", "reduce"]
    outcome = sb.run("a.json", "b.json", "--backend=cpu", *(f"--op={op}" for op in ops), code=0)
    assert [r["status"] for r in outcome.results] == ["pass"] * 13


def test_with_nothing_to_import_the_old_file_stays(sb):
    sb.write("cases.json", "old")
    (sb.folder / "packed.log").write_bytes((LOGS / "masks.log.xz").read_bytes())
    sb.write("relu.log", record("legacy.log", "function cudnnActivationForward"))
    for kind, log, code, message in [
        ("cudnn-log", "missing.log", 2, "missing.log: cannot be read: No such file"),
        ("cudnn-log", ".", 2, ".: cannot be read: Is a directory"),
        ("cudnn-log", "packed.log", 2, "unpack a compressed log"),
        ("cudnn-log", "-", 2, "standard input: no cuDNN calls are logged here"),
        ("cudnn-log", "relu.log", 3, "1  no op for cudnnActivationForward"),
        ("cudnn-log", "cases.json", 2, "would overwrite"),
        ("cublas-log", "relu.log", 2, 'or flashinfer-bench, not "cublas-log"'),
    ]:
        assert message in sb("import", kind, log, "--out", "cases.json", code=code).err
    assert (sb.folder / "cases.json").read_text() == "old"
