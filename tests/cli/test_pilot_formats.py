"""Each format in its versions and layouts."""

# A log's line stays whole here, however long.
# ruff: noqa: E501

import base64
import gzip
import json
import random
import subprocess

import pytest
from cli.pilot_logs import GIB, MIB, bar, jobstats, keras, ketos, pilot, sacct, save
from support import TRAINCAST, refusal, run

ADMIN = {
    "gpus": 1,
    "nodes": {
        "n1": {
            "used_memory": 5e9,
            "gpu_total_memory": {"2": 4e10},
            "gpu_used_memory": {"2": 7e9},
            "gpu_utilization": {"2": 81},
        }
    },
}
MEGATRON = " iteration {:6}/  900 | elapsed time per iteration (ms): {} | global batch size:  32 | lm loss: 3.1E+00 |\n"

CASES = {
    "Keras 2, a slow first step": (
        "Epoch 1/9\n100/100 [======] - 7s 20ms/step - loss: 0.9000 - val_loss: 0.8000\n"
        "Epoch 2/9\n 50/100 [==>...] - ETA: 1s - loss: 0.7000\r100/100 [======] - 2s 21ms/step - loss: 0.7000 - val_loss: 0.9000\n"
        "10/10 [======] - 0s 1ms/step - loss: 0.1000\n",
        {"epoch_s": [7, 2.1], "epochs_planned": 9, "best": {"metric": "val_loss", "value": 0.8, "epoch": 1}},
    ),
    "Keras that counts samples": (
        "Epoch 1/2\n60000/60000 [====] - 5s 83us/sample - loss: 0.2000 - acc: 0.9000\n",
        {"epoch_s": [4.98], "steps_per_epoch": None},
    ),
    "standalone Keras, quiet": (
        "Epoch 1/2\n - 12s - loss: 0.2000\nEpoch 2/2\n - 11s - loss: 0.1000\n",
        {"epoch_s": [12, 11]},
    ),
    "Keras 3, a first epoch of unknown length, killed while validating": (
        "Epoch 1/3\n\r  40/Unknown 4s 100ms/step - loss: 1.0000\r50/50 ━━━━ 5s 102ms/step - loss: 1.0000 - val_loss: 1.1000\n"
        "Epoch 2/3\n\r50/50 ━━━━ 0s 98ms/step - loss: 0.9000",
        {"epoch_s": [5.1], "steps_per_epoch": 50},
    ),
    "Keras among other programs' lines": (
        "JOBID PARTITION NAME\n41 gpu my train\nEpoch 1/2\n2025/01/02 10:00:00 rank: 0\n"
        " 50%| | 1/2 [00:01<00:01, 1.50s/it, part: 1]\n0: 90/90 - 9s - loss: 0.1000\n",
        {"epoch_s": [9], "steps_per_epoch": 90, "jobs": None},
    ),
    "Keras, its drawings on one line": (
        "Epoch 1/2\n"
        + "".join(f"{i:2}/12 [====] - 3s 250ms/step - loss: 0.5000" for i in range(1, 13))
        + "\n",
        {"epoch_s": [3]},
    ),
    "tqdm, copied from less": (
        (bar(0, 9, 0, "Epoch 0") + bar(9, 9, 3, "Epoch 0")).replace("\r", "^M"),
        {"epoch_s": [3], "first_epoch": 0},
    ),
    "Keras, stopped early": (keras([5, 5]) + "Epoch 2: early stopping\n", {"stopped_early": True}),
    "Keras, run twice": (keras([9, 9, 9]) + keras([4, 5]), {"epoch_s": [4, 5], "epochs_seen": 2}),
    "Keras, cut within a score": (
        keras([5, 6])[:-4],
        {"epoch_s": [5, 6], "last": {"metric": "val_accuracy", "value": 0.5001, "epoch": 1}},
    ),
    "tqdm, numbered epochs between chores": (
        bar(9, 9, 500, "Loading data")
        + "".join(
            bar(0, 50, 0, f"Epoch {i}/8")
            + bar(50, 50, 20, f"Epoch {i}/8", f"val_f1=0.{i}")
            + "\n"
            + bar(5, 5, 99, "Validating")
            + "\n"
            for i in (1, 2)
        ),
        {"epoch_s": [20, 20], "epochs_planned": 8, "best": {"metric": "val_f1", "value": 0.2, "epoch": 2}},
    ),
    "tqdm, bare bars that are wiped before they are full": (
        "".join(bar(0, 100, 0) + bar(50, 100, 5) + bar(99, 100, 9.9) + "\r   \r" for _ in range(3))
        + bar(0, 100, 0),
        {"epochs_seen": 3, "epoch_s": [10, 10, 10], "steps_per_epoch": 100},
    ),
    "tqdm under headings": (
        "".join(f"Epoch {i}/5\n" + bar(30, 30, 6) + "\n" for i in (1, 2)),
        {"epoch_s": [6, 6], "epochs_planned": 5},
    ),
    "tqdm over the epochs": (
        "".join(bar(i, 40, 25 * i, "Epochs") for i in range(4)),
        {"epoch_s": [25, 25, 25], "epochs_planned": 40, "steps_seen": None},
    ),
    "tqdm, slow steps": (
        "  0%|  | 0/900 [00:00<?, ?it/s]\r  0%|  | 1/900 [00:12<3:00:00, 12.00s/it]\r 40%|  | 360/900 [1:12:00<1:48:00, 12.00s/it]",
        {"steps_seen": 360, "steps_planned": 900, "step_s": 12, "resumed_at_step": None},
    ),
    "tqdm, a fast bar is not a resumed one": (
        "".join(bar(40 * i, 1000, i / 10) for i in range(26)),
        {"step_s": 0.0025, "resumed_at_step": None},
    ),
    "tqdm, started part of the way": (
        bar(600, 1000, 0) + "\r 70%|  | 700/1000 [00:50<02:30, 2.00it/s]",
        {"resumed_at_step": 600, "step_s": 0.5},
    ),
    "Trainer 4, its output buffered": (
        "".join(bar(i, 40, i) for i in range(41)) + "\n"
        "{'eval_loss': 0.5, 'eval_runtime': 1.0, 'epoch': 1.0}\n{'eval_loss': 0.6, 'eval_runtime': 1.0, 'epoch': 2.0}\n"
        "{'train_runtime': 40.2, 'train_samples_per_second': 31.841, 'train_steps_per_second': 0.995, 'train_loss': 0.7, 'epoch': 2.0}\n",
        {
            "total_s": 40.2,
            "samples_per_step": 32,
            "steps_per_epoch": 20,
            "best": {"metric": "eval_loss", "value": 0.5, "epoch": 1, "step": 20},
        },
    ),
    "Trainer that says where it resumed": (
        "  Total optimization steps = 1,200\n  Continuing training from global step 1000\n"
        "{'train_runtime': 100.0, 'train_samples_per_second': 96.0, 'train_steps_per_second': 12.0, 'train_loss': 0.1, 'epoch': 3.0}\n",
        {"steps_run": 200, "step_s": 0.5},
    ),
    "Trainer whose closing rate counts only the steps taken": (
        bar(0, 30, 0) + bar(30, 30, 0.9) + "\n"
        "{'train_runtime': '0.9', 'train_samples_per_second': '44.44', 'train_steps_per_second': '11.11', 'train_loss': '3', 'epoch': '3'}\n",
        {"resumed_at_step": 20, "step_s": 0.09},
    ),
    "a state on one line, with Python's NaN": (
        '{"best_metric": 0.9, "epoch": 1.5, "global_step": 30, "max_steps": 60, "log_history": '
        '[{"epoch": 1.0, "eval_loss": NaN, "eval_f1": 0.9, "eval_accuracy": 0.95, "step": 20}]}',
        {
            "epochs_seen": 1,
            "step_s": None,
            "best": {"metric": "eval_f1", "value": 0.9, "epoch": 1, "step": 20},
        },
    ),
    "Megatron, cut within a time": (
        MEGATRON.format(5, 900.0) + MEGATRON.format(10, 500.0) + MEGATRON.format(15, 510.0)[:-50],
        {"step_s_each": [0.9, 0.5], "steps_seen": 10, "samples_per_step": 32},
    ),
    "ketos 4": (
        "stage 0/50 ━━━━━━ 80/80 0:00:00 0:01:05 val_accuracy: 0.91000  early_stopping: 0/5 0.91000\n",
        {"epoch_s": [65], "epochs_planned": 50, "patience": 5},
    ),
    "ketos segtrain, wrapped": (
        "stage 2/∞ ━━━ 56/56 0:00:17 • 3.23it/s val_accura… early_stopp…\n"
        + "".join(
            " " * 20 + line + "\n"
            for line in ["0:00:00 0.991  5/5 0.51000", "val_mean_…", "0.990", "val_mean_…", "0.476"]
        ),
        {
            "epoch_s": [17],
            "epochs_done": 3,
            "stopped_early": True,
            "best": {"metric": "val_mean_iu", "value": 0.476, "epoch": 2},
        },
    ),
    "Lightning's rich bar": (
        "Epoch 2/9  ━━━━━━ 10/10 0:00:02 • 0:00:00 4.00it/s v_num: 1.000\n" + " " * 30 + "val_loss: 0.034\n",
        {
            "epoch_s": [2.5],
            "epochs_done": 3,
            "epochs_planned": 10,
            "best": {"metric": "val_loss", "value": 0.034, "epoch": 2},
        },
    ),
    "sacct between prompts": (
        "[me@login ~]$ sacct -j 5 -o JobID,State,Elapsed,MaxRSS\n"
        "       JobID      State    Elapsed     MaxRSS \n------------ ---------- ---------- ---------- \n"
        "5            OUT_OF_ME+ 1-02:00:00            \n5.batch      OUT_OF_ME+ 1-02:00:00      1.50G \n[me@login ~]$ \n",
        {"state": "OUT_OF_MEMORY", "elapsed_s": 93600, "peak_host_bytes": 1.5 * GIB, "jobs": 1},
    ),
    "sacct through column -t": (
        "JobID    State            MaxRSS  Elapsed\n5        CANCELLED by 12          00:10:00\n5.batch  CANCELLED        200M    00:10:01\n",
        {"state": "CANCELLED", "elapsed_s": 600, "peak_host_bytes": 200 * MIB},
    ),
    "sacct with memory for each core": ("JobID,NCPUS,ReqMem,\n5,6,2Gc,\n", {"requested_bytes": 12 * GIB}),
    "sacct with resources": (
        "JobID|AllocTRES|NTasks|MaxRSS|TRESUsageInMax\n5|cpu=8,gres/gpu:a100=2,gres/gpu=2,mem=32G,node=2|||\n"
        "5.0|cpu=8,node=2|4|1G|gres/gpumem=900M,gres/gpuutil=77\n",
        {
            "cpus": 8,
            "gpus": 2,
            "name": "a100",
            "peak_host_bytes": 4 * GIB,
            "peak_host_bytes_per_node": 2 * GIB,
            "peak_gpu_bytes": 900 * MIB,
        },
    ),
    "sacct, cut within a size": (sacct(60, rss="123456K")[:-4], {"elapsed_s": 60, "peak_host_bytes": None}),
    "sacct, cut within a count": (
        "JobID|Elapsed|NCPUS|NNodes|ReqMem\n5|01:00|72",
        {"elapsed_s": 60, "cpus": None},
    ),
    "sacct with dates that start with the day": (
        "JobID|Start|End\n5|24 Dec 09:27|25 Dec 11:00\n6|24.12.2026 09:27:38|25.12.2026 09:27:44\n7|31/01/2026 09:00:00|01/02/2026 09:00:00\n",
        {"elapsed_s": None},
    ),
    "sacct with seconds since 1970": ("JobID|Start|End\n5|1798190858|1798190864\n", {"elapsed_s": 6}),
    "sacct of a job that is changing its size": (
        "JobID|State|Elapsed\n5|RESIZING|10:00\n",
        {"lower_bound": True},
    ),
    "sacct with the mark of an unknown size": (
        "JobID|MaxRSS\n5|\n5.0|18014398509481984K\n5.1|16E\n",
        {"max_rss_bytes": None},
    ),
    "sacct's JSON, with numbers wrapped and the processors' time on the steps": (
        '{"jobs": [{"allocation_nodes": 1, "job_id": 5, "state": {"current": ["TIMEOUT"]}, "time": {"elapsed": 90, '
        '"limit": {"set": true, "infinite": false, "number": 2}}, "tres": {"allocated": [{"type": "cpu", "count": 4}, '
        '{"type": "mem", "count": 2048}, {"type": "gres", "name": "gpu", "count": 1}]}, "steps": [{"step": {"name": "batch"}, '
        '"time": {"total": {"seconds": 300, "microseconds": 500000}}, "tres": {"requested": {"max": [{"type": "mem", "count": 500000000}]}}}]}]}',
        {
            "state": "TIMEOUT",
            "time_limit_s": 120,
            "cpu_s": 300.5,
            "gpus": 1,
            "requested_bytes": 2 * GIB,
            "peak_host_bytes": 5e8,
        },
    ),
    "nvidia-smi, run anew for each sample and cut off": (
        "memory.total [MiB], memory.free [MiB], memory.used [MiB]\n1000 MiB, 100 MiB, 600 MiB\n" * 2
        + "1000 MiB, 100 MiB,",
        {"peak_gpu_bytes": 600 * MIB},
    ),
    "nvidia-smi, cut within the free memory": (
        "memory.total [MiB], memory.free [MiB]\n1000 MiB, 400 MiB\n1000 MiB, 40",
        {"peak_gpu_bytes": 600 * MIB},
    ),
    "Slurm's words for a lack of memory": (
        "slurmstepd: error: StepId=3.batch exceeded memory limit (168824832 > 104857600), being killed\n",
        {"state": "OUT_OF_MEMORY"},
    ),
    "a full GPU": (
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n",
        {"gpu_out_of_memory": True},
    ),
    "Lightning at its last epoch": (
        "`Trainer.fit` stopped: `max_epochs=30` reached.\n",
        {"epochs_planned": 30, "stopped_early": False},
    ),
    "Megatron, started again and then validated": (
        "".join(MEGATRON.format(*line) for line in [(5, 900.0), (10, 800.0), (5, 700.0), (10, 500.0)])
        + " validation loss at iteration 10 | lm loss value: 2.5E+00 | lm loss PPL: 1.2E+01 |\n",
        {"step_s_each": [0.7, 0.5], "best": {"metric": "validation lm loss", "value": 2.5, "step": 10}},
    ),
    "TensorBoard's CSV of two runs": (
        "Run,Wall time,Step,Value\na,1700000000,0,3\na,1700000010,100,2\nb,1700000000,0,3\nb,1700000040,100,1\n",
        {"total_s": 40, "step_s": 0.4},
    ),
    "Slurm's words for a requeued job": (
        "slurmstepd-n1: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T09:28:01 DUE TO JOB REQUEUE ***\n",
        {"state": "REQUEUED"},
    ),
    "Slurm's words for a failed job": (
        "slurmstepd: error: *** JOB 7 ON n1 UNCORRECTABLE MEMORY ERROR AT 2026-01-01T09:28:01 ***\n",
        {"state": "FAILED", "job_id": "7"},
    ),
    "sacct with the summary of jobstats": (
        "JobID|AdminComment\n5|JS1:"
        + base64.b64encode(gzip.compress(json.dumps(ADMIN).encode())).decode()
        + "\n",
        {"gpus": 1, "peak_gpu_bytes": 7e9, "gpu_utilization_percent": 81, "peak_host_bytes_per_node": 5e9},
    ),
    "seff of an array's job, after its log": (
        keras([5])
        + "Job ID: 9\nArray Job ID: 7_2\nState: TIMEOUT (exit code 0)\nNodes: 2\nCores per node: 4\n"
        "CPU Utilized: 1-00:00:00\nJob Wall-clock time: 2-00:00:01\nMemory Utilized: 3.00 GB (estimated maximum)\n"
        "Memory Efficiency: 9.38% of 32.00 GB (4.00 GB/core)\n",
        {
            "state": "TIMEOUT",
            "cpus": 8,
            "elapsed_s": 172801,
            "peak_host_bytes": 3 * GIB,
            "requested_bytes": 32 * GIB,
            "epoch_s": [5],
        },
    ),
    "jobstats of one node": (
        jobstats(90000),
        {"elapsed_s": 90000, "peak_host_bytes": 2 * GIB, "peak_host_bytes_per_core": 1000 * MIB},
    ),
    "nvidia-smi without units, within a log": (
        "index, memory.used [MiB], utilization.gpu [%]\n1, 900, 50\nloading, please wait\n0, 700, 70\n1, 0, 0\n0, 99",
        {"gpus": 2, "peak_gpu_bytes": 900 * MIB, "gpu_utilization_percent": 60},
    ),
    "TensorBoard's CSV from a spreadsheet": (
        "Wall time;Step;Value\r\n1700000000,5;100;2,5\r\n1700000050,5;200;1,5\r\n",
        {"total_s": 50, "step_s": 0.5, "best": {"metric": "Value", "value": 1.5, "step": 200}},
    ),
    "Slurm's last words": (
        keras([5])
        + "slurmstepd: error: *** JOB 31 ON n1 CANCELLED AT 2025-01-01T00:00:00 DUE TO TIME LIMIT ***\n",
        {"state": "TIMEOUT", "job_id": "31", "lower_bound": True},
    ),
}


def assert_reads(observed, expected):
    for key, value in expected.items():
        assert observed[key] == (
            value if isinstance(value, dict | bool | str | None) else pytest.approx(value, rel=2e-3)
        ), key


@pytest.mark.parametrize("name", CASES)
def test_reading(tmp_path, name):
    text, expected = CASES[name]
    assert_reads(pilot(tmp_path, text)["observed"], expected)


def test_a_log_cut_anywhere_never_gives_a_wrong_epoch(tmp_path):
    for text in (keras([123, 145, 167]), ketos([123, 145, 167])):
        for length in random.Random(1).sample(range(len(text) // 2, len(text)), 25):
            times = pilot(tmp_path, text[:length])["observed"]["epoch_s"]
            assert times == [123, 145, 167][: len(times)], text[:length]


def test_damaged_files_get_an_answer_or_a_message(tmp_path):
    chance = random.Random(2)
    for text, _ in CASES.values():
        letters = list(text)
        for _ in range(6):
            letters[chance.randrange(len(letters))] = chance.choice(
                ["", "9" * 30, "1e308", "|", "\n", "0", "-"]
            )
        done = subprocess.run(
            [TRAINCAST, "pilot", *save(tmp_path, "".join(letters))], capture_output=True, timeout=60
        )
        assert done.returncode == 0 or (done.returncode == 1 and b"file0" in done.stderr), "".join(letters)


def test_successive_jobs_make_one_run_in_any_order(tmp_path):
    files = [keras([9, 8]), keras([7, 6], first=3), sacct(99)]
    first = pilot(tmp_path, files)["observed"]
    assert (first["epoch_s"], first["epochs_done"], first["cpus"]) == ([9, 8, 7, 6], 4, 4)
    assert pilot(tmp_path, files[::-1])["observed"] == first


def test_a_very_long_log_keeps_its_mean(tmp_path):
    result = pilot(tmp_path, keras([2, 4] * 20_000), "--epochs", 10)
    assert result["observed"]["epochs_seen"] == 40_000
    assert len(result["observed"]["epoch_s"]) < 17_000
    assert result["request"]["epoch_s"] == pytest.approx(3, rel=1e-4)


def test_what_is_not_said_names_the_command_that_would_tell(tmp_path):
    result = pilot(tmp_path, "JobID|State\n41|COMPLETED\n")
    assert result["request"] is None
    assert result["observed"]["elapsed_s"] is None
    assert result["missing"]["elapsed_s"].startswith("sacct -j 41 --parsable2 --format=")


def test_the_metric_can_be_chosen(tmp_path):
    assert pilot(tmp_path, keras([5, 5]), "--metric", "loss")["observed"]["best"]["epoch"] == 1
    assert "the nearest is val_accuracy" in refusal(
        "pilot", *save(tmp_path, keras([5])), "--metric", "val_acuracy"
    )


@pytest.mark.parametrize(
    ("text", "pattern", "expected"),
    [
        ("ep 1 in 1m30s, gain 3\nep 2 in 80s, gain 7\n", r"ep (?<epoch>\d+) in (?<epoch_s>\w+), gain (?<gain>\d+)",
         {"epoch_s": [90, 80], "best": {"metric": "gain", "value": 7, "epoch": 2}}),
        ("2025-01-01 23:59:50,500 it 100/900\n2025-01-02 00:00:10,500 it 200/900\n",
         r"^(?<time>\S+ \S+) it (?<step>\d+)/(?<steps>\d+)", {"step_s": 0.2, "steps_planned": 900}),
    ],
)  # fmt: skip
def test_own_pattern(tmp_path, text, pattern, expected):
    assert_reads(pilot(tmp_path, text, "--pattern", pattern)["observed"], expected)


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("hello\n", [], "describe its lines with --pattern"),
        ("ep 1\n", ["--pattern", "ep (?<epoch>"], "is wrong at character"),
        ("ep 1\n", ["--pattern", r"ep (\d)"], "names no group"),
        ("ep x\n", ["--pattern", r"ep (?<epoch>\S+)"], 'file0:1: the group epoch matched "x"'),
        ("a" * 60 + "!\n", ["--pattern", "^(?<epoch>(a|aa)+)$"], "too many tries"),
        ('{\n"log_history": [\n{"step": 1', [], "cut off"),
        ("JobID|State\n5|COMPLETED|x|y\n", [], "file0:2: this row does not line up"),
        ("", [], "file0: it is empty"),
        ("Wall time,Step,Value\n1700000000,1,1\n1700000020,3,1\n1700000010,2,1\n", [], "out of order"),
        ("Wall time,Step,Value\n01/02/2026 10:00:00,1,0.5\n", [], "starts with its year"),
        ("12/25/2026 noon it 1\n", ["--pattern", r"(?<time>\S+ \S+) it (?<step>\d+)"], "which is no time"),
        ("Wall time,Step,Value\n1.55E+09,1,0.5\n", [], "spreadsheets round"),
    ],
)
def test_refusals(tmp_path, text, arguments, message):
    assert message in refusal("pilot", *save(tmp_path, text), *arguments)


def test_an_unknown_file_among_others_is_a_warning(tmp_path):
    assert "file1: no progress" in run("pilot", *save(tmp_path, [keras([5]), "hello\n"])).stderr


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        ([keras([9, 9]), keras([5, 5, 5])], "file1 got furthest"),
        ("JobID|Elapsed|AllocTRES\n5|10:00|billing=2+\n", "any GPUs are missing"),
        (sacct(60)[:-9], "ends within a row"),
    ],
)
def test_what_may_mislead_is_said(tmp_path, texts, words):
    assert any(words in note for note in pilot(tmp_path, texts)["assumptions"])


@pytest.mark.parametrize(
    ("resources", "flag"),
    [
        ("gres/gpu:a100=2,gres/gpu=2", "gpu:a100:2"),
        ("gres/gpu:1g.10gb=1,gres/gpu=1", "gpu:1g.10gb:1"),
        ("gres/gpu:a100=1,gres/gpu:t4=1,gres/gpu=2", "gpu:a100:1,gpu:t4:1"),
        ("gres/gpu:big card=1,gres/gpu=1", "gpu:1"),
    ],
)
def test_the_pilots_kind_of_gpu_is_asked_for(tmp_path, resources, flag):
    request = pilot(tmp_path, f"JobID|Elapsed|AllocTRES\n5|10:00|{resources}\n")["request"]
    assert f"#SBATCH --gres={flag}" in request["sbatch"]


def test_a_waiting_job_gives_no_request(tmp_path):
    assert "waiting to start" in pilot(tmp_path, sacct(0, "PENDING"))["reason"]


@pytest.mark.parametrize("column", range(6))
def test_a_message_is_found_in_any_column_and_at_the_end_of_a_line(column, tmp_path):
    log = keras([5, 5]) + " " * column + "loss=nan\n"
    assert pilot(tmp_path, log)["observed"]["diverged"] is True
