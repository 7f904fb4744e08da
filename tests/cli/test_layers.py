"""The check of the folders' dependencies can fail."""

import shutil
import subprocess
import sys

import pytest
from support import ROOT


@pytest.mark.parametrize(
    ("path", "header", "message"),
    [
        ("learn/new.c", "base/text.h", ""),
        ("base/new.c", "model/graph.h", "src/base/new.c:1: base may not use model"),
        ("hardware/new.c", "../model/graph.h", "src/hardware/new.c:1: hardware may not use model"),
        ("cli/new.c", "base/text.h", "src/cli/new.c:1: cli may not use base"),
        ("extra/new.c", "stdio.h", "src/extra: has no row"),
    ],
)
def test_an_include_is_judged_by_the_table(tmp_path, path, header, message):
    for name in ("docs/architecture.md", "src/base/text.h", "src/model/graph.h", f"src/{path}"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    shutil.copy(ROOT / "docs/architecture.md", tmp_path / "docs")
    (tmp_path / "src" / path).write_text(f'#include "{header}"\n')
    command = [sys.executable, ROOT / "scripts/check_layers.py", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.partition("\n")[0]) == (bool(message), message)
