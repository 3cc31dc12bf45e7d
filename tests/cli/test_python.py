"""Python plugins, on this interpreter's NumPy. tests/torch has those that need PyTorch."""

import json
import os
import shlex
import sys
import textwrap
import venv

import numpy
import pytest

SOFTMAX = """
import numpy as np

def _softmax(x, dims=-1):
    e = np.exp(x - x.max(dims, keepdims=True))
    return e / e.sum(dims, keepdims=True)
"""
HEALTHY = SOFTMAX + "def softmax(t, p): t['y'][...] = _softmax(t['x'], tuple(p['dims']))\n"
ROW = {"name": "row", "op": "softmax", "shape": [3, 7]}


@pytest.fixture(autouse=True)
def interpreter(monkeypatch):
    monkeypatch.setenv("SAMEBITS_PYTHON", sys.executable)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")


def run(sb, source, *cases, name="mine.py", **options):
    plugin = sb.write(name, source)
    return sb.run("--plugin", plugin, sb.cases(*cases or [ROW]), **options)


def test_views_are_the_guarded_memory_itself(sb):
    source = HEALTHY + textwrap.dedent("""
        def softmax__spills(t, p):
            softmax(t, p)
            np.lib.stride_tricks.as_strided(t["y"], [t["y"].size + 1], [4])[-1] = 1

        def softmax__shifts_in_place(t, p):
            t["x"] -= 1
            softmax(t, p)

        def softmax__rebinds(t, p):
            t["y"] = _softmax(t["x"])

        def softmax__shuffles(t, p):
            if p["dims"] != [1]:
                raise NotImplementedError
            e = np.exp(t["x"])
            t["y"][...] = e / e[:, np.random.permutation(e.shape[1])].sum(1, keepdims=True)

        def softmax__declines(t, p):
            raise NotImplementedError("not today")
    """)
    outcome = run(sb, source, code=1)
    assert {r["kernel"]: (r["status"], outcome.kinds(**r)) for r in outcome.results} == {
        "mine/default": ("pass", []),
        "mine/spills": ("fail", ["out_of_bounds"]),
        "mine/shifts_in_place": ("fail", ["input_changed"]),
        "mine/rebinds": ("fail", ["unwritten"]),
        "mine/shuffles": ("fail", ["nondeterministic"]),
        "mine/declines": ("unsupported", []),
    }
    assert outcome.result(kernel="mine/default")["runs"] == 100
    assert outcome.result(kernel="mine/declines")["reason"] == "not today"
    assert outcome.report["environment"]["numpy"] == numpy.__version__


def test_what_a_kernel_is_given(sb):
    source = textwrap.dedent("""
        import json
        PROVIDES = {"max_pool__indexed": ["indices"]}

        def max_pool(tensors, params):
            views = {n: [a.dtype.name, a.shape, a.strides] for n, a in tensors.items()}
            offset = next(iter(tensors.values())).ctypes.data % 256
            print(json.dumps([views, offset, params]))
            raise NotImplementedError

        max_pool__indexed = attention = cross_entropy = max_pool
    """)
    pool = {"op": "max_pool", "shape": [1, 2, 4, 6], "dtype": "f16", "layout": "channels_last"}
    pool |= {"params": {"kernel": 2, "pads": [1, 0]}, "offset": {"x": 3}, "seed": str(2**64 - 1)}
    attention = {"op": "attention", "shape": [1, 1, 2, 4]}
    loss = {"op": "cross_entropy", "shape": [0, 3], "params": {"dims": -1}}
    outcome = run(sb, source, pool, attention, loss, loss | {"dtype": "bf16"}, code=3)
    seen = [json.loads(line) for line in outcome.err.splitlines() if line.startswith("[{")]
    views = {
        "x": ["float16", [1, 2, 4, 6], [96, 2, 24, 4]],
        "y": ["float16", [1, 2, 3, 3], [36, 2, 12, 4]],
    }
    params = {"kernel": [2, 2], "stride": [2, 2], "pads": [1, 0, 1, 0], "dilation": [1, 1]}
    assert seen[0] == [views, 6, params | {"ceil_mode": False, "seed": 2**64 - 1}]
    assert seen[0][2]["ceil_mode"] is False
    assert seen[1][0] == views | {"indices": ["int64", [1, 2, 3, 3], [144, 8, 48, 16]]}
    assert list(seen[2][0]) == ["q", "k", "v", "y"]
    assert (seen[2][2]["kv_len"], seen[2][2]["scale"]) == (2, 0.5)
    assert seen[3][2] == {"dims": [1], "reduction": "mean", "ignore_index": -100, "seed": 0}
    assert [shape for _, shape, _ in seen[3][0].values()] == [[0, 3], [0], []]
    assert [r["reason"] for r in outcome.results[4:]] == ["NumPy has no bf16"]


def test_exceptions_and_crashes_are_findings_of_their_job(sb):
    source = HEALTHY + textwrap.dedent("""
        import os, signal, sys
        def _helper(): raise ValueError("boom\\nagain")
        def softmax__raises(t, p): _helper()
        def softmax__rambles(t, p): raise ValueError("\\u00e9" * 5000)
        def softmax__exits(t, p): sys.exit(0)
        def softmax__dies(t, p): os.kill(os.getpid(), signal.SIGSEGV)
        def softmax__forgets(t, p): t["indices"]
        def softmax__meddles(t, p): softmax(t, p), p["dims"].clear(), t.clear()
    """)
    outcome = run(sb, source, code=1)
    found = {r["kernel"][5:]: r["findings"] for r in outcome.results}
    line = source.splitlines().index("def softmax__raises(t, p): _helper()") + 1
    assert found["raises"][0]["kind"] == "error"
    assert found["raises"][0]["message"].startswith(
        "ValueError: boom again | Traceback, innermost first: "
        f"mine.py, line {line - 1}, in _helper; mine.py, line {line}, in softmax__raises"
    )
    assert outcome.err.count("ValueError: boom\nagain") == 1
    assert "\u00e9... | Traceback" in found["rambles"][0]["message"]
    assert "SystemExit" in found["exits"][0]["message"]
    assert found["dies"][0]["kind"] == "crash"
    assert "PROVIDES" in found["forgets"][0]["message"]
    assert found["default"] == found["meddles"] == []


def test_running_out_of_memory_is_no_finding(sb):
    outcome = run(sb, "ARRAYS = 'dlpack'\ndef softmax(t, p): raise MemoryError", code=3)
    assert "out of memory" in outcome.text


@pytest.mark.parametrize("shortage", ["raise MemoryError", "os.kill(os.getpid(), 9)"])
def test_a_worker_whose_memory_is_used_up_is_replaced(sb, shortage):
    source = SOFTMAX + textwrap.dedent(f"""
        import os
        _cache = set()
        def softmax(t, p):
            _cache.add(t["x"].shape[1])
            if len(_cache & {{50, 60, 70}}) > 1:
                {shortage}
            t["y"][...] = _softmax(t["x"], tuple(p["dims"]))
    """)
    cases = [{"op": "softmax", "shape": [3, length]} for length in (50, 60, 70)]
    outcome = run(sb, source, *cases, code=0)
    assert [r["status"] for r in outcome.results] == ["pass"] * 3
    [warning] = outcome.report["warnings"]
    assert "ran out of memory" in warning


def test_promises_and_plans(sb):
    source = HEALTHY + textwrap.dedent("""
        def softmax__half(t, p):
            t["y"][...] = _softmax(t["x"].astype("f2"), tuple(p["dims"]))
        softmax__declared = softmax__half
        softmax__modest = softmax__boastful = softmax__picky = softmax
        PROMISES = {"softmax__modest": [], "softmax__boastful": ["run_to_run", "portable"]}

        def PREPARE(plan):
            if plan.variant == "declared":
                plan.accumulator, plan.note = "f16", f"{plan.op} {plan.tensors['x'].shape}"
            if plan.variant == "picky":
                raise NotImplementedError(plan.dtype)
    """)
    outcome = run(sb, source, ROW | {"shape": [30, 70]}, code=1)
    assert outcome.kinds(kernel="mine/half") == ["wrong"]
    assert outcome.result(kernel="mine/declared", status="pass")["note"] == "softmax (30, 70)"
    assert outcome.result(kernel="mine/modest")["status"] == "known"
    assert outcome.kinds(kernel="mine/boastful") == ["not_portable"]
    assert outcome.result(kernel="mine/picky")["reason"] == "f32"


def test_dlpack(sb):
    source = SOFTMAX + textwrap.dedent("""
        ARRAYS = "dlpack"
        def softmax(t, p):
            x = np.from_dlpack(t["x"])
            assert x.ctypes.data == t["x"].address and t["x"].__dlpack_device__() == (1, 0)
            np.asarray(t["y"])[...] = _softmax(x, tuple(p["dims"]))
    """)
    run(sb, source, ROW | {"strides": {"x": [1, 5], "y": [16, 2]}, "offset": {"x": 1}}, code=0)


KERNEL = "ARRAYS = 'dlpack'\ndef max_pool(t, p): pass\n"
MISTAKES = {
    "def sofmax(t, p): pass": "sofmax names no op; did you mean softmax?",
    "def layernorm__fast(t, p): pass": "did you mean layer_norm__fast?",
    "def softmax_bwd(t, p): pass": "did you mean softmax_backward?",
    "def softmax_online(t, p): pass": "did you mean softmax__online?",
    "def conv2d(t, p): pass": "did you mean conv?",
    "def cnov(t, p): pass": "did you mean conv?",
    "def gelu__fast(t, p): pass": "samebits list --ops",
    "def softmax(x): pass": "softmax must take (tensors, params)",
    "def softmax__(t, p): pass": 'the variant "" must be',
    "def max_pool__default(t, p): pass": "offered twice",
    "del max_pool": "no function named OP",
    "ARRAYS = 'jax'": "ARRAYS has 'jax'; use 'numpy', 'torch', 'dlpack'",
    "ARRAYS, DEVICE = 'numpy', 'cuda'": 'needs ARRAYS = "torch" or "dlpack"',
    "PROMISE = {}": "did you mean PROMISES?",
    "PROMISE = {}\nPROMISE['max_pool'] = []": "did you mean PROMISES?",
    "promises = {'max_pool': ['portable']}": "nothing uses it; did you mean PROMISES?",
    "promises = {}\npromises.update(max_pool=[])": "did you mean PROMISES?",
    "Promises = ['portable']": "did you mean PROMISES?",
    "GUARANTEES = {'max_pool': ['portable']}": "did you mean PROMISES?",
    "provides = {'max_pool': ['indices']}": "did you mean PROVIDES?",
    "device = 'cuda'": "did you mean DEVICE?",
    "def prepare(plan): pass": "did you mean PREPARE?",
    "def prepare(p): p.promises = []": "did you mean PREPARE?",
    "def setup(plan): plan.promises = []": "did you mean PREPARE?",
    "PROMISES = {'maxpool': []}": "did you mean 'max_pool'?",
    "PROMISES = {'max_pool': 'run_to_run'}": "must be a list",
    "PROVIDES = {'max_pool': ['y']}": "has 'y'; use 'indices'",
    "def broken(:": "line 3",
    "1 / 0": "ZeroDivisionError: division by zero | Traceback, innermost first: bad",
    "raise SystemExit": "SystemExit",
    "import no_such_package": f"No module named 'no_such_package' in {sys.executable}",
}


def test_mistakes_in_plugins_exit_2(sb):
    files = [sb.write(f"bad{i}.py", KERNEL + text) for i, text in enumerate(MISTAKES)]
    plugins = [f"--plugin={file}" for file in [*files, "absent.py"]]
    outcome = sb.run(*plugins, sb.cases(ROW), code=2)
    said = [line for line in outcome.err.splitlines() if line.startswith("samebits: bad plugin")]
    for line, words in zip(said, [*MISTAKES.values(), "No such file"], strict=True):
        assert words in line


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("plan.promise = ['portable']", "plan.promise is not a field"),
        ("plan.accum = 'f16'", "did you mean plan.accumulator?"),
        ("plan.batch_invariant = True", "did you mean plan.promises?"),
        ("return {'promises': ['portable']}", "what PREPARE returns is ignored"),
        ("return __import__('dataclasses').replace(plan, note='n')", "returns is ignored"),
    ],
)
def test_a_setting_that_misses_the_plan_is_an_error(sb, body, words):
    [finding] = run(sb, f"{HEALTHY}def PREPARE(plan): {body}", code=1).result()["findings"]
    assert finding["kind"] == "error" and words in finding["message"]


@pytest.mark.parametrize(
    "source",
    [
        "def prepare(x): return x\ndef provide(a, b): pass",
        "promises = {'alice': 'tomorrow'}\ndevice = 'cpu'\narrays = [1, 2]",
        "promises = {'softmax': ['run_to_run']}\nPROMISES = dict(promises)",
        "def prepare(plan): plan.note = 'n'\nPREPARE = prepare",
        "def _prepare(plan): plan.promises = []",
        "def PREPARE(plan): plan.block = 128; plan._promise = 1; return plan",
        "def PREPARE(plan): plan.notes = ['a']; plan.note = ' '.join(plan.notes)",
    ],
)
def test_a_file_may_use_names_like_settings_for_itself(sb, source):
    run(sb, HEALTHY + source, code=0)


def test_a_crash_on_import_blames_the_plugin(sb):
    outcome = run(sb, "import os\nos._exit(7)", code=2)
    assert "status 7, while loading the plugin mine.py" in outcome.err


def test_a_worker_that_starts_too_late_leaves_quietly(sb):
    """The first worker outstays the second, whose import lasts until the supervisor hangs up."""
    source = textwrap.dedent("""
        import atexit, os, select, time
        def _await(name):
            while not os.path.exists(name):
                time.sleep(0.001)
        if os.path.exists("first"):
            atexit.register(os.mkdir, "left")
            os.mkdir("second")
            hang_up = select.poll()
            hang_up.register(3, select.POLLHUP)
            hang_up.poll()
        else:
            atexit.register(_await, "left")
            os.mkdir("first")
        def softmax(t, p):
            _await("second")
            t["y"][...] = _softmax(t["x"], tuple(p["dims"]))
    """)
    plugin = sb.write("mine.py", SOFTMAX + source)
    outcome = sb.run("--plugin", plugin, "--jobs", 2, sb.cases(ROW), code=0)
    assert (sb.folder / "left").exists()
    assert "Traceback" not in outcome.err


def test_helpers_and_imports_are_not_kernels(sb):
    sb.write("lib/beside.py", "def log_softmax(tensors, params): pass")
    source = textwrap.dedent("""
        from functools import reduce
        from beside import log_softmax
        import json
        ARRAYS = "dlpack"
        def conv2d(x, w): pass
        def convert(x): pass
        def conv(t, p): conv2d(json.dumps, 2)
    """)
    outcome = sb("list", "--kernels", "--plugin", sb.write("lib/json.py", source), code=0)
    assert sorted(line.split()[1:] for line in outcome.out.splitlines()) == [
        ["conv", "json/default"],
        ["log_softmax", "json/default"],
    ]


def kernels_of(sb, plugin, **options):
    outcome = sb("list", "--kernels", "--plugin", plugin, code=0, **options)
    return sorted(line.split()[2].partition("/")[2] for line in outcome.out.splitlines())


OWN_MODULE = """
import ctypes, functools
from functools import reduce

def softmax(t, p): softmax_rows(t, p)
def softmax_rows(t, p): t["y"][...] = 0
def _scaled(scale, t, p): pass
def _adapted(function):
    return functools.wraps(function)(lambda t, p: function(t["x"]))
class _Kernel:
    def __call__(self, t, p): pass
    def run(self, t, p): pass

softmax__partial = functools.partial(_scaled, 2)
softmax__cached = functools.lru_cache(softmax)
softmax__adapted = _adapted(abs)
softmax__object = _Kernel()
softmax__method = _Kernel().run
softmax__foreign = ctypes.CDLL(None).strcmp
"""
OWN_KERNELS = ["adapted", "cached", "default", "foreign", "method", "object", "partial"]


def test_what_the_users_modules_make_is_a_kernel(sb):
    sb.write("own.py", OWN_MODULE)
    assert kernels_of(sb, sb.write("all.py", "from own import *")) == OWN_KERNELS
    outcome = run(sb, HEALTHY + "from own import softmax_rows as softmax__zeros", code=1)
    assert outcome.kinds(kernel="mine/zeros") == ["wrong"]


def test_mistakes_in_imported_kernels_exit_2(sb):
    sb.write("own.py", "def layernorm(t, p): pass\ndef conv(x): pass")
    for line, words in [
        ("from own import layernorm", "did you mean layer_norm?"),
        ("from own import *", "did you mean layer_norm?"),
        ("from own import conv", "import it as _conv"),
    ]:
        assert words in run(sb, HEALTHY + line, code=2).err


def test_an_editable_package_is_the_users_and_an_installed_one_is_not(sb):
    venv.create(sb.folder / "env", symlinks=True)
    [packages] = (sb.folder / "env").glob("lib/python*/site-packages")
    (packages / "editable.pth").write_text(str(sb.folder / "project/src"))
    (packages / "theirs.py").write_text("def softmax__theirs(t, p): pass")
    sb.write("project/src/own/__init__.py", OWN_MODULE + "from theirs import *")
    env = {"SAMEBITS_PYTHON": str(sb.folder / "env/bin/python")}
    for plugin in ("beside_the_env.py", "elsewhere/all.py"):
        sb.write(plugin, "ARRAYS = 'dlpack'\nfrom own import *")
        assert kernels_of(sb, plugin, env=env) == OWN_KERNELS


def test_the_run_says_what_was_passed_over(sb):
    sb.write("own/layer_norm.py", "")
    imports = "from functools import reduce\nfrom numpy import matmul\nfrom own import layer_norm"
    outcome = run(sb, HEALTHY + imports, code=0)
    said = [
        "mine.py: reduce was passed over, since it comes from the installed package functools",
        "mine.py: matmul was passed over, since it comes from the installed package numpy",
        "mine.py: the module layer_norm was passed over",
    ]
    for warning, words in zip(outcome.report["warnings"], said, strict=True):
        assert warning.startswith(words)
        assert words in outcome.out
    assert "reduce was passed over" in run(sb, imports, code=2).err


def test_several_plugins_beside_other_backends(sb, mine):
    plugins = [f"--plugin={sb.write(name, HEALTHY)}" for name in ("one.py", "a b/it's.py")]
    chosen = [*mine("healthy"), "--backend=cpu", "--kernel=*/default", "--kernel=cpu/*"]
    outcome = sb.run(*plugins, *chosen, sb.cases(ROW), code=0)
    kernels = {"cpu/scalar", "one/default", "it_s/default", "mine/healthy"}
    assert {r["kernel"] for r in outcome.results} == kernels


@pytest.mark.slow
def test_the_reproduce_line_triages_and_shrinks(sb):
    source = SOFTMAX + "def softmax(t, p): t['y'][...] = _softmax(t['x'], 0)"
    outcome = run(sb, source, ROW | {"shape": [6, 9]}, name="my kernels.py", code=1)
    _, command, *args = shlex.split(outcome.result()["reproduce"])
    triage = sb.reporting(command, *args, code=1)
    assert triage.result(kernel="my_kernels/default")["findings"][0]["cause"] == "wrong_dims"
    assert numpy.prod(triage.report["smallest"]["shape"]) <= 4


def test_the_interpreter_is_the_users_own(sb, monkeypatch):
    monkeypatch.delenv("SAMEBITS_PYTHON")
    venv.create(sb.folder / "env", symlinks=True)
    [packages] = (sb.folder / "env").glob("lib/python*/site-packages")
    (packages / "only_here.py").write_text("")
    plugin = sb.write("mine.py", "import only_here\n" + KERNEL)
    active = {"PATH": f"{sb.folder}/env/bin:{os.environ['PATH']}"}
    sb("doctor", "--plugin", plugin, env=active, code=0)
    sb("doctor", "--plugin", plugin, env=active | {"SAMEBITS_PYTHON": sys.executable}, code=2)

    nowhere = {"PATH": str(sb.folder)}
    assert "need python3 on PATH" in sb("doctor", "--plugin", plugin, env=nowhere, code=3).err
    wrong = {"SAMEBITS_PYTHON": "./absent"}
    assert "not a program" in sb("doctor", "--plugin", plugin, env=wrong, code=3).err
    sb.run("--backend", "cpu", sb.cases(ROW), env=nowhere | wrong, code=0)


def test_a_cuda_plugin_with_no_gpu_does_not_pass(sb, no_gpu):
    outcome = run(sb, "DEVICE = 'cuda'\n" + KERNEL, env=no_gpu, code=3)
    assert "mine did not run" in outcome.text


def test_a_kernel_cannot_know_what_does_not_exist(sb):
    outcome = run(sb, HEALTHY + "KNOWS = {'softmax': ['in_plaice']}\n", code=2)
    assert (
        "KNOWS['softmax'] has 'in_plaice'; use 'e4m3', 'e5m2', 'i8', 'i32', 'mixed" in outcome.text
    )
