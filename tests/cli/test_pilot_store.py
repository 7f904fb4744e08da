"""A saved pilot corrects forecasts of the same model."""

import json

import pytest
from cli.pilot_logs import keras, pilot, save
from support import answer, refusal, run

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


def keep(folder, ms, *job):
    return pilot(folder, keras([ms] * 3), "--model", "resnet50", "--device", "A100", *JOB, *job)["saved"]


def test_like_pilots_give_their_median_and_an_outlier_is_named(tmp_path):
    saved = [keep(tmp_path, ms) for ms in (390, 410, 400, 395, 4000)]
    assert [one["outlier"] for one in saved] == [False] * 4 + [True]
    own = answer("estimate", "resnet50", "--device", "A100", *JOB)
    assert own["step_s"] == pytest.approx(0.4, rel=1e-3)
    assert own["step_s_high"] < 0.45
    assert [saved[-1]["id"][:12] in note for note in own["assumptions"] if "outlier" in note] == [True]


def test_two_pilots_that_disagree_widen_the_interval(tmp_path):
    keep(tmp_path, 200)
    keep(tmp_path, 400)
    own = answer("estimate", "resnet50", "--device", "A100", *JOB)
    assert own["step_s_low"] < 0.2 < own["step_s"] < 0.4 < own["step_s_high"]


@pytest.mark.parametrize(
    ("change", "same"),
    [(["--steps", 900], True), (["--weight-bits", 8], False), (["--optimizer", "sgd"], False)],
)
def test_only_the_same_job_gets_a_pilots_narrow_interval(tmp_path, change, same):
    job = ["--device", "A100", "--lora-rank", 8, "--batch-size", 2, "--seq-len", 512]
    pilot(tmp_path, LOG, "--model", "llama-3.2-1b", *job)
    own, other = (answer("estimate", "llama-3.2-1b", *job, *more) for more in ([], change))
    widths = [one["step_s_high"] / one["step_s_low"] for one in (own, other)]
    assert (widths[1] == pytest.approx(widths[0])) is same


def test_the_request_survives_a_store_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    arguments = ["--model", "resnet50", "--device", "A100", *JOB]
    done = run("pilot", *save(tmp_path, LOG), *arguments, env={"TRAINCAST_HOME": tmp_path / "file" / "home"})
    assert done.stdout.startswith("#SBATCH --time=")
    assert "the pilot is not saved" in done.stderr


@pytest.mark.parametrize("order", [1, -1])
def test_the_more_specific_name_of_the_card_wins(tmp_path, order):
    files = [
        "JobID|Elapsed|AllocTRES\n5|30:00|gres/gpu:h100=1,gres/gpu=1\n",
        "name, memory.used [MiB]\nNVIDIA H100 PCIe, 9000 MiB\n",
    ]
    result = pilot(tmp_path, [LOG, *files[::order]], "--model", "resnet50", *JOB)
    assert "PCIE" in result["saved"]["device"].upper()
    assert "#SBATCH --gres=gpu:h100:1" in result["request"]["sbatch"]


def test_a_pilot_on_several_kinds_of_gpu_is_not_saved(tmp_path):
    smi = "index, name, memory.used [MiB]\n0, Tesla T4, 900 MiB\n1, NVIDIA L4, 990 MiB\n"
    assert "several types" in refusal("pilot", *save(tmp_path, [LOG, smi]), "--model", "resnet50", *JOB)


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


def test_a_step_beyond_the_devices_peak_is_refused(tmp_path, traincast_home):
    # 64 images of 24.5 GFLOP at the data sheet's 312 TFLOP/s take 5 ms.
    arguments = ["--model", "resnet50", "--device", "A100", *JOB]
    assert "beyond the peak of A100" in refusal("pilot", *save(tmp_path, keras([4] * 3)), *arguments)
    assert not traincast_home.exists()
    assert keep(tmp_path, 6)["step_s"] == 0.006


def test_an_imported_pilot_beyond_the_peak_is_not_used(tmp_path):
    before = step_s("resnet50", "A100")
    keep(tmp_path, 400)
    record = json.loads(run("db", "export").stdout)
    record["measured"]["step_s"] = 0.001
    elsewhere = {"TRAINCAST_HOME": tmp_path / "other"}
    run("db", "import", "-", stdin=json.dumps(record), env=elsewhere)
    own = answer("estimate", "resnet50", "--device", "A100", *JOB, env=elsewhere)
    assert own["step_s"] == before
    assert any("is not used" in note for note in own["assumptions"])


def test_a_pilots_folders_stay_out_of_an_export(tmp_path):
    (tmp_path / "my secret").mkdir()
    config = {"model_type": "gpt2", "n_layer": 1}
    (tmp_path / "my secret" / "tiny.json").write_text(json.dumps(config))
    pilot(tmp_path, LOG, "--model", "my secret/tiny.json", "--device", "T4", *JOB, cwd=tmp_path)
    assert json.loads(run("db", "export").stdout)["job"]["model"] == "tiny.json"
