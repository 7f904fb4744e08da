"""Saved traces and the built-in ones. Nothing here needs PyTorch."""

import copy
import json
import random

import pytest
from support import answer, answers, refusal, run

# Counted by PyTorch 2.13 in torchvision 0.28's own models: scripts/check-torchvision prints such rows.
RESIZED = [
    ("alexnet", [3, 117, 286], 409, 58679513, 885554176),
    ("convnext_tiny", [3, 74, 54], 378, 28110810, 547157376),
    ("densenet121", [3, 91, 49], 446, 7411006, 486178048),
    ("efficientnet_b0", [3, 72, 520], 266, 4348294, 675204960),
    ("googlenet", [3, 39, 299], 103, 10246613, 643780608),
    ("inception_v3", [3, 355, 496], 192, 24884320, 22894104384),
    ("maxvit_t", [3, 448, 448], 309, 30565832, 44448306176),
    ("mnasnet0_5", [3, 60, 65], 185, 1174497, 21594128),
    ("mobilenet_v3_small", [3, 33, 346], 278, 1802806, 40260960),
    ("regnet_y_400mf", [3, 49, 410], 344, 4054848, 400838016),
    ("resnet50", [3, 61, 406], 460, 24450572, 4295722880),
    ("shufflenet_v2_x0_5", [3, 59, 518], 480, 833792, 53479200),
    ("squeezenet1_0", [3, 38, 410], 380, 930364, 423077888),
    ("squeezenet1_1", [3, 42, 323], 82, 764562, 137858560),
    ("swin_t", [3, 79, 151], 288, 27740826, 3096024576),
    ("swin_v2_t", [3, 91, 416], 241, 27767899, 8949591552),
    ("vgg11_bn", [3, 58, 535], 97, 129169249, 8987883776),
    ("vit_b_16", [3, 320, 320], 149, 86069909, 74517450240),
]


def test_built_in_models_take_other_sizes():
    jobs = [{"model": name, "input": shape, "classes": classes} for name, shape, classes, *_ in RESIZED]
    counts = [(result["params"], result["forward_flops"]) for result in answers("describe", jobs)]
    assert counts == [row[3:] for row in RESIZED]


def test_other_channels_change_the_first_convolution():
    colour, grey = (answer("describe", "resnet18", "--input", f"{n},224,224") for n in (3, 1))
    assert colour["params"] - grey["params"] == 64 * 2 * 7 * 7
    assert colour["forward_flops"] - grey["forward_flops"] == 2 * 64 * 2 * 7 * 7 * 112 * 112
    assert any("first convolution" in sentence for sentence in grey["assumptions"])


@pytest.mark.parametrize(
    ("model", "flag", "value", "message"),
    [
        ("vit_b_16", "--input", "3,230,230", "multiples of 16, such as 224 or 240"),
        ("vit_b_16", "--input", "3,224,256", "square"),
        ("alexnet", "--input", "3,32,32", "at least 63"),
        ("vgg16", "--input", "224,224,3", "channels first"),
        ("resnet50", "--input", "224,224,3", "channels first"),
        ("resnet50", "--input", "224,224", "channels, height and width"),
        ("resnet50", "--input", "3,4e9,4e9", "input"),
        ("swin_t", "--seq-len", "128", "no seq_len"),
    ],
)
def test_sizes_that_a_model_cannot_take_are_refused(model, flag, value, message):
    assert message in refusal("describe", model, flag, value)


@pytest.mark.parametrize(
    "model", ["googlenet", "swin_v2_t", "vit_b_32", "llama-3.2-1b", "mixtral-8x7b", "t5-small"]
)
def test_a_saved_trace_forecasts_like_its_model(model, tmp_path):
    path = tmp_path / "saved trace.json"
    assert str(path) in " ".join(run("trace", model, "--output", path).stdout.split())
    assert json.loads(path.read_text()) == json.loads(run("trace", model).stdout)
    jobs = [{"model": name, "device": "H100", "devices": 8, "zero": 3} for name in (model, str(path))]
    for command, keys in (
        ("describe", ["params", "active_params", "layers"]),
        ("estimate", ["step_s", "memory_bytes"]),
    ):
        original, saved = answers(command, jobs)
        assert [saved[key] for key in keys] == [original[key] for key in keys]


@pytest.fixture
def trace():
    return json.loads(run("trace", "squeezenet1_1").stdout)


def test_a_saved_trace_keeps_its_sizes(trace):
    same = {"model": trace, "input": [3, 224, 224], "classes": 1000}
    results = answers("describe", [same, {**same, "input": [3, 64, 64]}, {**same, "classes": 10}], status=1)
    assert results[0]["params"] == 1_235_496
    assert "another input" in results[1]["error"] and "another classes" in results[2]["error"]


def test_a_newer_or_cut_off_trace_is_refused(trace, tmp_path):
    path = tmp_path / "net.json"
    path.write_text(json.dumps({**trace, "traincast_trace": 2}))
    assert "format 2" in refusal("describe", path)
    path.write_text(json.dumps(trace)[:2000])
    assert "net.json" in refusal("describe", path)


def test_a_damaged_trace_gets_an_answer_or_an_error(trace):
    rng, jobs = random.Random(0), []
    for _ in range(300):
        damaged = place = copy.deepcopy(trace)
        key = "blocks"
        while isinstance(place[key], list | dict) and place[key] and rng.random() < 0.9:
            place = place[key]
            key = rng.choice(list(place) if isinstance(place, dict) else range(len(place)))
        place[key] = rng.choice([None, -1, 0, 7, 2**53, 1.5, "h1", [], [1] * 9, {}, True])
        jobs.append({"model": damaged, "device": "T4"})
    results = answers("estimate", jobs, status=1)
    assert len(results) == len(jobs)
    assert all("error" in result or result["step_s"] > 0 for result in results)


def test_python_files_and_interpreters_that_are_missing(tmp_path):
    assert "no such file" in refusal("describe", tmp_path / "net.py:build")
    assert "FILE.py:build_model" in refusal("describe", "net.py")
    assert "set TRAINCAST_PYTHON" in refusal(
        "describe", "timm:resnet18", env={"TRAINCAST_PYTHON": "/nowhere"}
    )
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    assert "pip install torch" in refusal("describe", "timm:resnet18", env={"PYTHONPATH": tmp_path})
