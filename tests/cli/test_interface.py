"""Names that have been released stay. `python tests/cli/test_interface.py` adds today's to interface.txt."""

import re
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from support import BUILD, answer, run

RELEASED = Path(__file__).with_name("interface.txt")
ANSWERS = {
    "describe": ["gpt2"],
    "estimate": ["gpt2", "--device=H100", "--steps=10"],
    "plan": ["gpt2", "--device=H100", "--steps=10", "--global-batch=8", "--max-devices=1"],
    "simulate": ["gpt2", "--device=H100", "--steps=10", "--runs=2"],
}


def keys_of(value, prefix):
    if isinstance(value, list) and value:
        yield from keys_of(value[0], prefix)
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield f"{prefix}.{key}"
            if key != "job":
                yield from keys_of(inner, f"{prefix}.{key}")


def names():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", BUILD / "libtraincast.so"], text=True)
    found = {f"function {name}" for name in re.findall(r" T (tc_\w+)", symbols)}
    commands = run("--help").stdout.split("Commands\n")[1].split("\n\n")[0]
    for command in re.findall(r"^  (\w+(?: \w+)?)  ", commands, re.MULTILINE):
        flags = re.findall(r"^  (--[\w-]+)", run(*command.split(), "--help").stdout, re.MULTILINE)
        found |= {f"flag {command} {flag}" for flag in flags}
    for command, arguments in ANSWERS.items():
        found |= set(keys_of(answer(command, *arguments), f"key {command}"))
    return found


def test_no_released_name_is_gone():
    assert set(RELEASED.read_text().splitlines()) - names() == set()


if __name__ == "__main__":
    RELEASED.write_text(
        "".join(f"{name}\n" for name in sorted({*RELEASED.read_text().splitlines(), *names()}))
    )
