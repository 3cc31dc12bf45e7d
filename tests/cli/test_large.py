"""Large cases: whole and in parts, at a lowered threshold; memory; and what long sums reveal."""

import shutil

import pytest

CONV = {
    "name": "wide",
    "op": "conv",
    "shape": [1, 2, 150, 140],
    "params": {"out_channels": 8, "kernel": 3, "pads": 1},
    "repeats": 4,
}
OUTPUTS = 8 * 150 * 140


@pytest.fixture
def spoiled(sb, plugin):
    def run(variant, *args, above=100_000, **options):
        env = {
            "CPU_MODULE": str(sb.program.parent / "kernels/cpu/cpu.so"),
            "SAMEBITS_SAMPLE_ABOVE": str(above),
        }
        kernel = ["--plugin", plugin("spoiled"), "--kernel", f"spoiled/{variant}"]
        return sb.run(*kernel, *args, env=env, **options)

    return run


def test_a_pass_in_parts_is_that_of_the_whole(sb, spoiled):
    [parts] = spoiled("healthy", sb.cases(CONV), "--checks=portable,exact", code=0).results
    assert "sampled" not in parts
    assert {"portable", "repeats", "memory", "exact"} <= set(parts["checks"])
    [whole] = spoiled("healthy", sb.cases(CONV), "--checks=core", above=1e9, code=0).results
    assert (whole["digests"], whole["bound_share"]) == (parts["digests"], parts["bound_share"])


def test_the_reference_judges_all_of_the_cpu_kernels_outputs(sb):
    ops = {"sweep": {"op": ["conv", "conv_backward_data", "conv_backward_filter"]}}
    env = {"SAMEBITS_SAMPLE_ABOVE": "100000"}
    results = sb.run(sb.cases(CONV | ops), "--backend", "cpu", env=env, code=0).results
    assert len(results) == 3
    for result in results:
        assert "sampled" not in result
        assert result["digests"] == {}
    whole = sb.run(sb.cases(CONV | ops), "--backend", "cpu", "--checks=core", code=0).results
    assert [r["bound_share"] for r in results] == [r["bound_share"] for r in whole]


@pytest.mark.parametrize("above", [100_000, OUTPUTS], ids=["parts", "whole"])
def test_an_index_that_wraps_is_found_and_named(sb, spoiled, above):
    [result] = spoiled("wraps", sb.cases(CONV), "--checks=core", above=above, code=1).results
    finding = result["findings"][0]
    assert (finding["kind"], finding["cause"]) == ("wrong", "overflow")
    in_parts = above < OUTPUTS
    assert ("at_least" in finding) == finding["message"].startswith("at least ") == in_parts
    assert "2^16 elements into y" in finding["message"]
    assert finding["first"]["at"] == [0, 3, 18, 16]


def test_a_mistake_is_named_from_one_sample(sb):
    case = {"op": "matmul", "shape": [3000, 64], "params": {"n": 64}, "repeats": 2}
    kernel = ["--backend", "specimen", "--kernel", "*/tf32_operands", "--checks=core"]
    env = {"SAMEBITS_SAMPLE_ABOVE": "100000"}
    [result] = sb.run(sb.cases(case), *kernel, env=env, code=1).results
    assert "in one sample" in result["findings"][0]["message"]
    assert result["findings"][0]["cause"] == "low_precision"


@pytest.mark.parametrize(
    ("variant", "kinds"),
    [
        ("last_bit", ["not_portable"]),
        ("flickers", ["nondeterministic", "wrong"]),
        ("skips", ["unwritten"]),
    ],
)
def test_one_bad_element_is_found(sb, spoiled, variant, kinds):
    case = CONV | {"shape": [1, 2, 60, 56]}
    [result] = spoiled(variant, sb.cases(case), above=20_000, code=1).results
    findings = result["findings"]
    as_written = [f for f in findings if "check" not in f]
    assert [(f["kind"], f["elements"]) for f in as_written] == [(kind, 1) for kind in kinds]
    # A flipped last bit also spoils an exact sum, and moves to another row in a larger batch.
    related = {(f["kind"], f["check"]) for f in findings if "check" in f}
    further = {("wrong", "exact"), ("batch_variant", "batch")} if variant == "last_bit" else set()
    assert related == further


@pytest.fixture
def blemished(sb, plugin):
    """blemished("zero.*", CASE, ...) gives the results of those kernels of plugins/blemish.c."""
    cpu = str(sb.program.parent / "kernels/cpu/cpu.so")

    def run(variants, case, *args, above=20_000, macros=(), env=None, **options):
        env = {"CPU_MODULE": cpu, "SAMEBITS_SAMPLE_ABOVE": str(above)} | (env or {})
        kernels = [f"--kernel=blemish/{variant}" for variant in variants.split()]
        args = ["--plugin", plugin("blemish", *macros), *kernels, "--repeat=2", *args]
        return sb.run(sb.cases(case), *args, env=env, **options).results

    return run


WINDOWS = {"shape": [12, 9, 20, 21], "params": {"kernel": 2}}
ADAPTIVE = {"shape": [12, 9, 20, 21], "params": {"output_size": 7}}
FILTERS = {"shape": [5, 12, 15, 14], "params": {"out_channels": 18, "kernel": 3, "groups": 3}}
HEADS = {"shape": [9, 6, 17, 16], "params": {"kv_heads": 2, "causal": True}}
ROWS = {"shape": [701, 61]}
CUT_BOTH_WAYS = {
    "softmax": ROWS,
    "log_softmax": ROWS,
    "cross_entropy": ROWS | {"params": {"reduction": "none"}},
    "index_add": {"shape": [61, 701], "params": {"dims": 0}},
    "max_pool": WINDOWS,
    "avg_pool": WINDOWS,
    "adaptive_max_pool": ADAPTIVE,
    "adaptive_avg_pool": ADAPTIVE,
    "dropout": ROWS | {"params": {"p": 0}},
    "attention": HEADS,
    "batch_norm": {"shape": [6, 201, 35]},
}
CUT = {
    **CUT_BOTH_WAYS,
    **{f"{op}_backward": case for op, case in CUT_BOTH_WAYS.items()},
    # Its search for a cause is slow, and it has enough work to be large at a smaller size.
    "attention_backward": HEADS | {"shape": [12, 4, 9, 8]},
    "reduce": ROWS | {"params": {"dims": 1}},
    "matmul": {"shape": [3, 101, 40], "params": {"n": 67}},
    "conv": FILTERS,
    "conv_backward_data": FILTERS,
    "conv_backward_filter": FILTERS,
    "layer_norm": ROWS,
    "rms_norm": ROWS,
    "bias_dropout_add_layer_norm": ROWS | {"params": {"p": 0}},
}


@pytest.mark.parametrize("dtype", ["f32", "bf16", "f16", "f64"])
@pytest.mark.parametrize("op", CUT)
def test_one_wrong_element_of_any_output_fails(blemished, op, dtype):
    case = CUT[op] | {"op": op, "dtype": dtype}
    healthy, *spoilt = blemished("*", case, "--checks=core", above=2000, code=1)
    assert healthy["status"] == "pass"
    assert {r["kernel"].partition(".")[2] for r in spoilt} == set(healthy["digests"])
    for result in spoilt:
        found = [(f["kind"], f["tensor"], f["elements"]) for f in result["findings"]]
        assert found == [("wrong", result["kernel"].partition(".")[2], 1)], result["kernel"]


PRODUCT = {"op": "matmul", "shape": [400, 64], "params": {"n": 300}}
NOISE = {"BLEMISH_NOISE": "0.0002"}


# The product is large under both thresholds, and its outputs exceed only the first.
both_ways = pytest.mark.parametrize("above", [20_000, 120_000], ids=["parts", "whole"])


@both_ways
def test_an_element_a_few_bounds_off_fails_among_larger_honest_errors(blemished, above):
    """The element lies in a row of small values, so every other row has larger errors."""
    at = 75_151
    small = [{"at": [at // 300, k], "value": (k % 7 - 3) / 64} for k in range(64)]
    case = PRODUCT | {"params": {"n": 300, "math": "tf32"}, "inputs": {"x": {"set": small}}}
    env = {"BLEMISH_NOISE": "0.0002", "BLEMISH_AT": str(at)}
    args = ["healthy slightly.y", case, "--checks=core"]
    healthy, off = blemished(*args, above=above, env=env, code=1)
    assert healthy["status"] == "pass"
    [finding] = off["findings"]
    assert finding["message"].startswith("1 of 120000 elements are wrong")
    assert finding["first"]["at"][0] == at // 300 and 1 < off["bound_share"] < 5


def test_one_zeroed_element_is_not_put_down_to_narrow_sums(blemished):
    case = {"op": "matmul", "dtype": "bf16", "shape": [64, 4096], "params": {"n": 64}}
    [zeroed] = blemished("zero.y", case, "--checks=core", above=1e9, code=1)
    [finding] = zeroed["findings"]
    assert finding["elements"] == 1
    assert "narrow" not in finding["traits"]["meets"] and "advice" not in finding


def test_a_tiny_element_is_not_lost_among_honest_errors(blemished):
    """TF32's errors in the other rows are far larger than the whole of this one."""
    row = 400 * 5 // 8
    tiny = [{"at": [row, k], "value": (k % 7 - 3) * 1e-12} for k in range(64)]
    case = PRODUCT | {"params": {"n": 300, "math": "tf32"}, "inputs": {"x": {"set": tiny}}}
    env = NOISE | {"BLEMISH_AT": str(row * 300 + 150)}
    args = ["healthy zero.y", case, "--checks=core"]
    healthy, zeroed = blemished(*args, above=100_000, env=env, code=1)
    assert healthy["status"] == "pass"
    [finding] = zeroed["findings"]
    assert finding["first"]["at"][0] == row and finding["elements"] == 1


def test_a_result_does_not_depend_on_the_kernels_before_it(blemished):
    together = blemished("*", PRODUCT, above=100_000, code=1)[-1]
    [alone] = blemished(together["kernel"].partition("/")[2], PRODUCT, above=100_000, code=1)
    for member in ("bound_share", "findings"):
        assert together[member] == alone[member]


def test_an_element_that_only_another_seed_drops_is_found(blemished):
    case = CUT["dropout"] | {"op": "dropout", "seed": 7}
    args = ["zero.y", case, "--checks=core,dropout_contract"]
    [result] = blemished(*args, env={"BLEMISH_SEED": "7"}, code=1)
    assert [(f["check"], f["elements"]) for f in result["findings"]] == [("dropout_contract", 1)]


def test_portable_and_exact_cover_every_element(blemished):
    case = PRODUCT | {"require": ["portable"]}
    [result] = blemished("healthy", case, env={"BLEMISH_LAST_BIT": "1"}, code=1)
    found = [(f["kind"], f.get("check"), f["elements"]) for f in result["findings"]]
    assert found == [("not_portable", None, 1), ("wrong", "exact", 1)]


def test_a_count_that_was_cut_short_says_so_and_fits_no_rule(sb, blemished):
    rule = {"kernel": "*", "op": "*", "kind": "wrong", "when": {"got": "finite"}, "reason": "so"}
    known = ["--known", sb.write("known.json", {"format": 1, "rules": [rule]}), "--checks=core"]
    env = {"BLEMISH_NOISE": "100"}
    case = PRODUCT | {"shape": [400, 8]}
    [result] = blemished("healthy", case, *known, env=env, code=1)
    [finding] = result["findings"]
    assert finding["at_least"] and finding["elements"] < 10_000
    [whole] = blemished("healthy", case, *known, above=150_000, env=env, code=0)
    [finding] = whole["findings"]
    assert "at_least" not in finding and finding["elements"] > 119_000


def test_observed_outputs_are_judged_whole(sb):
    y = [1 / 8] * 8000
    case = {"op": "softmax", "shape": [1000, 8], "inputs": {"x": {"fill": "constant", "value": 1}}}
    y[5003] = 0
    path = sb.cases(case | {"observed": {"y": {"values": y}}})
    env = {"SAMEBITS_SAMPLE_ABOVE": "1000"}
    result = sb.run(path, "--backend=cpu", env=env, code=1).result(kernel="observed/default")
    assert [f["first"]["at"] for f in result["findings"]] == [[625, 3]]


def test_a_gpus_outputs_are_judged_in_parts_too(sb, blemished, mock_install, no_gpu):
    sb.program = mock_install
    env = no_gpu | {"MOCK_GPUS": "1"}
    results = blemished("healthy zero.y", PRODUCT, macros=["DEVICE=SB_CUDA"], env=env, code=1)
    assert [r["status"] for r in results] == ["pass", "fail"]


@pytest.fixture
def with_cpu(sb, plugin):
    """Runs a copy of the program whose `cpu` backend is one variant of plugins/blemish.c."""

    def install(variant):
        modules = sb.folder / "lib/samebits"
        modules.mkdir(parents=True)
        (sb.folder / "bin").mkdir()
        shutil.copy(plugin("blemish", f'AS_CPU="{variant}"'), modules / "cpu.so")
        sb.program = shutil.copy(sb.program, sb.folder / "bin")

    return install


def test_a_faulty_cpu_backend_fails_and_convicts_nobody(blemished, with_cpu):
    with_cpu("zero.y")
    args = ["healthy", PRODUCT, "--backend=cpu", "--kernel=cpu/*", "--checks=core"]
    scalar, healthy = blemished(*args, code=1)
    assert [(f["kind"], f["elements"]) for f in scalar["findings"]] == [("wrong", 1)]
    assert healthy["status"] == "pass"


@both_ways
def test_a_fault_that_the_cpu_backend_shares_fails(blemished, with_cpu, above):
    with_cpu("zero.y")
    args = ["zero.y", PRODUCT | {"require": ["portable"]}, "--checks=core"]
    [result] = blemished(*args, above=above, code=1)
    assert "portable" in result["checks"]
    assert [(f["kind"], f["elements"]) for f in result["findings"]] == [("wrong", 1)]


def test_the_cpu_backend_is_not_the_kernels_time(blemished, with_cpu):
    with_cpu("slow")
    args = ["healthy", PRODUCT | {"require": ["portable"]}, "--checks=core", "--timeout=2"]
    [healthy] = blemished(*args, code=0)
    assert healthy["seconds"] > 3


def test_a_truth_that_memory_cannot_hold_is_judged_in_parts(sb, blemished):
    sb.write("root/proc/meminfo", "MemTotal: 99999999 kB\nMemAvailable: 102400 kB\n")
    case = {"op": "matmul", "shape": [2048, 16], "params": {"n": 2048}, "dtype": "bf16"}
    env = {"SAMEBITS_SYSROOT": str(sb.folder / "root")}
    [result] = blemished("zero.y", case, "--checks=core", above=1 << 22, env=env, code=1)
    assert [(f["kind"], f["elements"]) for f in result["findings"]] == [("wrong", 1)]


@pytest.mark.parametrize(
    "files",
    [
        {"proc/meminfo": "MemTotal: 99999999 kB\nMemAvailable: 102400 kB\n"},
        {
            "proc/self/cgroup": "0::/jobs/mine\n",
            "sys/fs/cgroup/jobs/mine/memory.max": "max\n",
            "sys/fs/cgroup/jobs/memory.max": f"{400 << 20}\n",
            "sys/fs/cgroup/jobs/memory.current": f"{350 << 20}\n",
            "sys/fs/cgroup/jobs/memory.stat": f"anon 1\ninactive_file {50 << 20}\n",
        },
        {
            "proc/self/cgroup": "5:cpu:/\n4:memory:/mine\n",
            "sys/fs/cgroup/memory/mine/memory.limit_in_bytes": f"{100 << 20}\n",
        },
    ],
    ids=["machine", "cgroup-2", "cgroup-1"],
)
def test_memory_is_checked_before_it_is_filled(sb, rows, files):
    for name, text in files.items():
        sb.write(f"root/{name}", text)
    path = sb.cases({"name": "vast", "op": "softmax", "shape": [4096, 4096]})
    env = {"SAMEBITS_SYSROOT": str(sb.folder / "root")}
    report = sb.run(path, rows, "--backend", "cpu", env=env, code=3).report
    assert report["summary"] == {"pass": 3, "fail": 0, "known": 0, "unsupported": 0}
    assert "GiB needed, 0.10 GiB free" in report["incomplete"][0]


def found_as_written(result):
    return [(f["kind"], f["cause"]) for f in result["findings"] if "check" not in f]


@pytest.mark.parametrize(
    ("variant", "cases"),
    [
        ("tf32_operands", "matmul-dtypes/dtype=f32,layout=row_major,math=ieee"),
        ("tf32_operands", "conv-dtypes/dtype=f32,layout=channels_last,*ieee*op=conv"),
        ("tf32_operands", "matmul-full-long/dtype=f32"),
        ("narrow_accumulator", "matmul-dtypes/dtype=f16,layout=row_major,*"),
        ("narrow_accumulator", "conv-dtypes/dtype=f16,layout=row_major,*op=conv"),
        ("narrow_accumulator", "matmul-full-long/dtype=f16"),
    ],
)
def test_shipped_cases_catch_hidden_low_precision(sb, variant, cases):
    args = ["--backend", "specimen", "--tier", "full", "--filter", cases, "--checks", "core"]
    outcome = sb.run(*args, "--repeat=2", f"--kernel=*/{variant}", "--kernel=*/healthy", code=1)
    assert outcome.result(kernel="specimen/healthy")["status"] == "pass"
    faulty = outcome.result(kernel=f"specimen/{variant}")
    assert found_as_written(faulty) == [("wrong", "low_precision")]


@pytest.mark.parametrize(
    "case", ["reduce-long-rows/dtype=f32,shape.1=65537", "matmul-full-long/dtype=f32"]
)
def test_shipped_cases_catch_one_dropped_term_in_65537(spoiled, case):
    args = ["--tier", "full", "--filter", case, "--repeat", 2, "--checks=core"]
    [result] = spoiled("drops_a_term", *args, above=1e9, code=1).results
    assert [kind for kind, _ in found_as_written(result)] == ["wrong"]
