"""`pip install`, from the wheel and from a git URL, in new environments outside the checkout.

Both builds leave out CUDA and optimisation, which the other tests' build has already compiled.
"""

import os
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.cli.conftest import PROGRAM, ROOT

QUICKLY = ["-Dcuda=disabled", "-Doptimization=0"]
ROW = {"op": "softmax", "shape": [3, 5]}
CHECK = """
import numpy as np, samebits
x = np.random.default_rng(0).standard_normal((4, 33), np.float32)
print(samebits.check(lambda x: x * x, (x,), reference=lambda x: x**2).grade)
try:
    samebits.check(lambda x: x * x * np.float32(1.001), (x,), reference=lambda x: x**2)
except samebits.Failure as failure:
    print(failure.findings[0]["kind"])
"""
TORCH_PYTHON = os.environ.get("SAMEBITS_TORCH_PYTHON")


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


class Environment:
    """A virtual environment that is never activated."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.python, self.command = folder / "bin/python", folder / "bin/samebits"
        [self.site] = folder.glob("lib/python*/site-packages")

    def install(self, *args, **options):
        pip = [PROGRAM.parent / "pip/bin/python", "-m", "pip", "--python", self.python]
        command = [*pip, "install", "--no-compile", *args]
        return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.fixture(autouse=True)
def nothing_of_the_checkout(monkeypatch):
    for name in "SAMEBITS", "SAMEBITS_PYTHON", "PYTHONPATH", "LD_LIBRARY_PATH":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if not shutil.which("micromamba"):
        assert not os.environ.get("CI"), "the wheel needs micromamba"
        pytest.skip("the wheel needs micromamba")
    folder = tmp_path_factory.mktemp("wheel")
    env = os.environ | {"SAMEBITS_BUILD_DIR": str(PROGRAM.parent / "package-test")}
    env["SAMEBITS_MESON_ARGS"] = " ".join([*QUICKLY, "-Dwerror=true"])
    return Path(output(ROOT / "scripts/package", "--out", folder, "wheel", env=env).strip())


@pytest.fixture(scope="module")
def home(wheel, tmp_path_factory):
    home = Environment(tmp_path_factory.mktemp("pip") / "some where é")
    done = home.install(wheel, env=os.environ | {"PATH": "/nowhere"})
    assert done.returncode == 0, done.stderr
    return home


@pytest.fixture(scope="module")
def git_url():
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


def check_that_it_works(sb, home):
    """It has the build's cases, rules and digests, and its Python runs the plugins."""

    def observe():
        run = sb.run("--backend", "cpu", "--filter", "founding-1-*", code=0)
        digests = {(r["case"], r["kernel"]): r["digests"] for r in run.results}
        return digests, sb("list", "--backend", "cpu", "--op", "softmax", code=0).out

    built = observe()
    sb.program = home.command
    assert observe() == built
    data = home.site / "samebits/_prefix/share/samebits"
    for folder in "cases", "bench":
        shipped = {p.relative_to(ROOT) for p in (ROOT / folder).rglob("*.json")}
        assert {p.relative_to(data) for p in (data / folder).rglob("*.json")} == shipped

    source = (ROOT / "examples/numpy_kernels.py").read_text()
    source += "import samebits, sys\nprint(sys.executable, samebits.__file__)\n"
    args = ["--plugin", sb.write("mine.py", source), "--filter", "founding-1-softmax-dim-0"]
    outcome = sb.run(*args, env={"PATH": "/nowhere"}, code=0)
    assert f"{home.python} {home.site}/samebits/__init__.py" in outcome.err
    assert "SAMEBITS_PYTHON" not in outcome.report["environment"]["variables"]
    assert output(home.python, "-c", CHECK, cwd=sb.folder).split() == ["wide", "wrong"]


def test_the_wheel_serves_any_python_on_glibc_2_28(sb, wheel, home):
    assert f"-py3-none-manylinux_2_28_{os.uname().machine}.whl" in wheel.name
    check_that_it_works(sb, home)
    assert (home.site / "samebits/py.typed").is_file()
    watched = sb("watch", "--", home.python, "-c", "import sys; print(*sys.modules)")
    assert "samebits_watch" in watched.out.split()


def test_the_wheel_brings_its_libraries_and_their_licences(sb, home):
    sb.program = home.command
    loaded = sb.run(sb.cases(ROW), code=0).report["environment"]["libraries"]
    ours = {Path(path).name.split("-")[0] for path in loaded if path.startswith(str(home.site))}
    assert ours >= {"libcjson", "libgomp", "cpu.so"}
    for file in [*home.site.glob("samebits/_prefix/bin/*"), *home.site.glob("samebits/**/*.so")]:
        folders = output("patchelf", "--print-rpath", file).strip().split(":")
        assert all(folder.startswith("$ORIGIN") for folder in folders if folder), file
    notices = home.site / "samebits/_prefix/share/doc/samebits/third-party"
    assert "Dave Gamble" in (notices / "libcjson1.txt").read_text()
    assert "GCC RUNTIME LIBRARY EXCEPTION" in (notices / "libgomp.txt").read_text()


def test_the_command_behaves_as_the_program(sb, home):
    sb.program = home.command
    faulty = ["--backend", "specimen", "--kernel", "*/wrong_dim", "--filter", "founding-1-soft*"]
    assert f"'{home.command}' triage " in sb("run", *faulty, code=1).out
    active = {"PATH": f"{home.command.parent}:{os.environ['PATH']}"}
    assert " samebits triage " in sb("run", *faulty, env=active, code=1).out
    assert output(home.python, "-m", "samebits", "--version") == sb("--version", code=0).out

    reader, writer = os.pipe()
    os.close(reader)
    statuses = [subprocess.call([p, "--help"], stdout=writer) for p in (home.command, PROGRAM)]
    os.close(writer)
    assert statuses == [-signal.SIGPIPE] * 2


def test_samebits_python_still_names_another_interpreter(sb, home):
    sb.program = home.command
    source = "import samebits, sys\nprint(sys.executable, samebits.__file__)\ndef softmax(t, p): 0"
    plugin = sb.write("mine.py", source)
    outcome = sb("doctor", "--plugin", plugin, env={"SAMEBITS_PYTHON": sys.executable}, code=0)
    assert f"{sys.executable} {home.site}/samebits/__init__.py" in outcome.err


def compile_plugin(sb, home, *flags):
    ask = "import samebits; print(samebits.get_include())"
    include = output(home.python, "-c", ask, cwd=sb.folder).strip()
    assert include.startswith(str(home.site))
    command = ["cc", "-shared", "-fPIC", "-I", include, ROOT / "examples/softmax.c"]
    output(*command, "-o", "mine.so", "-lm", *flags, cwd=sb.folder)
    return "mine.so"


def mock_cublas(folder, minor):
    folder.mkdir(parents=True)
    source = f"int cublasGetProperty(int i, int *n) {{ *n = i == 1 ? {minor} : 13; return 0; }}"
    flags = ["-shared", "-fPIC", "-Wl,-soname,libcublas.so.13", "-x", "c", "-"]
    output("cc", *flags, "-o", folder / "libcublas.so.13", input=source)
    return folder / "libcublas.so.13"


def test_nvidias_wheels_come_after_the_users_library_path(sb, home):
    """The wheels lie in another folder of Python's path, as under --system-site-packages."""
    sb.program = home.command
    wheels = mock_cublas(sb.folder / "site/nvidia/cu13/lib", 71)
    users = mock_cublas(sb.folder / "own", 72)
    plugin = compile_plugin(sb, home, "-Wl,--no-as-needed", wheels)
    env = {"PYTHONPATH": str(sb.folder / "site")}
    for library, version, more in [
        (wheels, "13.71.13", {}),
        (users, "13.72.13", {"LD_LIBRARY_PATH": str(users.parent)}),
    ]:
        report = sb.run(sb.cases(ROW), "--plugin", plugin, env=env | more, code=0).report
        assert report["environment"]["cublas"] == version
        assert str(library) in report["environment"]["libraries"]


def test_nvidias_wheels_do_not_hide_the_libraries_of_what_the_user_chose(sb, home):
    sb.program = home.command
    folder = sb.folder / "site/nvidia/cudnn/lib"
    folder.mkdir(parents=True)
    source = "import os\nprint('path', os.environ.get('LD_LIBRARY_PATH'))\ndef softmax(t, p): 0"
    args = ["doctor", "--plugin", sb.write("mine.py", source)]
    env = {"PYTHONPATH": str(sb.folder / "site")}
    assert f"path {folder}\n" in sb(*args, env=env).err
    assert "path None\n" in sb(*args, "--cudnn", folder, env=env).err
    assert "path None\n" in sb(*args, env=env | {"SAMEBITS_PYTHON": sys.executable}).err


@pytest.mark.skipif(not TORCH_PYTHON, reason="no PyTorch")
def test_its_openmp_lives_beside_pytorchs(sb, home):
    """Each runtime starts threads, in one worker."""
    sb.program = home.command
    source = (
        "import torch\nARRAYS = 'torch'\n"
        "def softmax(t, p):\n"
        "    assert torch.get_num_threads() == 2\n"
        "    t['y'].copy_(torch.softmax(t['x'], -1))\n"
    )
    cases = sb.cases({"op": "softmax", "shape": [512, 1024]})
    args = [cases, "--backend", "cpu", "--checks", "core", "--repeat", 2]
    env = {"SAMEBITS_PYTHON": TORCH_PYTHON, "OMP_NUM_THREADS": "2"}
    both = sb.run(*args, "--plugin", sb.write("mine.py", source), env=env, code=0)
    names = [Path(path).name for path in both.report["environment"]["libraries"]]
    assert len([name for name in names if name.startswith(("libgomp", "libomp"))]) == 2
    sb.program = PROGRAM
    alone = sb.run(*args, code=0).result()
    assert both.result(kernel=alone["kernel"])["digests"] == alone["digests"]


@pytest.mark.skipif(not TORCH_PYTHON, reason="no PyTorch")
def test_its_openmp_may_come_before_pytorchs(sb, home):
    for name in "samebits", "samebits.libs":
        (sb.folder / name).symlink_to(home.site / name)
    script = (
        "import samebits._install; samebits._install.library()\n"
        "import torch\n"
        "x = torch.randn(256, 1024)\n"
        "print(samebits.check(torch.square, (x,), reference=lambda x: x * x, repeats=2).grade)\n"
    )
    env = os.environ | {"OMP_NUM_THREADS": "2"}
    assert output(TORCH_PYTHON, "-B", "-c", script, cwd=sb.folder, env=env) == "wide\n"


def test_a_git_url_builds(sb, git_url):
    home = Environment(sb.folder / "env")
    done = home.install(git_url, *(f"-Csetup-args={option}" for option in QUICKLY))
    assert done.returncode == 0, done.stdout + done.stderr
    check_that_it_works(sb, home)


def test_a_git_url_says_what_is_missing(sb, git_url):
    env = os.environ | {"PKG_CONFIG_LIBDIR": str(sb.folder), "CMAKE": "false"}
    done = Environment(sb.folder / "env").install(git_url, env=env)
    assert done.returncode == 1
    assert "apt-get install pkg-config libcjson-dev libxxhash-dev" in done.stderr
