"""Runs the built command as a user would."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TRAINCAST_BUILD", ROOT / "build"))
TRAINCAST = BUILD / "traincast"
REFERENCE = ROOT.parent / "shared" / "data"


def run(*arguments, status=0, stdin=None, env=None, cwd=None):
    """The finished process, which must have exited with `status`."""
    done = subprocess.run(
        [TRAINCAST, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        cwd=cwd,
        timeout=600,
        check=False,
    )
    assert done.returncode == status, f"exit {done.returncode}: {done.stderr}"
    return done


def answer(command, *arguments, **options):
    return json.loads(run(*command.split(), "--json", *arguments, **options).stdout)


def answers(command, jobs, *arguments, **options):
    """One answer for each job, through --jobs."""
    lines = "".join(json.dumps(job) + "\n" for job in jobs)
    done = run(command, "--jobs", "-", "--json", *arguments, stdin=lines, **options)
    return [json.loads(line) for line in done.stdout.splitlines()]


def refusal(*arguments, status=1, **options):
    """The message of a command that must fail and print no result."""
    done = run(*arguments, status=status, **options)
    assert done.stdout == ""
    return done.stderr
