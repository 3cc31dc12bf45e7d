"""The ready CI jobs: their files fit each service's schema, and their scripts do what they say."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("SAMEBITS", ROOT / "build/samebits")).resolve()
TOOLS = PROGRAM.parent / "ci-tools/bin"
SCHEMAS = {"github": "vendor.github-workflows", "gitlab": "vendor.gitlab-ci"}
TO_JSON = "import json, sys, ruamel.yaml as y; json.dump(y.YAML().load(sys.stdin), sys.stdout)"

pytestmark = pytest.mark.skipif(not TOOLS.is_dir(), reason="scripts/test ci installs the tools")


@pytest.fixture(scope="module", params=SCHEMAS)
def service(request):
    return request.param


@pytest.fixture(scope="module")
def job(service):
    """Its variables, its scripts, and the files that it shows."""
    text = (ROOT / f"scripts/ci/{service}.yml").read_text()
    data = json.loads(
        subprocess.check_output([TOOLS / "python", "-c", TO_JSON], input=text, text=True)
    )
    if service == "gitlab":
        job = data["samebits"]
        return job["variables"], job["script"], job["artifacts"]["reports"]["junit"]
    job = data["jobs"]["samebits"]
    return job["env"], [step["run"] for step in job["steps"] if "run" in step], "step-summary"


def test_the_file_fits_the_schema(service):
    check = [TOOLS / "check-jsonschema", "--builtin-schema", SCHEMAS[service]]
    subprocess.run([*check, ROOT / f"scripts/ci/{service}.yml"], check=True)


def test_shellcheck(job):
    for script in job[1]:
        subprocess.run(["shellcheck", "--shell=bash", "-"], input=script, text=True, check=True)


def test_the_job_fails_on_findings_then_only_on_new_ones_and_without_a_gpu(job, tmp_path):
    variables, scripts, shown = job

    def run(options):
        env = os.environ | variables | {"SAMEBITS_OPTIONS": options}
        env |= {"PATH": f"{PROGRAM.parent}:{env['PATH']}", "GITHUB_STEP_SUMMARY": "step-summary"}
        env |= {"CUDA_VISIBLE_DEVICES": ""}
        shell = ["bash", "-eo", "pipefail", "-c"]
        return max(subprocess.run([*shell, s], cwd=tmp_path, env=env).returncode for s in scripts)

    def cases(*names):
        wrong = {"op": "softmax", "shape": [2], "observed": {"y": {"values": [5, 5]}}}
        (tmp_path / "cases.json").write_text(json.dumps([wrong | {"name": n} for n in names]))
        return "cases.json --backend cpu"

    assert run(cases("old-fault")) == 1
    assert "old-fault" in (tmp_path / shown).read_text().replace("\\", "")
    assert (tmp_path / "samebits-out/report.html").is_file()
    (tmp_path / "samebits-out/report.json").rename(tmp_path / variables["SAMEBITS_BASELINE"])
    assert run(cases("old-fault")) == 0
    assert run(f"{cases('old-fault')} {variables['SAMEBITS_OPTIONS']}") == 3
    assert run(cases("old-fault", "new-fault")) == 1
