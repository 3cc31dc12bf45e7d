"""An install, the archive, the Debian package and a clone, each used from another folder."""

import os
import re
import subprocess
import sys

import pytest

from tests.cli.conftest import PROGRAM, ROOT

SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so")


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def check_that_it_is_whole(sb, prefix, env):
    """It has the build's backends, kernels, cases and digests, and takes none from the checkout."""

    def observe():
        run = sb.run("--filter", "founding-1-*", env=env, code=0)
        digests = {(r["case"], r["kernel"]): r["digests"] for r in run.results}
        return digests, sb("doctor", env=env, code=0).out, sb("list", env=env, code=0).out

    built = observe()
    sb.program = prefix / "bin/samebits"
    assert observe() == built
    faulty = ["--backend", "specimen", "--kernel", "*/wrong_dim", "--filter", "founding-1-soft*"]
    assert "wrong_dims" in sb("run", *faulty, code=1).out
    assert (prefix / "lib/samebits/specimens.json").is_file()
    for data in "cases", "bench":
        shipped = {p.relative_to(ROOT) for p in (ROOT / data).rglob("*.json")}
        folder = prefix / "share/samebits"
        assert {p.relative_to(folder) for p in (folder / data).rglob("*.json")} == shipped


def test_an_install_runs_after_a_move(sb, installed, no_gpu):
    check_that_it_is_whole(sb, installed, no_gpu)


def test_the_archive_runs(sb, unpacked, no_gpu):
    check_that_it_is_whole(sb, unpacked, no_gpu)
    assert re.search(r"needs glibc 2\.\d+", (unpacked / "README.txt").read_text())


def test_the_archive_brings_its_libraries_and_their_licences(unpacked):
    used = set()
    for file in [unpacked / "bin/samebits", *unpacked.glob("lib/samebits/*.so")]:
        for name, path in re.findall(r"(\S+) => (.*?)(?: \(0x\w+\))?$", output("ldd", file), re.M):
            if not SYSTEM_LIBRARY.match(name):
                assert path.startswith(str(unpacked)), (file, name, path)
                used.add(name)
    assert used == {path.name for path in unpacked.glob("lib/samebits/bundled/*")}
    assert used >= {"libcjson.so.1", "libgomp.so.1"}
    notices = unpacked / "share/doc/samebits/third-party"
    assert "Dave Gamble" in (notices / "libcjson1.txt").read_text()
    assert "GCC RUNTIME LIBRARY EXCEPTION" in (notices / "libgomp1.txt").read_text()
    assert "Yann Collet" in (notices / "libxxhash-dev.txt").read_text()
    assert (notices / "GPL-3").is_file()


def test_a_plugin_builds_against_the_archive(sb, unpacked):
    (sb.folder / "samebits").symlink_to(unpacked)  # pkg-config's output is split at spaces
    env = os.environ | {"PKG_CONFIG_LIBDIR": "samebits/share/pkgconfig"}
    flags = output("pkg-config", "--cflags", "samebits", env=env, cwd=sb.folder).split()
    source = "samebits/share/doc/samebits/examples/softmax.c"
    output("cc", "-shared", "-fPIC", *flags, source, "-o", "mine.so", "-lm", cwd=sb.folder)
    sb.program = unpacked / "bin/samebits"
    sb.run(sb.cases({"op": "softmax", "shape": [3, 5]}), "--plugin", "mine.so", code=0)


def test_a_python_plugin_runs_from_the_archive(sb, unpacked):
    sb.program = unpacked / "bin/samebits"
    plugin = unpacked / "share/doc/samebits/examples/numpy_kernels.py"
    args = ["--plugin", plugin, "--filter", "founding-1-softmax-dim-0"]
    outcome = sb.run(*args, env={"SAMEBITS_PYTHON": sys.executable}, code=0)
    assert any(r["kernel"].startswith("numpy_kernels/") for r in outcome.results)


def test_python_finds_the_package_of_the_archive(unpacked, tmp_path):
    env = os.environ | {"PYTHONPATH": str(unpacked / "share/samebits/python")}
    script = "from samebits._install import *; library(); print(program(), get_include(), sep='|')"
    found = output(sys.executable, "-B", "-c", script, env=env, cwd=tmp_path)
    assert found == f"{unpacked}/bin/samebits|{unpacked}/include\n"
    assert not list(unpacked.rglob("__pycache__"))


def test_the_package_installs_runs_and_leaves_nothing(sb, packages, no_gpu):
    depends = output("dpkg-deb", "--field", packages[1], "Depends").strip()
    assert {"libc6", "libcjson1", "libgomp1"} <= set(re.findall(r"[\w+]+", depends))
    assert not re.search("cuda|cudnn|nvidia|opencl", depends)

    # A root of our own, whose empty database cannot know that the dependencies are there.
    root = sb.folder / "root"
    (root / "var/lib/dpkg").mkdir(parents=True)
    dpkg = ["dpkg", f"--root={root}", f"--log={root}/log", "--force-depends,not-root,bad-path"]
    output(*dpkg, "--install", packages[1])
    assert output(*dpkg, "--verify", "samebits") == ""
    check_that_it_is_whole(sb, root / "usr", no_gpu)
    for path in "man/man1/samebits.1.gz", "zsh/vendor-completions/_samebits":
        assert (root / "usr/share" / path).is_file()
    output(*dpkg, "--purge", "samebits")
    assert not (root / "usr").exists()


@pytest.mark.parametrize(
    "args", [["--from", "nowhere"], ["--out"], ["rpm"], ["--from", PROGRAM.parent, "wheel"]]
)
def test_bad_usage_makes_nothing(tmp_path, args):
    done = subprocess.run([ROOT / "scripts/package", *args], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout) == (2, b"")
    assert done.stderr
    assert not list(tmp_path.iterdir())


def test_a_clone_has_all_that_a_build_reads(tmp_path):
    """It is not built again here: scripts/test-bare-root builds and runs one."""
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    clone = tmp_path / "a clone"
    output("git", "-c", "safe.directory=*", "clone", "-q", "--depth=1", ROOT.as_uri(), clone)
    output("meson", "setup", "build", "-Dcuda=disabled", "-Dtests=disabled", cwd=clone)
    assert "Linking target samebits" in output("ninja", "-C", clone / "build", "-n")
    assert output("git", "-C", clone, "status", "--porcelain") == ""
    for script in "run", "test", "package":
        assert os.access(clone / "scripts" / script, os.X_OK)

    build = PROGRAM.parent
    listed = set(re.findall(r"^    (.*)", output("ninja", "-C", build, "-t", "deps"), re.M))
    read = {(build / name).resolve() for name in listed}
    ours = {p.relative_to(ROOT) for p in read if ROOT in p.parents and build not in p.parents}
    assert len(ours) > 100
    assert [p for p in ours if (ROOT / p).exists() and not (clone / p).exists()] == []
