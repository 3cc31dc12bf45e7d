"""Large cases: sampling, at a lowered threshold; memory; and what long sums must still reveal."""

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


def test_a_sampled_pass_says_so_and_keeps_the_whole_digest(sb, spoiled):
    [sampled] = spoiled("healthy", sb.cases(CONV), code=0).results
    assert 1000 < sampled["sampled"]["checked"] < OUTPUTS / 10
    assert sampled["sampled"]["of"] == OUTPUTS
    assert {"portable", "repeats", "memory", "exact"} <= set(sampled["checks"])
    [whole] = spoiled("healthy", sb.cases(CONV), above=1e9, code=0).results
    assert "sampled" not in whole
    assert whole["digests"] == sampled["digests"]


def test_the_cpu_kernel_runs_only_the_samples(sb):
    ops = {"sweep": {"op": ["conv", "conv_backward_data", "conv_backward_filter"]}}
    env = {"SAMEBITS_SAMPLE_ABOVE": "100000"}
    results = sb.run(sb.cases(CONV | ops), "--backend", "cpu", env=env, code=0).results
    assert len(results) == 3
    for result in results:
        assert 0 < result["sampled"]["checked"] < result["sampled"]["of"]
        assert 0 < result["bound_share"] < 1
        assert result["digests"] == {}


def test_an_index_that_wraps_is_found_and_named(sb, spoiled):
    finding = spoiled("wraps", sb.cases(CONV), code=1).results[0]["findings"][0]
    assert (finding["kind"], finding["cause"]) == ("wrong", "overflow")
    assert "sampled elements" in finding["message"]
    assert "2^16 elements into y" in finding["message"]
    assert finding["first"]["at"] == [0, 3, 18, 16]


def test_a_mistake_is_named_from_one_sample(sb):
    case = {"op": "matmul", "shape": [300, 64], "params": {"n": 64}, "repeats": 2}
    kernel = ["--backend", "specimen", "--kernel", "*/tf32_operands"]
    env = {"SAMEBITS_SAMPLE_ABOVE": "100000"}
    [result] = sb.run(sb.cases(case), *kernel, env=env, code=1).results
    assert "sampled" in result
    assert result["findings"][0]["cause"] == "low_precision"


@pytest.mark.parametrize(
    ("variant", "kind"),
    [("last_bit", "not_portable"), ("flickers", "nondeterministic"), ("skips", "unwritten")],
)
def test_one_bad_element_is_found(sb, spoiled, variant, kind):
    [finding] = spoiled(variant, sb.cases(CONV), code=1).results[0]["findings"]
    assert (finding["kind"], finding["elements"]) == (kind, 1)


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
    args = ["--tier", "full", "--filter", case, "--repeat", 2]
    [result] = spoiled("drops_a_term", *args, above=1e9, code=1).results
    assert [kind for kind, _ in found_as_written(result)] == ["wrong"]
