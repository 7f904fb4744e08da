"""What `measure` does without a framework. tests/frameworks/test_measuring.py trains for real."""

import json
import os
import subprocess

import pytest
from support import refusal, run

JOB = {"model": {"layers": [{"type": "Dense", "units": 4, "name": "$(touch hacked)"}]}, "input": [4]}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("--devices 2", "several devices"), ("--optimizer ftrl", "ftrl"), ("--device K80", "has no K80")],
)
def test_jobs_that_cannot_run_here_are_refused(flags, cause):
    assert cause in refusal("measure", "resnet18", *flags.split())
    assert run("db", "export").stdout == ""


def test_a_missing_interpreter_is_no_result():
    assert "/absent" in refusal("measure", "resnet18", env={"TRAINCAST_PYTHON": "/absent"})
    assert run("db", "export").stdout == ""


def test_the_sbatch_script_carries_its_jobs_as_text(tmp_path):
    flags = ["--emit", "sbatch", "--device", "A100", "--trials", 2, "--batch-size", 3]
    script = run("measure", "--jobs", "-", *flags, stdin=json.dumps(JOB)).stdout
    assert "#SBATCH" in script
    assert "A100" in script
    (tmp_path / "traincast").write_text('#!/bin/sh\necho "$@"\n[ "$1" != measure ] || { cat; exit 1; }\n')
    (tmp_path / "traincast").chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-c", script], cwd=tmp_path, env=env, text=True, capture_output=True, check=False
    )
    measure, job, export = done.stdout.splitlines()
    assert measure == "measure --jobs - --resume --trials 2"
    assert json.loads(job) == JOB | {"batch_size": 3}
    assert export.startswith("db export")  # the records are kept even if some jobs failed
    assert done.returncode == 1
    assert not (tmp_path / "hacked").exists()


def test_without_jobs_the_skypilot_task_calibrates():
    task = run("measure", "--emit", "skypilot", "--device", "T4", "--framework", "keras").stdout
    assert "T4" in task
    assert "traincast calibrate --framework keras" in task
    assert "tensorflow" in task
