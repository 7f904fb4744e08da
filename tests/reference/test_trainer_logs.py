"""Logs in the layouts of common trainers, against the readings that were worked out for them."""

import json

import pytest
from support import REFERENCE, answer

FOLDER = REFERENCE / "trainer-logs"
CASES = json.loads((FOLDER / "expected.json").read_text())
REPORTS = json.loads((REFERENCE / "reports" / "expected.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_log(name):
    expected = dict(CASES[name])
    files = [FOLDER / file for file in (name, expected.pop("with_file", None)) if file]
    length = ["--steps", 5000] if "expected_s_for_5000_steps" in expected else []
    length = ["--epochs", 100] if any("100_epochs" in key for key in expected) else length
    result = answer("pilot", *files, *length)
    observed, request = result["observed"], result["request"]
    for key, value in expected.items():
        if key.startswith("expected_s"):
            assert request["expected_s"] == pytest.approx(value), key
        elif key.startswith("least_time_s"):
            assert value <= request["time_s"] < 1.2 * value
        elif key == "epoch_s":
            assert (observed[key][-1] if observed[key] else request[key]) == value
        elif key == "peak_gpu_gib":
            assert observed["peak_gpu_bytes"] == value * 2**30
        elif key in ("setup_s", "epoch_with_validation_s"):  # the files show only their sum
            assert request["setup_s"] + 4 * request["epoch_s"] == observed["elapsed_s"]
        else:
            assert observed[key] == pytest.approx(value), key


def observe(number):
    return answer("pilot", REFERENCE / "reports" / REPORTS[number]["input"])["observed"]


def test_reported_misreadings():
    assert observe("23")["step_s"] == pytest.approx(REPORTS["23"]["step_s"], rel=0.01)
    assert all(observe("25")[key] == REPORTS["25"][key] for key in ("state", "elapsed_s"))
    least, most = REPORTS["28"]["epoch_s_between"]
    assert all(least <= seconds <= most for seconds in observe("28")["epoch_s"])
