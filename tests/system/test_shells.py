"""The installed man page and completions, in the real man, bash and zsh."""

import os
import pty
import re
import select
import subprocess

import pytest
import workspace
from support import BUILD, ROOT, run

SETUP = {
    "bash": ("bash --norc --noprofile -i", "source {share}/bash-completion/completions/traincast"),
    "zsh": ("zsh -f -i", "fpath=({share}/zsh/site-functions $fpath); autoload compinit; compinit -u -D"),
}
# What is typed, and the words that the shell then runs.
TYPED = {
    "est\tllama-3.2-3\t": "estimate llama-3.2-3b",
    "db imp\tmy-r\t": "db import my-runs.jsonl",
    "plan --global-b\t8 --minimize g\t": "plan --global-batch 8 --minimize gpu-hours",
    "estimate --precision=amp-b\t": "estimate --precision=amp-bf16",
    "estimate --device h100-p\t--job=my-r\t": "estimate --device H100-PCIE-80GB --job=my-runs.jsonl",
    "describe odd\t": "describe odd name.json",
    "generate tr\t": "generate transformer",
    "--vers\t": "--version",
}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    subprocess.run([ROOT / "scripts/install-packages", "man-db", "groff-base", "zsh"], check=True)
    folder = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", folder], stdout=subprocess.DEVNULL, check=True)
    return folder


def test_the_man_page_has_every_command_and_flag(prefix):
    done = subprocess.run(
        ["man", "--warnings=all", "-M", prefix / "share/man", "traincast"],
        env={**os.environ, "MANWIDTH": "80", "LC_ALL": "C.UTF-8"},
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    assert done.stderr == ""
    flags = set(re.findall(r"^ +(--[\w-]+)", done.stdout, re.MULTILINE))
    for command in workspace.commands():
        assert re.search(rf"^   {command}\b", done.stdout, re.MULTILINE)
        assert (
            set(re.findall(r"^  (--[\w-]+)", run(*command.split(), "--help").stdout, re.MULTILINE)) <= flags
        )


def read_until(terminal, pattern):
    seen = ""
    while not (found := re.search(pattern, seen)):
        assert select.select([terminal], [], [], 120)[0], seen
        seen += os.read(terminal, 4096).decode(errors="replace")
    return found


@pytest.mark.parametrize("shell", SETUP)
def test_the_tab_key_completes(shell, prefix, tmp_path):
    for name in ("my-runs.jsonl", "odd name.json"):
        (tmp_path / name).touch()
    spy = tmp_path / "bin/traincast"
    spy.parent.mkdir()
    spy.write_text(f'#!/bin/sh\n[ "$1" != --complete ] || exec {prefix}/bin/traincast "$@"\necho "<<$*>>"\n')
    spy.chmod(0o755)
    start, setup = SETUP[shell]
    ours, theirs = pty.openpty()
    env = {"PATH": f"{spy.parent}:{os.environ['PATH']}", "HOME": tmp_path, "TERM": "xterm", "PS1": "ready> "}
    process = subprocess.Popen(
        ["setsid", "--ctty", *start.split()],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        cwd=tmp_path,
        env=env,
    )
    try:
        os.write(ours, f"{setup.format(share=prefix / 'share')}; traincast\n".encode())
        read_until(ours, r"(?s)<<>>.*ready> ")
        for typed, expected in TYPED.items():
            os.write(ours, f"traincast {typed}\n".encode())
            assert read_until(ours, r"(?s)<<(.*)>>.*ready> ")[1] == expected
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
