"""Counts that transformers, peft and PyTorch's FLOP counter gave for published configs."""

import csv
import json

import pytest
from support import REFERENCE, answer, answers

CONFIGS = REFERENCE / "hf-configs"
ROWS = list(csv.DictReader((CONFIGS / "expected.csv").read_text().splitlines()))
CURRENT = list(csv.DictReader((CONFIGS / "current/expected.csv").read_text().splitlines()))
REPORTS = json.loads((REFERENCE / "reports/expected.json").read_text())


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["file"])
def test_config_and_builtin_name(row):
    models = [str(CONFIGS / row["file"]), row["file"].removesuffix(".json")]
    from_file, built_in = answers(
        "describe", [{"model": model} for model in models], "--seq-len", 128, "--lora-rank", 8
    )
    expected = {
        "params": row["params"],
        "active_params": row["active_params"],
        "forward_flops": row["forward_flops"],
        "trainable_params": row["lora_r8_all_linear_params"],
    }
    for key, value in expected.items():
        assert not value or from_file[key] == built_in[key] == int(value), key
    assert sum(layer["params"] for layer in built_in["layers"]) == int(row["params"])
    if row["tied_head"]:
        assert any(layer["detail"] == "tied" for layer in built_in["layers"]) == (row["tied_head"] == "1")


def test_current_models_from_their_files_and_by_both_names():
    hub = {row["name"]: row["hub_name"] for row in csv.DictReader((CONFIGS / "current/sources.csv").open())}
    names = [row["name"] for row in CURRENT]
    for models in (
        [str(CONFIGS / f"current/{name}.json") for name in names],
        names,
        [hub[name] for name in names],
    ):
        described = answers("describe", [{"model": model} for model in models], env={"HF_HUB_OFFLINE": "1"})
        assert [each["params"] for each in described] == [int(row["params"]) for row in CURRENT]


def test_builtin_names_forecast_as_their_files():
    paths = sorted(CONFIGS.rglob("*.json"))
    jobs = [{"model": str(path)} for path in paths] + [{"model": path.stem} for path in paths]
    forecasts = answers("estimate", jobs, "--device", "H100", "--batch-size", 1)
    figures = [(forecast["step_s"], forecast["memory_bytes"]) for forecast in forecasts]
    assert figures[: len(paths)] == figures[len(paths) :]


def describe_report(number, *flags):
    return answer("describe", REFERENCE / "reports" / REPORTS[number]["input"], *flags)


@pytest.mark.parametrize("number", ["01", "02", "03", "04", "05", "06", "07"])
def test_reported_parameters(number):
    described = describe_report(number)
    for key in REPORTS[number].keys() - {"input", "implied"}:
        assert described[key] == REPORTS[number][key]


def test_reported_flops_and_adapters():
    for length, flops in REPORTS["08"]["forward_flops_by_seq_len"].items():
        assert describe_report("08", "--seq-len", length)["forward_flops"] == flops
    assert describe_report("09", "--lora-rank", 8)["trainable_params"] == REPORTS["09"]["trainable_params"]


def test_tensor2tensor_file():
    width, inner, layers, vocabulary = 16, 8, 2, 8192
    attention, feed_forward, norm = 4 * width * width, 2 * width * inner + inner + width, 2 * width
    encoder = layers * (attention + feed_forward + 2 * norm) + norm
    decoder = layers * (2 * attention + feed_forward + 3 * norm) + norm
    described = answer("describe", REFERENCE / "tensor2tensor/hparams.json", "--vocab-size", vocabulary)
    assert described["params"] == (vocabulary + 32) * width + encoder + decoder
