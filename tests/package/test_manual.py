"""The installed man page and shell completion, against the program's own help."""

import os
import pty
import re
import select
import subprocess
import time

import pytest


@pytest.fixture(scope="session")
def helps(installed):
    """Each command's --help."""

    def ask(*args):
        return subprocess.check_output([installed / "bin/samebits", *args, "--help"], text=True)

    names = [line.split()[0] for line in ask().splitlines() if re.match("  [a-z]", line)]
    assert {"run", "triage", "doctor"} <= set(names)
    return {name: ask(name) for name in names}


def options_in(text):
    return {line.split()[0] for line in text.splitlines() if line.startswith("  --")}


def test_the_man_page_has_every_line_of_the_help(installed, helps):
    page = installed / "share/man/man1/samebits.1"
    command = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=300n", page]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    assert done.stderr == ""
    text = " ".join(done.stdout.split())
    for name, own in helps.items():
        usage, summary, *rest = own.replace("`", "").splitlines()
        lines = [f"{usage.removeprefix('usage: samebits')} {summary}"]
        for line in lines + [line for line in rest if line.startswith("  --")]:
            assert " ".join(line.split()) in text, name


@pytest.fixture
def bash(installed):
    """bash("run", "--ti") gives the completions of the last word."""

    def complete(*words):
        script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                    _samebits; printf '%s\\n' "${COMPREPLY[@]}" """
        completion = installed / "share/bash-completion/completions/samebits"
        command = ["bash", "-c", script, completion, installed / "bin/samebits", *words]
        return set(subprocess.check_output(command, text=True).split())

    return complete


def test_bash_completes_every_command_and_option(bash, helps):
    assert bash("") == {*helps, "--help", "--version"}
    for name, own in helps.items():
        assert bash(name, "--") == options_in(own) | {"--help"}


def test_bash_completes_values(bash):
    assert bash("run", "--tier", "") == bash("run", "--tier", "=") == {"smoke", "full", "huge"}
    assert bash("run", "--tier", "=", "f") == {"full"}
    assert bash("run", "--backend", "cpu,cu") == {"cpu,cuda", "cpu,cudnn"}
    assert bash("run", "--op", "log_") == bash("describe", "log_") >= {"log_softmax"}
    assert bash("import", "") == {"cudnn-log", "flashinfer-bench"}
    assert bash("run", "--repeat", "") == set()


@pytest.mark.parametrize("option", ["--backend", "--tier", "--fail-on", "--expect-change"])
def test_the_completed_choices_are_the_helps(bash, helps, option):
    [line] = [line for line in helps["run"].splitlines() if line.startswith(f"  {option} ")]
    assert set() < bash("run", option, "") <= set(re.findall(r"\w+", line))


def test_zsh_completes_at_a_terminal(installed, tmp_path):
    """Each line is completed by its tab, then printed instead of run."""
    (tmp_path / "mine.json").touch()
    (tmp_path / ".zshrc").write_text(
        'fpath=("$PREFIX/share/zsh/site-functions" $fpath); autoload compinit; compinit -u -D\n'
        'show() { print -r -- "<<$BUFFER>>"; BUFFER= }; zle -N show; bindkey "^T" show; PS1=ready\n'
    )
    typed = {
        "tria": "triage",
        "triage --no-sh": "triage --no-shrink",
        "run --tier hu": "run --tier huge",
        "run --backend cpu,open": "run --backend cpu,opencl",
        "run --strict mi": "run --strict mine.json",
        "describe redu": "describe reduce",
    }
    env = os.environ | {"ZDOTDIR": str(tmp_path), "PREFIX": str(installed), "TERM": "dumb"}
    env["PATH"] = f"{installed}/bin:{env['PATH']}"
    ours, theirs = pty.openpty()
    shell = subprocess.Popen(
        ["zsh", "-d", "-i"],
        cwd=tmp_path,
        env=env,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
    )

    def read_until(pattern):
        text, deadline = "", time.monotonic() + 60
        while not (found := re.search(pattern, text)):
            assert select.select([ours], [], [], max(0, deadline - time.monotonic()))[0], text
            text += os.read(ours, 4096).decode(errors="replace")
        return found

    try:
        read_until("ready")
        for start, whole in typed.items():
            os.write(ours, f"samebits {start}\t\x14".encode())
            assert read_until("<<samebits (.*?)>>")[1].rstrip(" ,") == whole
    finally:
        shell.kill()
        shell.wait()
        os.close(ours)
        os.close(theirs)
