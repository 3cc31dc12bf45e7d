"""scripts/run and the set-up that it shares, on a mock machine."""

from concurrent.futures import ThreadPoolExecutor

import pytest


def test_nothing_missing_means_no_apt_or_sudo(machine):
    machine.fake("id", "echo 1000")
    assert machine.run().returncode == 0
    assert machine.calls(("apt-get", "sudo")) == []


def test_root_installs_only_what_is_missing(machine):
    machine.remove("meson", "libcjson-dev")
    assert machine.run().returncode == 0
    assert machine.installed() == ["libcjson-dev", "meson"]
    assert machine.calls("sudo") == []


def test_a_user_installs_with_sudo(machine):
    machine.fake("id", "echo 1000")
    machine.remove("libxxhash-dev")
    assert machine.run().returncode == 0
    assert machine.installed() == ["libxxhash-dev"]
    assert len(machine.calls("sudo")) == len(machine.calls("apt-get"))


@pytest.mark.parametrize("obstacle", ["no sudo", "sudo refuses", "no apt", "apt fails"])
def test_being_unable_to_install_names_the_packages(machine, obstacle):
    machine.fake("id", "echo 1000")
    machine.remove("meson", "libcjson-dev")
    {
        "no sudo": lambda: machine.remove("sudo"),
        "sudo refuses": lambda: machine.fake("sudo", "exit 1"),
        "no apt": lambda: machine.remove("apt-get"),
        "apt fails": lambda: machine.fake("apt-get", "exit 100"),
    }[obstacle]()
    result = machine.run()
    assert (result.returncode, result.stdout) == (3, "")
    assert "libcjson-dev meson" in result.stderr.splitlines()[-1]


def test_a_failed_update_does_not_stop_the_install(machine):
    machine.remove("libcjson-dev")
    machine.fake("apt-get", "[[ ${*: -1} != update ]] || exit 100")
    assert machine.run().returncode == 0
    assert machine.installed() == ["libcjson-dev"]


def test_a_compiler_without_headers_counts_as_missing(machine):
    machine.remove("libc6-dev")
    machine.run()
    assert machine.installed() == ["gcc", "libc6-dev"]


def test_only_a_toolkit_makes_the_cpp_compiler_necessary(machine):
    machine.remove("g++")
    machine.run()
    assert machine.installed() == []
    machine.add_toolkit()
    machine.run()
    assert machine.installed() == ["g++"]


@pytest.mark.parametrize("status", [0, 1, 2, 3])
def test_the_program_gets_folder_arguments_and_input_and_gives_the_status(machine, status):
    machine.remove("libcjson-dev")
    result = machine.run("my cases/*.json", "", stdin="input\n", PROGRAM_STATUS=str(status))
    assert result.stdout == f"{machine.folder}\nrun\nmy cases/*.json\n\ninput\n"
    assert result.returncode == status
    assert "chatter" not in result.stderr


def test_a_link_to_the_script_works(machine):
    (machine.folder / "link").symlink_to(machine.checkout / "scripts/run")
    assert machine.run(script=machine.folder / "link").returncode == 0


@pytest.mark.parametrize("tool", ["meson", "ninja"])
def test_a_failed_build_exits_3_and_runs_no_stale_program(machine, tool):
    machine.run()
    machine.fake(tool, 'printf "noise %s\\n" {1..500}; echo "the cause"; exit 1')
    result = machine.run(SAMEBITS_MESON_ARGS="-Dwerror=true")
    assert (result.returncode, result.stdout) == (3, "")
    assert "the cause" in result.stderr
    assert len(result.stderr.splitlines()) < 40


def test_an_unforeseen_failure_exits_3(machine):
    machine.add_toolkit()
    machine.fake("nvidia-smi", "echo 9.0")
    machine.fake("nvcc", "[[ $1 != --version ]] && echo sm_90")
    assert machine.run().returncode == 3


def test_meson_runs_again_only_when_something_changed(machine):
    def configurations():
        assert machine.run().returncode == 0
        return len(machine.calls("meson setup"))

    assert [configurations(), configurations()] == [1, 1]
    machine.add_toolkit(folder=machine.cuda / "bin")
    assert [configurations(), configurations()] == [2, 2]
    assert "--reconfigure -Dgpu_archs=90 " in machine.calls("meson setup")[-1]
    machine.add_toolkit(version="13.1", folder=machine.cuda / "bin")
    assert configurations() == 3
    machine.fake("nvidia-smi", "echo 8.0")
    assert configurations() == 4
    machine.checkout = machine.checkout.rename(machine.folder / "moved")
    assert configurations() == 5
    (machine.cuda / "bin/nvcc").unlink()
    assert configurations() == 6


def test_two_runs_build_in_turn(machine):
    build = 'cp -n "$BIN/program" "$2/samebits"'
    busy = '"$STATE/busy"'
    machine.fake("ninja", f"mkdir {busy} || exit 1; sleep 0.2; {build}; rmdir {busy}")
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: machine.run(), range(2)))
    assert [result.returncode for result in results] == [0, 0]
    assert len(machine.calls("meson setup")) == 1


def test_the_lock_is_free_while_the_program_runs(machine):
    machine.fake("program", f'flock --nonblock "{machine.checkout}/build/setup.lock" cat')
    assert machine.run().returncode == 0


@pytest.mark.parametrize(
    ("nvidia_smi", "archs"),
    [
        (None, "90"),
        ("echo 'Failed to initialize NVML: version 580.1'; exit 18", "90"),
        ("echo '[N/A]'", "90"),
        ("echo 8.6", "86"),
        ("printf '%s\\n' 10.0 8.0 8.0", "80,100"),
        ("echo 8.9", "86"),
        ("echo 10.7", "103"),
        ("echo 13.0", "120"),
        ("printf '%s\\n' 7.0 8.0", "80"),
        ("echo 7.0", "90"),
    ],
)
def test_architectures_follow_the_gpus(machine, nvidia_smi, archs):
    machine.add_toolkit()
    if nvidia_smi:
        machine.fake("nvidia-smi", nvidia_smi)
    else:
        (machine.folder / "dev/nvidia0").mkdir(parents=True)
    result = machine.run()
    assert f" -Dgpu_archs={archs} " in machine.calls("meson setup")[0]
    assert ("sm_70" in result.stderr) == ("7.0" in (nvidia_smi or ""))


def test_the_default_architecture_suits_an_old_toolkit(machine):
    machine.add_toolkit(archs="70 75 80 86")
    machine.run(script="test")
    assert " -Dgpu_archs=86 " in machine.calls("meson setup")[0]


@pytest.mark.parametrize("override", ["80,100", "10.0 8.0", "100, 80, 80"])
def test_architectures_can_be_overridden(machine, override):
    machine.add_toolkit()
    machine.fake("nvidia-smi", "echo 9.0")
    machine.run(SAMEBITS_GPU_ARCHS=override)
    assert " -Dgpu_archs=80,100 " in machine.calls("meson setup")[0]


@pytest.mark.parametrize("override", ["70", "hopper"])
def test_an_unknown_architecture_is_refused(machine, override):
    machine.add_toolkit()
    result = machine.run(SAMEBITS_GPU_ARCHS=override)
    assert result.returncode == 3
    assert f"'{override}', but this nvcc knows only 75 80" in result.stderr


def test_the_build_shows_its_progress(machine):
    steps = 'printf "[%s/200] chatter\\n" {1..200}; cp "$BIN/program" "$2/samebits"'
    machine.fake("ninja", steps)
    lines = machine.run().stderr.splitlines()
    assert lines[-10:] == [f"samebits: built {step} of 200" for step in range(20, 201, 20)]
    assert "[200/200] chatter" in (machine.checkout / "build/setup.log").read_text()


@pytest.mark.parametrize("change", ["a GPU", "a named GPU", "the tests"])
def test_without_a_gpu_cuda_is_left_out_until_it_is_wanted(machine, change):
    machine.add_toolkit()
    assert ["no NVIDIA GPU" in machine.run().stderr for _ in range(2)] == [True, False]
    [first] = machine.calls("meson setup")
    assert "-Dcuda=disabled" in first
    if change == "a GPU":
        machine.fake("nvidia-smi", "echo 9.0")
    named = "90" if change == "a named GPU" else ""
    machine.run(script="test" if change == "the tests" else "run", SAMEBITS_GPU_ARCHS=named)
    assert machine.run().returncode == 0
    [_, second] = machine.calls("meson setup")
    assert "-Dcuda=auto -Dgpu_archs=90 " in second


def test_the_users_choice_about_cuda_is_kept(machine):
    machine.add_toolkit()
    machine.run()
    machine.run(SAMEBITS_MESON_ARGS="-Dcuda=disabled")
    machine.run(script="test")
    assert "-Dcuda" not in machine.calls("meson setup")[-1]


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        ('check.cu:5:2: error: #error "no cuRAND"\n 5 | #error "no cuRAND"', "no cuRAND"),
        ("In file x:\nh:1:2: error: #error -- unsupported GNU\n ^~~", "-- unsupported GNU"),
        ("nvcc fatal   : no host compiler", "no host compiler"),
        ("something else", "something else"),
        ("", "it failed without a message"),
    ],
)
def test_a_toolkit_that_will_not_do_is_left_out_with_the_reason(machine, output, reason):
    machine.fake("nvidia-smi", "echo 9.0")
    machine.fake("nvcc", f"echo '{output}' >&2; exit 1")
    for _ in range(2):
        result = machine.run()
        assert result.returncode == 0
        assert f"will not do: {reason}\n" in result.stderr
    machine.add_toolkit()
    assert "will not do" not in machine.run().stderr
    without, mended = machine.calls("meson setup")
    assert "-Dcuda=disabled" in without
    assert "-Dcuda=auto" in mended


def test_the_tests_fail_with_the_toolkits_fault(machine):
    machine.fake("nvcc", "[[ $1 != -E ]] || { echo 'error: too old' >&2; exit 1; }; echo sm_90")
    machine.fake("ninja", "echo FAILED: nvcc; exit 1")
    result = machine.run(script="test")
    assert result.returncode == 3
    assert "nvcc will not do: too old" in result.stderr


def test_the_tests_add_their_own_dependencies_and_use_debians_python(machine):
    machine.run()
    assert "-Dtests=disabled" in machine.calls("meson setup")[-1]
    assert machine.run(script="test").returncode == 0
    assert "-Dtests=enabled" in machine.calls("meson setup")[-1]
    assert machine.installed() == [
        "libcriterion-dev",
        "libmpfr-dev",
        "python3-numpy",
        "python3-pytest",
    ]
    assert len(machine.calls("debian-python -m pytest")) == 2
    machine.run()
    assert len(machine.calls("meson setup")) == 2


def test_a_python_on_path_that_has_the_modules_is_enough(machine):
    machine.fake("python3")
    assert machine.run("scripts", "-k", "name", script="test").returncode == 0
    assert machine.installed() == []
    assert machine.calls("python3 -m") == ["python3 -m pytest -ra tests/scripts -k name"]


@pytest.mark.parametrize("failing", ["meson test", "summarize", "tests/cli", "tests/scripts"])
def test_any_failing_part_fails_the_tests_and_the_rest_still_run(machine, failing):
    machine.fake("python3", f'[[ $* != *"{failing}"* ]]')
    machine.fake("meson", f'[[ "meson $1" != "{failing}" ]]')
    result = machine.run(script="test")
    assert result.returncode == 1
    assert result.stderr.count("FAILED") == 1
    assert len(machine.calls("python3 -m pytest")) == 2


def test_an_unknown_part_is_bad_usage(machine):
    result = machine.run("units", script="test")
    assert result.returncode == 2
    assert "usage" in result.stderr


def test_a_native_build_is_for_this_machines_gpus(machine):
    assert machine.run(script="native-cuda").stdout == ""
    machine.fake("nvidia-smi", "echo 8.6; echo 8.0")
    result = machine.run(script="native-cuda")
    assert (result.returncode, result.stdout) == (3, "")
    assert "needs the CUDA toolkit" in result.stderr
    machine.add_toolkit()
    assert machine.run(script="native-cuda").stdout == f"{machine.bin}/nvcc\n80,86\n"
    machine.fake("nvcc", "echo 'error: unsupported GNU version' >&2; exit 1")
    assert "will not do: unsupported GNU version" in machine.run(script="native-cuda").stderr
