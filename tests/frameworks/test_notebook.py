"""The Python functions as an editor and a notebook see them."""

import doctest
import inspect
import os
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
from package import traincast
from support import ROOT


def test_the_keywords_follow_the_table_of_options():
    written = subprocess.check_output(
        [sys.executable, ROOT / "scripts/update-keywords", "--print"], text=True
    )
    assert (ROOT / "python/traincast/_keywords.py").read_text() == written, "run scripts/update-keywords"
    assert {"batch_size", "gpus", "tp"} <= inspect.signature(traincast.estimate).parameters.keys()


def test_mypy_rejects_a_mistyped_keyword(tmp_path):
    (tmp_path / "user.py").write_text(
        "import traincast\n"
        "traincast.plan('gpt2', batch_size=3, deadline='1d', precision='bf16-mixed', lora=True).plans\n"
        "traincast.estimate('gpt2', batchsize=3)\n"
        "traincast.estimate('gpt2', batch_size=[3])\n"
    )
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nfollow_imports = skip\nignore_missing_imports = True\n"
        "[mypy-traincast,traincast._commands,traincast._keywords,traincast._results]\n"
        "follow_imports = silent\n"
    )
    env = {**os.environ, "MYPYPATH": str(ROOT / "python")}
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "user.py"],
        cwd=tmp_path,
        env=env,
        text=True,
        capture_output=True,
        check=False,
    )
    assert [line.split(":")[1] for line in done.stdout.splitlines() if ": error:" in line] == ["3", "4"]


def test_the_examples_in_docstrings_hold():
    failed, tried = doctest.testmod(inspect.getmodule(traincast.estimate))
    assert (failed, tried) == (0, 3)


def test_a_comparison_draws_itself_and_leads_its_table_with_the_answer():
    result = traincast.estimate("resnet18", device=["L4", "H100"], steps=100)
    drawn = result._repr_html_()
    assert "<svg" in drawn
    assert not any(part in drawn for part in ("<script", ":root", "\nbody {", "<html"))
    assert list(result.to_pandas().columns[:4]) == ["device", "fits", "total_s", "cost_usd"]


def test_a_pilot_reads_a_log(tmp_path):
    log = tmp_path / "train.log"
    log.write_text(
        "".join(f"Epoch {i}/4\n10/10 - 60s - loss: 0.5 - 60s/epoch - 6s/step\n" for i in range(1, 5))
    )
    result = traincast.pilot(log, epochs=60)
    assert 3600 <= result.request.time_s < 2 * 3600
    assert result.to_pandas().columns[0] == "request.time_s"


def test_a_path_is_never_a_built_in_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(traincast.InputError):
        traincast.describe(Path("./gpt2"))
    Path("gpt2").mkdir()
    Path("gpt2/config.json").write_text('{"model_type": "gpt2", "n_layer": 1}')
    assert traincast.describe(Path("./gpt2")).params < traincast.describe("gpt2-medium").params / 7


@pytest.mark.parametrize("unit", ["ns", "ms", "m"])
def test_numpys_durations_keep_their_unit(unit):
    five_minutes = numpy.timedelta64(5, "m").astype(f"timedelta64[{unit}]")
    assert traincast.estimate("resnet18", device="L4", overhead_s=five_minutes).job.overhead_s == 300
