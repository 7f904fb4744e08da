"""The request, the chain and htr2hpc's rule, against arithmetic done here."""

import random
import re
import subprocess

import pytest
from cli.pilot_logs import GIB, MIB, bar, jobstats, keras, ketos, pilot, sacct, save, stand_in
from support import answer, refusal, run

STEADY = [keras([160, 100, 100, 100]), sacct(500)]  # 40 s of set-up, and 60 s of warming up


def test_set_up_and_the_first_epoch_are_paid_once(tmp_path):
    result = pilot(tmp_path, STEADY, "--epochs", 100)
    request = result["request"]
    assert (request["setup_s"], request["warm_up_s"], request["epoch_s"]) == (40, 60, 100)
    assert request["expected_s"] == 10_100
    # 1.25 x 100 s, and 100 epochs of 100 s with 8% and the log's half second: 10,975 s.
    assert (request["jobs"], request["time_s"], request["epochs"]) == (1, 183 * 60, 100)
    # 1.15 x 3 GiB is 3,533 MiB.
    assert request["sbatch"] == [
        "#SBATCH --time=03:03:00",
        "#SBATCH --cpus-per-task=4",
        "#SBATCH --mem=3584M",
    ]
    assert result["observed"]["settled"] is True


def test_the_length_in_any_form(tmp_path):
    assert pilot(tmp_path, STEADY)["request"]["epochs"] == 50
    assert pilot(tmp_path, STEADY, "--resume")["request"]["epochs"] == 46
    assert pilot(tmp_path, STEADY, "--steps", "7K")["request"]["epochs"] == 7
    assert "nothing is left" in pilot(tmp_path, STEADY, "--epochs", 4, "--resume")["reason"]
    assert "give --epochs N" in pilot(tmp_path, ketos([9, 9]))["reason"]


def test_memory_for_each_core(tmp_path):
    assert "#SBATCH --mem-per-cpu=896M" in pilot(tmp_path, STEADY, "--mem-per-cpu")["request"]["sbatch"]


def test_a_wider_spread_earns_a_wider_margin(tmp_path):
    calm, rough = (pilot(tmp_path, keras(times))["request"] for times in ([100] * 5, [100, 70, 130, 130, 70]))
    assert calm["expected_s"] == rough["expected_s"]
    assert rough["time_s"] > 1.2 * calm["time_s"]


def test_a_run_that_still_slows_is_sized_by_its_later_rate(tmp_path):
    result = pilot(tmp_path, keras([100, 100, 110, 120, 130]))
    assert result["observed"]["settled"] is False
    assert result["request"]["time_s"] > 50 * 125


def test_an_unfinished_first_epoch_still_gives_a_rate(tmp_path):
    log = bar(0, 1000, 0, "Epoch 1") + bar(100, 1000, 250, "Epoch 1")
    request = pilot(tmp_path, [log, sacct(300, "TIMEOUT")], "--epochs", 2)["request"]
    assert (request["epoch_s"], request["setup_s"]) == (2500, 50)


def test_a_log_without_times_uses_the_schedulers(tmp_path):
    log = "".join(f"stage {i}/∞  [####]  9/9  Accuracy report ({i}) 0.5000 10 5\n" for i in (1, 2))
    assert "scheduler's report" in pilot(tmp_path, log, "--epochs", 10)["reason"]
    assert pilot(tmp_path, [log, sacct(600)], "--epochs", 10)["request"]["expected_s"] == 3000


def test_a_killed_job_gives_only_lower_bounds(tmp_path):
    assert "only a lower bound" in pilot(tmp_path, sacct(3600, "TIMEOUT"))["reason"]
    request = pilot(tmp_path, [keras([5]), sacct(60, "OUT_OF_MEMORY", rss="15G")])["request"]
    assert (request["memory_bytes"], request["memory_is_lower_bound"]) == (32 * GIB, True)


def test_a_job_too_short_to_sample_keeps_its_memory(tmp_path):
    assert pilot(tmp_path, sacct(4, rss="1M"))["request"]["memory_bytes"] == 16 * GIB


@pytest.mark.parametrize(("used", "busy", "asked"), [(10_000, 90, 11_008 * MIB), (39_900, 2, None)])
def test_gpu_memory_unless_a_framework_took_it_all(tmp_path, used, busy, asked):
    smi = f"memory.total [MiB], memory.used [MiB], utilization.gpu [%]\n40960 MiB, {used} MiB, {busy} %\n"
    result = pilot(tmp_path, [*STEADY, smi])
    assert (result["request"]["gpu_memory_bytes"], result["observed"]["idle_gpu"]) == (asked, busy == 2)


def test_every_chain_covers_the_run_within_the_limit(tmp_path):
    chance = random.Random(3)
    for _ in range(25):
        each, epochs, limit = chance.randint(20, 900), chance.randint(1, 900), chance.randint(1800, 90_000)
        files = [keras([each] * 3), sacct(3 * each + 100)]
        request = pilot(tmp_path, files, "--epochs", epochs, "--max-time", limit)["request"]
        assert 100 + each * request["epochs_per_job"] < request["time_s"] <= limit
        assert (request["jobs"] - 1) * request["epochs_per_job"] < epochs
        assert request["jobs"] * request["epochs_per_job"] >= epochs


def test_an_epoch_over_the_limit_is_refused(tmp_path):
    assert "over --max-time" in pilot(tmp_path, STEADY, "--max-time", "3m")["reason"]


def test_the_chains_script_links_its_jobs(tmp_path):
    pilot(tmp_path, STEADY, "--resume", "--max-time", "35m", "--script", tmp_path / "chain.sh")
    path = stand_in(tmp_path, "sbatch", 'echo "$TRAINCAST_UNTIL $*" >>calls; echo "$(wc -l <calls);cluster"')
    subprocess.run(["sh", "chain.sh", "my job.sh"], cwd=tmp_path, env=path, check=True, capture_output=True)
    flags = "--parsable --time=00:32:00 --cpus-per-task=4 --mem=3584M"
    assert (tmp_path / "calls").read_text().splitlines() == [
        f"20 {flags} my job.sh",
        f"36 {flags} --dependency=afterany:1 my job.sh",
        f"50 {flags} --dependency=afterany:2 my job.sh",
    ]


def test_job_id_asks_sacct(tmp_path):
    path = stand_in(tmp_path, "sacct", f"test $2 = 77 && printf '{sacct(500)}' || echo 'JobID|State'")
    assert answer("pilot", "--job-id", 77, env=path)["observed"]["elapsed_s"] == 500
    assert "knows no job 78" in refusal("pilot", "--job-id", 78, env=path)
    assert "Slurm's number" in refusal("pilot", "--job-id=-a", env=path)


@pytest.mark.parametrize(
    ("times", "minutes", "epochs", "asked"),
    [
        ([60] * 3, 5, 47, 54),
        ([60] * 42, 50, 5, 25),
        ([60] * 39, 40, 11, 14),
        ([60] * 40, 41, 5, 18),
        ([59, 60] * 5, 11, 40, 45),  # 60 + 1.1 x 40 x 60 s is exactly 45 minutes
        ([], 20, 50, 841.5),
        ([], 14, None, None),
    ],
)
def test_htr2hpc_time(tmp_path, times, minutes, epochs, asked):
    request = pilot(tmp_path, [ketos(times), jobstats(60 * minutes)], "--rule", "htr2hpc")["request"]
    assert (request and (request["epochs"], request["time_s"] / 60)) == (epochs and (epochs, asked))


@pytest.mark.parametrize(
    ("used", "asked"), [("1000MB", 2), ("1500MB", 2), ("1800MB", 3), ("2.5GB", 3), ("3.8GB", 5)]
)
def test_htr2hpc_memory(tmp_path, used, asked):
    request = pilot(tmp_path, [ketos([60]), jobstats(300, used)], "--rule", "htr2hpc")["request"]
    assert f"#SBATCH --mem-per-cpu={asked}G" in request["sbatch"]


@pytest.mark.parametrize(
    ("task", "size", "minutes", "gigabytes"),
    [
        ("segment", 9_999_999, 5, 1),
        ("segment", "10M", 5, 2),
        ("segment", "20M", 15, 3),
        ("segment", "40M", 15, 4),
        ("segment", "120M", 15, 5),
        ("segment", "299M", 15, 6),
        ("segment", "300M", 15, 7),
        ("recognize", "49M", 5, 1),
        ("recognize", "50M", 15, 2),
    ],
)
def test_htr2hpc_pilot(task, size, minutes, gigabytes):
    request = answer("pilot", "--rule", "htr2hpc", "--data-bytes", size, "--task", task)["request"]
    assert (request["time_s"], request["memory_per_cpu_bytes"]) == (60 * minutes, gigabytes * 10**9)


@pytest.mark.parametrize(
    "arguments",
    [[], ["--"], ["x", "--task", "segment"], ["x", "--epochs", 1, "--steps", 1], ["x", "--device", "T4"]],
)
def test_wrong_command_lines(arguments):
    assert "pilot --help" in refusal("pilot", *arguments, status=2)


def test_text_and_page(tmp_path):
    text = run("pilot", *save(tmp_path, STEADY), "--html", tmp_path / "pilot.html").stdout
    assert text.startswith("#SBATCH --time=")
    assert "val_accuracy 0.5004 at epoch 4" in text
    page = (tmp_path / "pilot.html").read_text()
    assert "Time of each epoch" in page
    assert re.findall(r'text-anchor="middle">([\d.]+)<', page) == ["1", "2", "3", "4"]


def said(result):
    return " ".join(result["request"]["reasoning"] + result["assumptions"])


def passes(label, other, animated=False):
    """Three epochs of 60 s, each followed by another bar of 30 s."""

    def filled(total, seconds, name):
        return (bar(0, total, 0, name) if animated else "") + bar(total, total, seconds, name) + "\n"

    return "".join(filled(600, 60, label.format(i)) + filled(300, 30, other) for i in (1, 2, 3))


@pytest.mark.parametrize("animated", [False, True])
@pytest.mark.parametrize(("label", "other"), [("Epoch {}/50", "Validation"), ("Train", "Test"), ("", "")])
def test_bars_between_epochs_count_in_each(tmp_path, label, other, animated):
    result = pilot(tmp_path, [passes(label, other, animated), sacct(280)], "--epochs", 50)
    request = result["request"]
    assert result["observed"]["epoch_s"] == [60, 60, 60]
    assert (request["epoch_s"], request["setup_s"], request["expected_s"]) == (90, 10, 10 + 50 * 90)


def test_a_pilot_that_ends_before_its_last_validation(tmp_path):
    log = passes("Epoch {}/50", "Validation").rpartition("\r")[0]
    request = pilot(tmp_path, [log, sacct(250, "TIMEOUT")])["request"]
    assert (request["epoch_s"], request["setup_s"]) == (90, 10)


def test_validation_within_the_bar_and_a_last_test_are_not_added(tmp_path):
    log = "".join(
        bar(0, 900, 0, f"Epoch {i}/9")
        + bar(900, 900, 60, f"Epoch {i}/9")
        + bar(0, 300, 0, "Validation")
        + bar(300, 300, 30, "Validation")
        + bar(900, 900, 90, f"Epoch {i}/9")
        for i in (1, 2, 3)
    )
    assert pilot(tmp_path, log + bar(50, 50, 50, "Testing"))["request"]["epoch_s"] == 90


@pytest.mark.parametrize("hidden_s", [0, 3, 10, 33, 200])
def test_time_that_the_log_leaves_out_is_never_asked_for_only_once(tmp_path, hidden_s):
    request = pilot(tmp_path, [keras([60] * 3), sacct(5 + 3 * (60 + hidden_s))])["request"]
    needed_s = 5 + 50 * (60 + hidden_s)
    assert needed_s < request["time_s"] < 1.15 * needed_s


def test_a_tiny_pilot_may_be_mostly_set_up(tmp_path):
    assert pilot(tmp_path, [keras([2] * 3), sacct(26)])["request"]["setup_s"] == 20


def test_the_epoch_that_a_time_limit_cut_off_is_not_spread_over_the_others(tmp_path):
    assert pilot(tmp_path, [keras([60] * 3), sacct(240, "TIMEOUT")])["request"]["epoch_s"] == 60


def test_equal_unlabelled_bars_are_epochs(tmp_path):
    result = pilot(tmp_path, (bar(600, 600, 60) + "\n") * 3, "--epochs", 50)
    assert (result["observed"]["epochs_seen"], result["request"]["expected_s"]) == (3, 3000)
    assert "taken as one epoch" in said(result)
    assert "first steps were timed" in said(pilot(tmp_path, bar(600, 600, 60), "--steps", 900))


@pytest.mark.parametrize(("epochs", "margin"), [(1, 0.2), (3, 0.15)])
def test_a_log_without_times_has_no_spread_and_no_set_up(tmp_path, epochs, margin):
    log = "".join(
        f"stage {i + 1}/∞  [####]  9/9  Accuracy report ({i + 1}) 0.5000 10 5\n" for i in range(epochs)
    )
    result = pilot(tmp_path, [log, sacct(600)], "--epochs", 10)
    assert (result["request"]["margin"], result["request"]["setup_s"]) == (margin, None)
    assert "Set-up is unknown" in said(result)


def test_htr2hpc_says_what_is_unusual(tmp_path):
    result = pilot(tmp_path, [ketos([60] * 3), jobstats(120)], "--rule", "htr2hpc", "--epochs", 100)
    assert result["request"]["time_s"] == 106 * 60  # -60 + 1.1 x 97 x 60 s is 105.7 minutes
    assert "--epochs 100 replaces the rule's goal of 50" in said(result)
    assert "set-up is negative" in said(result)
    assert "--epochs 100 is not used" in said(
        pilot(tmp_path, jobstats(1200), "--rule", "htr2hpc", "--epochs", 100)
    )


@pytest.mark.parametrize(
    ("log", "diverged"),
    [
        (keras([60] * 3).replace("0.5000", "nan"), True),
        (bar(600, 600, 60, "Epoch 1/5", "train_loss=inf"), True),
        (bar(600, 600, 60) + "\n{'loss': 'nan', 'epoch': '1'}\n", True),
        (keras([60] * 3).replace("0.5000", "nan", 1), False),
        (keras([60] * 3).replace("val_accuracy", "val_loss: nan - val_accuracy"), False),
    ],
)
def test_a_diverged_run_is_a_finding(tmp_path, log, diverged):
    assert pilot(tmp_path, log)["observed"].get("diverged", False) is diverged
    assert ("The run diverged" in run("pilot", *save(tmp_path, log)).stdout) is diverged


@pytest.mark.parametrize(
    ("every", "took", "last"), [(100, 100, 100), (100, 100, 120), (100, 100, 300), (2, 2, 61)]
)
def test_a_trainers_evaluations_count_once_wherever_the_pilot_ends(tmp_path, every, took, last):
    log, seconds = bar(0, 3000, 0), 0
    for step in range(1, last + 1):
        seconds += 2
        log += bar(step, 3000, seconds)
        if step % every == 0:
            log += f"\n{{'eval_loss': 1.1, 'eval_runtime': {took}, 'epoch': {step / 1000}}}\n"
            seconds += took
    request = pilot(tmp_path, log)["request"]
    needed_s = 3000 * 2 + 3000 / every * took
    assert request["expected_s"] == pytest.approx(needed_s, rel=0.02)
    assert needed_s < request["time_s"] < 1.2 * needed_s


def test_a_limit_that_looks_like_slurms_minutes_is_questioned(tmp_path):
    (tmp_path / "train.log").write_text(keras([100] * 4))
    assert "write 1440m" in run("pilot", tmp_path / "train.log", "--epochs=900", "--max-time=1440").stderr
    assert run("pilot", tmp_path / "train.log", "--epochs=900", "--max-time=1440m").stderr == ""
