"""A saved pilot corrects forecasts of the same model."""

import pytest
from cli.pilot_logs import keras, pilot, save
from support import answer, refusal

JOB = ["--batch-size", 64, "--precision", "amp-fp16"]
LOG = keras([500, 400, 400])  # 0.4 s a step, several times the forecast


def step_s(model, device, *arguments):
    return answer("estimate", model, "--device", device, *JOB, *arguments)["step_s"]


def test_it_carries_to_other_devices_and_counts_but_not_models(tmp_path):
    cases = [("resnet50", "H100"), ("resnet50", "A100", "--devices", 4), ("vgg16", "A100")]
    before = [step_s(*case) for case in cases]
    saved = pilot(tmp_path, LOG, "--model", "resnet50", "--device", "A100", *JOB)["saved"]
    assert saved["ratio"] > 2
    own = answer("estimate", "resnet50", "--device", "A100", *JOB)
    assert own["step_s"] == pytest.approx(0.4, rel=1e-4)
    assert any("Your pilot" in sentence for sentence in own["assumptions"])
    after = [step_s(*case) for case in cases]
    assert 1.5 * before[0] < after[0] < 0.4
    assert 0.4 <= after[1] < 0.4 + before[1]
    assert after[2] == before[2]


def test_the_newest_pilot_replaces_an_older_one(tmp_path):
    for log in (LOG, keras([200] * 3)):
        pilot(tmp_path, log, "--model", "resnet50", "--device", "A100", *JOB)
    assert step_s("resnet50", "A100") == pytest.approx(0.2, rel=1e-4)


def test_a_forgotten_pilot_corrects_nothing(tmp_path):
    before = step_s("resnet50", "A100")
    pilot(tmp_path, LOG, "--model", "resnet50", "--device", "A100", *JOB)
    answer("pilot", "--forget", "--model", "resnet50")
    assert step_s("resnet50", "A100") == before


def test_plan_agrees_with_the_corrected_estimate(tmp_path):
    arguments = [
        "resnet50",
        *JOB,
        "--device",
        "A100",
        "--devices",
        1,
        "--steps",
        10_000,
        "--minimize",
        "time",
    ]
    pilot(tmp_path, LOG, "--model", "resnet50", "--device", "A100", *JOB)
    assert answer("plan", *arguments)["plans"][0]["total_s"] == pytest.approx(4000, rel=0.05)


def test_the_files_name_the_device(tmp_path):
    smi = "name, memory.used [MiB]\nTesla T4, 900 MiB\n"
    assert "T4" in pilot(tmp_path, [LOG, smi], "--model", "resnet50", *JOB)["saved"]["device"]


def test_nothing_is_guessed_or_saved_without_the_job(tmp_path, traincast_home):
    pilot(tmp_path, LOG)
    assert "give --device" in refusal("pilot", *save(tmp_path, LOG), "--model", "resnet50")
    assert "give --batch-size" in refusal(
        "pilot", *save(tmp_path, LOG), "--model", "resnet50", "--device", "T4"
    )
    assert not traincast_home.exists()
