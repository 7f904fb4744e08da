"""The limits of logs, suites, reports and word vectors."""

import json
import resource
import subprocess

import pytest
from cli.pilot_logs import keras, pilot, sacct
from support import BUILD, TRAINCAST


def capped(folder, *arguments):
    """Within 2 GB, and so little processor time that quadratic work is killed."""

    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        if "sanitize" not in BUILD.name:
            resource.setrlimit(resource.RLIMIT_AS, (2_048_000_000,) * 2)

    return subprocess.run(
        [TRAINCAST, *arguments], cwd=folder, preexec_fn=cap, capture_output=True, text=True, check=False
    )


def suite(trainers=1, command="true", **parameters):
    return json.dumps(
        {
            "parameters": parameters,
            "trainers": [{"name": str(i), "command": command} for i in range(trainers)],
        }
    )


def report(results):
    return json.dumps({"version": 1, "results": [{"name": "a", "status": "ok"}] * results})


SCORE = ["wordvec", "eval", "file", "--pairs", "file"]
CASES = {
    "4,096 files": (lambda: keras([5]), ["pilot", *["file"] * 4097]),
    "64 MiB": (lambda: '{\n"log_history": [\n' + ('"' + "x" * 1000 + '",\n') * 68_000, ["pilot", "file"]),
    "1,024 GPUs": (
        lambda: "index, memory.used\n" + "".join(f"{i}, 5\n" for i in range(1025)),
        ["pilot", "file"],
    ),
    "1,000 trainers": (lambda: suite(1001), ["bench", "file"]),
    "1,000 parameters": (lambda: suite(**{f"p{i}": 1 for i in range(1001)}), ["bench", "file"]),
    "128 KiB": (lambda: suite(1, "{a}" * 40_000, a="x" * 100_000), ["bench", "file"]),
    "1,000 trainers; ": (lambda: report(1001), ["bench", "compare", "file"]),
    "100 reports": (lambda: report(1), ["bench", "compare", *["file"] * 101]),
    "65,536": (lambda: "1 1000000000\nman 1\n", SCORE),
    "65,536; ": (lambda: "man" + " 1" * 65_537, SCORE),
}


@pytest.mark.parametrize("limit", CASES)
def test_the_refusal_names_the_limit(tmp_path, limit):
    text, arguments = CASES[limit]
    (tmp_path / "file").write_text(text())
    done = capped(tmp_path, *arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"over the limit of {limit}" in done.stderr


@pytest.mark.parametrize(
    ("text", "arguments", "reason"),
    [
        (keras([600, 600]), ["--epochs", 20_000, "--max-time", "15m"], "limit of 10,000 jobs"),
        (keras([600, 600]), ["--epochs", 1e9], "over a century"),
        (sacct(86400 * 40_000), [], "over a century"),
        (sacct(60, cpus=10**70), [], "than any cluster has"),
    ],
)
def test_a_request_beyond_any_cluster_is_not_made(tmp_path, text, arguments, reason):
    assert reason in pilot(tmp_path, text, *arguments)["reason"]


@pytest.mark.parametrize("piece", [" [0:00<", "x [00:01<00:01, 1it/s] ", " iteration 5/ 9 | elapsed "])
def test_a_log_that_lost_its_line_ends_is_read_once(tmp_path, piece):
    (tmp_path / "file").write_text(keras([7]) + piece * (4_000_000 // len(piece)) + "(ms):")
    assert json.loads(capped(tmp_path, "pilot", "file", "--json").stdout)["observed"]["epoch_s"] == [7]
