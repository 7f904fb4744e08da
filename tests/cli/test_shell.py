"""Help, versions, narrow terminals, progress and closed pipes. See also tests/system/test_shells.py."""

import csv
import json
import os
import pty
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import workspace
from support import BUILD, ROOT, TRAINCAST, answer, refusal, run

# These train, need PyTorch, download, ask Slurm or fit for minutes, so only their flags are checked.
CANNOT_RUN_HERE = re.compile(
    r"calibrate|measure (?!.*--emit)|recheck|refit|--leave-out"
    r"|hf:|timm:|\.py:|bench wordvec|--job-id|--duration|prices update|trace .* -- python"
)


@pytest.fixture
def folder(tmp_path):
    return workspace.fill(tmp_path)


def examples(command):
    text = run(*command.split(), "--help").stdout.split("Examples\n")[1].split("\n\n")[0]
    return [" ".join(line.split()) for line in text.replace("\\\n", "").splitlines()]


@pytest.mark.parametrize("command", workspace.commands())
def test_the_examples_run(command, folder):
    if command == "fit" and "sanitize" in BUILD.name:
        pytest.skip("training a perceptron takes half a minute under the sanitizers")
    path = os.pathsep.join([str(TRAINCAST.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    assert examples(command)
    for example in examples(command):
        if CANNOT_RUN_HERE.search(example):
            words = shlex.split(example.split(" | ")[-1].split(" -- ")[0].split(" > ")[0])
            assert "Usage" in run(*words[1:], "--help").stdout
            continue
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", example],
            cwd=folder,
            env={**os.environ, "PATH": path, "HOME": str(folder)},
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, f"{example}: {done.stderr}\ntests/workspace.py makes the files"


def test_the_version_dates_the_data(folder):
    with (ROOT / "data/prices/offers.csv").open() as file:
        dates = sorted(row["date"] for row in csv.DictReader(file))
    text = run("--version").stdout
    assert re.match(r"traincast \d+\.\d+\.\d+\n", text)
    assert f"{dates[0]} to {dates[-1]}" in text
    data = answer("version")["data"]
    assert data["calibration"]["to"] == json.loads((ROOT / "data/calibration.json").read_text())["date"]
    assert data["devices"]["to"] in text
    assert data["spot_rates"]["to"] in text
    run("prices", "import", folder / "prices.csv")
    assert "2026-07-01, imported" in run("--version").stdout


@pytest.mark.parametrize("columns", [40, 80])
def test_narrow_terminals_lose_nothing(columns, folder):
    for line in [
        "--help",
        "devices",
        "prices T4",
        "describe gpt2",
        "estimate gpt2 --steps 9 --device T4,L4",
        "plan gpt2 --device H100 --steps 10 --global-batch 8 --max-devices 2",
        "validate my-runs.jsonl",
        "timeline statistics.json",
    ]:
        wide, narrow = (run(*line.split(), env={"COLUMNS": n}, cwd=folder).stdout for n in (110, columns))
        assert [row for row in narrow.splitlines() if len(row) > columns] == [], line
        figures = re.compile(r"(?<!\S)\$?\d[\d.,]*%?(?!\S)")
        assert set(figures.findall(wide)) <= set(figures.findall(narrow)), line


def on_terminal(*arguments, **env):
    """What the command writes to a terminal on standard error."""
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [TRAINCAST, *arguments], stdout=subprocess.DEVNULL, stderr=theirs, env={**os.environ, **env}
    ) as process:
        os.close(theirs)
        written = b""
        try:
            while chunk := os.read(ours, 4096):
                written += chunk
        except OSError:  # how Linux ends a terminal
            pass
    os.close(ours)
    assert process.returncode == 0
    return written.decode()


def test_progress_is_plain_and_only_for_terminals():
    words = ["validate", workspace.STORED / "records.jsonl"]
    shown = on_terminal(*words, TERM="xterm", NO_COLOR="1", COLUMNS="30").split("\r")
    assert any(part.startswith("reading record 1") for part in shown)
    assert all(len(part) < 30 and part.isprintable() for part in shown)
    assert shown[-2].isspace()
    assert shown[-1] == ""
    assert on_terminal(*words, TERM="dumb") == ""
    assert run(*words, env={"TERM": "xterm"}).stderr == ""


WRITERS = ["--help", "--version", "--man", "--completion zsh", "plan --help", "generate dense --count 100000"]


@pytest.mark.parametrize("line", WRITERS)
def test_output_that_cannot_be_written_is_a_failure(line):
    def writing_to(stdout):
        done = subprocess.run([TRAINCAST, *line.split()], stdout=stdout, stderr=subprocess.PIPE, check=False)
        return done.returncode, done.stderr.decode()

    reader, writer = os.pipe()
    os.close(reader)
    assert writing_to(writer) == (1, "")
    os.close(writer)
    with Path("/dev/full").open("w") as full:
        assert writing_to(full) == (1, "traincast: cannot write the result: No space left on device\n")


def test_closed_streams_never_become_the_store(folder):
    script = '"$0" db export >&- 2>&-; "$0" estimate gpt2 --device T4 --html page.html >&- 2>&-'
    assert subprocess.run(["sh", "-c", script, TRAINCAST], cwd=folder, check=False).returncode == 1
    assert len(run("db", "export").stdout.splitlines()) == 12
    assert (folder / "page.html").read_text().rstrip().endswith("</html>")


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("estimate gpt2 --precision fp17", 1),
        ("estimate gpt2 --input 1,024", 1),
        ("estimate gpt2 --precison fp16", 2),
        ("estimate gpt2 --precision", 2),
        ("estimat gpt2", 2),
        ("db imprt", 2),
        ("--completion fish", 2),
    ],
)
def test_a_bad_value_is_bad_input_and_a_bad_name_a_wrong_command_line(line, status):
    assert refusal(*line.split(), status=status).startswith("traincast: ")
