"""Runs the commands that a page of the manual shows. `python tests/guides.py PAGE...` refreshes their output.

In a `console` block, a line that starts with `$ ` is a command, and the lines under it are an excerpt of what
it prints, in order; `...` marks a gap. A `console varies` block shows timings, so its digits may differ. A
block marked `file=NAME` is saved under that name. All run in one new folder, with a link to `examples`.
"""

import difflib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from support import BUILD, ROOT

BLOCK = re.compile(r"^```(?P<info>.*)\n(?P<body>(?:.*\n)*?)```$", re.MULTILINE)
COMMAND = re.compile(r"^\$ (?P<command>(?:.*\\\n)*.*)\n(?P<shown>(?:(?!\$ ).*\n)*)", re.MULTILINE)
QUANTITY = re.compile(r"[-+]?\d[\d.,]*( ?(us|µs|ms|s|min|h|d|[KMGT]iB|[KMBGT])\b)?")


def printed_by(command, folder):
    environment = {
        **os.environ,
        "PATH": os.pathsep.join([str(BUILD), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(ROOT / "python"),
        "TRAINCAST_HOME": str(folder / "home"),
        "TRAINCAST_PYTHON": sys.executable,
        "COLUMNS": "110",
    }
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", command.replace("build/traincast", "traincast")],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=600,
        check=False,
    )
    assert done.returncode == 0, f"{command}\nexit {done.returncode}: {done.stdout}"
    return [line.rstrip() for line in done.stdout.splitlines()]


def without_figures(line):
    return " ".join(QUANTITY.sub("#", line).split())


def corrected(shown, printed, varies):
    """The excerpt, with each line that was not printed replaced by the nearest that was."""
    key = without_figures if varies else str
    rest, lines = list(printed), []
    for line in shown.splitlines():
        keys = [key(candidate) for candidate in rest]
        if line.strip() in ("", "..."):
            lines.append(line)
        elif key(line) in keys:
            lines.append(line)
            rest = rest[keys.index(key(line)) + 1 :]
        elif rest:
            nearest = difflib.get_close_matches(line, rest, 1, 0)[0]
            lines.append(nearest)
            rest = rest[rest.index(nearest) + 1 :]
    return "".join(line + "\n" for line in lines)


def refreshed(page, folder):
    """The page's text, as its commands answer today."""
    (folder / "examples").symlink_to(ROOT / "examples")

    def run_block(block):
        words, body = block["info"].split(), block["body"]
        for word in words:
            if word.startswith("file="):
                (folder / word.removeprefix("file=")).write_text(body)
        if words[:1] == ["console"]:
            body = COMMAND.sub(
                lambda step: (
                    f"$ {step['command']}\n"
                    + corrected(step["shown"], printed_by(step["command"], folder), "varies" in words)
                ),
                body,
            )
        return f"```{block['info']}\n{body}```"

    return BLOCK.sub(run_block, page.read_text())


def pages():
    return [
        page
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
        if "```console" in page.read_text()
    ]


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or pages()):
        with tempfile.TemporaryDirectory() as scratch:
            path.write_text(refreshed(path, Path(scratch)))
