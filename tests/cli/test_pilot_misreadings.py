"""Kinds of wrong request and lost file, each with the right value worked out here."""

import subprocess

import pytest
from cli.pilot_logs import GIB, MIB, bar, keras, pilot, sacct, save, stand_in
from support import answer, refusal, run

HEADER = "JobID|State|Elapsed|AllocCPUS|NTasks|ReqMem|MaxRSS\n"
PREPARING = "4800|OUT_OF_MEMORY|05:00:00|64||500G|\n4800.batch|OUT_OF_MEMORY|05:00:00|64|1||499G\n"
TRAINING = "4821|COMPLETED|00:05:10|8||64G|\n4821.batch|COMPLETED|00:05:10|8|1||10G\n"


def epoch_s(folder, log):
    return pilot(folder, log, "--epochs", 10)["request"]["epoch_s"]


def test_a_bar_that_resumes_within_an_epoch(tmp_path):
    log = bar(0, 400, 0, "Epoch 0") + "".join(bar(n, 400, (n - 299) / 4, "Epoch 0") for n in range(300, 401))
    assert epoch_s(tmp_path, log[: len(log) // 2]) == pytest.approx(100, rel=0.03)
    assert epoch_s(tmp_path, log) == pytest.approx(100, rel=0.03)


def test_a_resumed_bar_whose_first_drawings_are_gone(tmp_path):
    observed = pilot(tmp_path, " 70%|#| 700/1000 [00:50<02:30, 2.00it/s]\n")["observed"]
    assert observed["step_s"] == pytest.approx(0.5, rel=0.02)


@pytest.mark.parametrize("drawn", [(0, 50, 100), (100,)])
def test_a_bar_whose_clock_runs_on_across_epochs(tmp_path, drawn):
    log = "".join(bar(n, 100, 60 * e + 0.6 * n, f"Epoch {e}") for e in range(4) for n in drawn)
    assert pilot(tmp_path, log)["observed"]["epoch_s"] == pytest.approx([60] * 4, rel=0.02)


def test_lightnings_last_epoch_is_not_enough(tmp_path):
    log = "Epoch 3/3  ━━━━━━ 300/300 0:05:00 • 0:00:00 1.00it/s v_num: 0.000 val_loss: 0.500\n"
    assert "leaves validation out" in pilot(tmp_path, log, "--epochs", 100)["reason"]
    request = pilot(tmp_path, [log, sacct(20 + 4 * 450)], "--epochs", 100)["request"]
    assert 45_020 < request["time_s"] < 1.2 * 45_020


@pytest.mark.parametrize(("last", "state"), [("COMPLETED", "COMPLETED"), ("PREEMPTED", "PREEMPTED")])
def test_the_attempts_of_a_requeued_job_add_up(tmp_path, last, state):
    rows = f"9|REQUEUED|02:00:00|2||8G|\n9.0|FAILED|02:00:00|2|1||3G\n9|{last}|01:00:00|2||8G|\n"
    observed = pilot(tmp_path, HEADER + rows)["observed"]
    assert (observed["state"], observed["elapsed_s"], observed["jobs"]) == (state, 10_800, 1)


@pytest.mark.parametrize(
    "reports", [[PREPARING + TRAINING], [TRAINING + PREPARING], [PREPARING, TRAINING]], ids=range(3)
)
def test_of_several_jobs_only_the_pilots_is_used(tmp_path, reports):
    log, *files = save(tmp_path, [keras([100] * 3), *(HEADER + rows for rows in reports)])
    assert "name the pilot's with --job-id" in answer("pilot", log, *files)["reason"]
    for naming in ([log, "--job-id", 4821], [tmp_path / "slurm-4821.out"]):
        (tmp_path / "slurm-4821.out").write_bytes(log.read_bytes())
        request = answer("pilot", *files, *naming)["request"]
        assert (request["cpus"], request["memory_bytes"]) == (8, 11.5 * GIB)


@pytest.mark.parametrize(("tasks", "used"), [(1, "120000M,gres/gpuutil=380"), (4, "30000M,gres/gpuutil=95")])
def test_a_tasks_use_is_shared_among_its_gpus(tmp_path, tasks, used):
    rows = f"7||gres/gpu=4,node=1|\n7.0|{tasks}|gres/gpu=4,node=1|gres/gpumem={used}\n"
    observed = pilot(tmp_path, "JobID|NTasks|AllocTRES|TRESUsageInMax\n" + rows)["observed"]
    assert (observed["peak_gpu_bytes"], observed["gpu_utilization_percent"]) == (30_000 * MIB, 95)


@pytest.mark.parametrize(
    ("line", "flags"),
    [
        ("--mem=9G --gres=gpu:2", "--cpus-per-task=4 --mem=4736M --gres=gpu:2"),
        ("--mem-per-cpu=2G", "--cpus-per-task=4 --mem-per-cpu=1184M --gres=gpu:2"),
        ("--gpus-per-node 2 --mem-per-gpu=9G", "--cpus-per-task=4 --mem-per-gpu=2368M"),
        ("-G2\n#SBATCH\t--cpus-per-gpu=2", "--mem=4736M"),
    ],
)
def test_the_script_asks_in_the_job_scripts_own_way(tmp_path, line, flags):
    report = "JobID|Elapsed|AllocTRES|MaxRSS\n5|50:00|cpu=4,gres/gpu=2|\n5.batch|50:00||4G\n"
    pilot(tmp_path, report, "--script", tmp_path / "submit.sh")
    (tmp_path / "my job").write_text(f"#!/bin/sh\n#SBATCH {line}\npython train.py --mem-per-cpu --gpus 2\n")
    path = stand_in(tmp_path, "sbatch", 'echo "$*"')
    done = subprocess.run(
        ["sh", "submit.sh", "my job"], cwd=tmp_path, env=path, check=True, capture_output=True
    )
    assert done.stdout.decode() == f"--parsable --time=00:58:00 {flags} my job\n"


def test_no_file_of_the_users_is_replaced(tmp_path):
    (log,) = save(tmp_path, keras([100] * 3))
    (tmp_path / "link").symlink_to(log)
    (tmp_path / "job.sbatch").write_text("#!/bin/sh\npython train.py\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments in (
        ["--script", "job.sbatch"],
        ["--script", "link"],
        ["--html", "link"],
        ["--log", "job.sbatch", "--", "touch", "ran"],
    ):
        refusal("pilot", log, *arguments, cwd=tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    for epochs in (10, 900):
        run("pilot", log, "--epochs", epochs, "--max-time", "9h", "--script", tmp_path / "ours.sh")
    assert "Submits 4 jobs" in (tmp_path / "ours.sh").read_text()
