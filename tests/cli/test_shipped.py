"""The shipped cases, on the host and on a GPU."""

import pytest

# The report's number, the op, the kernel with that fault, its healthy twin, and the finding.
FOUNDING = [
    (1, "softmax", "wrong_dim", "healthy", "wrong"),
    (1, "log_softmax", "wrong_dim", "healthy", "wrong"),
    (2, "max_pool_backward", "atomic", "healthy_uneven", "nondeterministic"),
    (3, "dropout", "drops_at_p0", "healthy", "wrong"),
    (3, "bias_dropout_add_layer_norm", "drops_at_p0", "healthy", "wrong"),
    (4, "softmax", "small_buffer", "healthy_buffered", "wrong"),
    (5, "cross_entropy_backward", "ignores_labels", "healthy", "wrong"),
]


@pytest.mark.parametrize("backend", ["specimen", "specimen_cuda"])
@pytest.mark.parametrize("fault", FOUNDING, ids=lambda fault: f"{fault[0]}-{fault[1]}")
def test_a_founding_fault_is_caught_and_its_twin_passes(sb, request, backend, fault):
    if backend == "specimen_cuda":
        request.getfixturevalue("gpu")
    number, op, faulty, twin, kind = fault
    args = ["--backend", backend, "--filter", f"founding-{number}-*", "--op", op]
    outcome = sb.run(*args, "--kernel", f"*/{faulty}", "--kernel", f"*/{twin}", code=1)
    twins = {r["status"] for r in outcome.results if r["kernel"] == f"{backend}/{twin}"}
    assert twins == {"pass"}
    assert kind in {finding["kind"] for r in outcome.results for finding in r["findings"]}


def test_the_regressions_pass_on_the_cpu_and_specimens_stay_out(sb, no_gpu):
    outcome = sb.run("--filter", "founding-*", env=no_gpu, code=0)
    assert {r["kernel"] for r in outcome.results} == {"cpu/scalar", "reference/f64"}


def test_all_shipped_cases_are_valid(sb):
    sb("check", sb.root / "cases", sb.root / "bench", code=0)


@pytest.mark.slow
def test_the_smoke_tier_passes_on_the_cpu(sb):
    outcome = sb.run("--backend", "cpu", code=0, timeout=600)
    assert outcome.report["cases"]["run"] >= 1000
    assert {r["status"] for r in outcome.results} == {"pass"}
    assert {r["op"] for r in outcome.results} == set(sb("list", "--ops").out.split())


@pytest.mark.slow
def test_the_smoke_tier_passes_on_the_gpu_with_the_cpus_bits(sb, gpu):
    outcome = sb.run(code=0, timeout=600)
    assert "No GPU was tested" not in outcome.out
    assert outcome.report["environment"]["devices"][0]["name"]
    cpu = {r["case"]: r["digests"] for r in outcome.results if r["kernel"] == "cpu/scalar"}
    cuda = [r for r in outcome.results if r["kernel"].startswith("cuda/") and r["status"] == "pass"]
    assert {r["case"] for r in cuda} == set(cpu)
    for result in cuda:
        assert result["digests"], result["reproduce"]
        assert result["digests"].items() <= cpu[result["case"]].items(), result["reproduce"]


def test_replayed_repeats_pass_whatever_case_came_before(sb, gpu):
    outcome = sb.run("--backend", "cuda", "--checks", "core", "--jobs", 1, code=0, timeout=600)
    clustered = [r for r in outcome.results if "softmax-long-rows" in r["case"]]
    assert clustered
    assert {r["case"] for r in clustered if r["status"] == "pass"} == {r["case"] for r in clustered}


def test_an_illegal_address_is_one_jobs_finding(sb, gpu, plugin):
    ops = ["softmax", "log_softmax", "reduce"]
    path = sb.cases(*({"name": op, "op": op, "shape": [3, 5]} for op in ops))
    outcome = sb.run(path, "--backend", "cuda", "--plugin", plugin("stray"), "--jobs", 1, code=1)
    [finding] = outcome.result(status="fail", kernel="stray/store")["findings"]
    assert finding["kind"] == "crash"
    assert "illegal" in finding["message"].lower()
    assert outcome.report["summary"]["fail"] == 1
    assert {r["case"] for r in outcome.results if r["status"] == "pass"} == set(ops)


def test_a_device_that_is_not_there_exits_3(sb, gpu, rows):
    assert "INCOMPLETE" in sb.run(rows, "--device", 4000, code=3).out
