"""The general reader, on layouts that no row of data describes. Each log is written here around a known pace."""

# ruff: noqa: E501

import datetime
import json
import shlex
import subprocess

import pytest
from cli.log_layouts import clock, invent
from cli.pilot_logs import bar, pilot, sacct, save
from support import TRAINCAST, refusal, run

START = datetime.datetime(2026, 3, 31, 23, 58, tzinfo=datetime.UTC)  # midnight and a new month come soon


def at(seconds, form="%Y-%m-%d %H:%M:%S"):
    return (START + datetime.timedelta(seconds=seconds)).strftime(form)


def steps(line, numbers=range(10, 410, 10)):
    """Half a second a step."""
    return "".join(line(n, n / 2) + "\n" for n in numbers)


def epochs(line, first=1):
    """Four epochs of 120 s."""
    return "".join(line(n, 120 * (n + 1 - first)) + "\n" for n in range(first, first + 4))


def batches(line, after=lambda *_: "", numbers=range(20, 201, 20), first=1):
    """Four epochs, each of 200 batches of half a second and 20 s of validation."""
    return "".join(
        "".join(line(e + first, n, 120 * e + n / 2) + "\n" for n in numbers)
        + after(e + first, 120 * e + 120)
        + "\n"
        for e in range(4)
    )


BY_STEPS = {
    "modded-nanogpt": steps(lambda n, t: f"step:{n}/5100 train_time:{t * 1000:.0f}ms step_avg:500.00ms"),
    "nanochat": steps(lambda n, t: f"step {n:05}/21400 (0.05%) | loss: 6.1 | lrm: 1.00 | dt: 500.00ms | tok/sec: 1,048,576 | mfu: 48.10 | total time: {t / 60:.2f}m"),
    "llm.c": steps(lambda n, t: f"step {n:4}/19560 | loss 7.1 (+nanz)| norm 1.2 (+nanz)| lr 8.57e-07 | 500.00 ms | 40.1% bf16 MFU | 1048576 tok/s", range(1, 30)),
    "build-nanogpt": steps(lambda n, t: f"step {n:5d} | loss: 6.123456 | lr 6.0000e-04 | norm: 0.9 | dt: 500.00ms | tok/sec: 1048576.00", range(30)),
    "llama2.c": steps(lambda n, t: f"{n} | loss {9 / n:.4f} | lr 5.000000e-04 | 500.00ms | mfu 12.50%"),
    "LitGPT": steps(lambda n, t: f"Epoch 1 | iter {4 * n} step {n} | loss train: 1.2, val: n/a | iter time: 125.00 ms (step)"),
    "mmengine": steps(lambda n, t: f"{at(t, '%m/%d %H:%M:%S')} - mmengine - INFO - Iter(train) [{n:6}/80000]  lr: 9.9e-03  eta: 11:06:35  time: 0.5000  data_time: 0.0081  memory: 5821  loss: 1.2"),
    "fairseq's JSON": steps(lambda n, t: f'{at(t)} | INFO | train_inner | {{"epoch": 1, "update": {n / 9000:.3f}, "loss": "9.1", "wps": "7000", "ups": "2", "num_updates": "{n}", "train_wall": "5", "wall": "{t:.0f}"}}'),
    "MaxText": steps(lambda n, t: f"completed step: {n}, seconds: 0.500, TFLOP/s/device: 150.1, Tokens/s/device: 3000.5, total_weights: 8192, loss: 9.1", range(30)),
    "nanotron": steps(lambda n, t: f"{at(t, '%m/%d/%Y %H:%M:%S')} [INFO|DP=0|PP=0|TP=0]: iteration: {n} / 5000 | consumed_tokens: {n * 4.1:.1f}K | elapsed_time_per_iteration_ms: 500 | tokens_per_sec: 8.2K | lm_loss: 9.1"),
    "torchtune's file": steps(lambda n, t: f"{at(t)} Step {n} | loss:1.234 lr:2e-05 tokens_per_second_per_gpu:1234.5 "),
    "LlamaFactory's JSON Lines": steps(lambda n, t: json.dumps({"current_steps": n, "total_steps": 9000, "loss": 1.2, "lr": 1e-4, "epoch": n / 3000, "percentage": n / 90, "elapsed_time": clock(t), "remaining_time": clock(4500 - t)})),
    "ms-swift's JSON Lines": steps(lambda n, t: json.dumps({"loss": 1.2, "memory(GiB)": 20.1, "train_speed(iter/s)": 2.0, "epoch": n / 3000, "global_step/max_steps": f"{n}/9000", "elapsed_time": f"{t // 60:.0f}m {t % 60:.0f}s"})),
    "absl": steps(lambda n, t: f"I{at(t, '%m%d %H:%M:%S.%f')} 140234 logging_writer.py:48] [{n}] learning_rate=0.001, loss=2.3"),
    "TensorFlow's estimator": steps(lambda n, t: f"INFO:tensorflow:global step {n}: loss = 2.3 (0.500 sec/step)"),
    "OpenNMT": steps(lambda n, t: f"[{at(t)},123 INFO] Step {n}/100000; acc: 12.1; ppl: 900.1; xent: 6.8; lr: 0.00010; 9000/9100 tok/s; {t:6.0f} sec;"),
    "Marian": steps(lambda n, t: f"[{at(t)}] Ep. 1 : Up. {n} : Sen. {n * 640:,} : Cost 7.1 : Time 5.00s : 9000.12 words/s"),
    "PaddlePaddle": steps(lambda n, t: f"[TRAIN] epoch: 1, iter: {n}/80000, loss: 0.5, lr: 0.01, batch_cost: 0.5000, reader_cost: 0.00012, ips: 16.0 samples/sec | ETA 11:06:35"),
    "Caffe": steps(lambda n, t: f"I{at(t, '%m%d %H:%M:%S.%f')} 2210 solver.cpp:218] Iteration {n} (2 iter/s, 5s/10 iters), loss = 2.3"),
    "StyleGAN": steps(lambda n, t: f"tick {n:<5} kimg {4 * n:<8.1f} time {t // 60:.0f}m {t % 60:02.0f}s sec/tick 0.5 loss {1 / n:.3f}"),
    "a unit as a name": steps(lambda n, t: f"step {n} loss 1.2 ms 500.0"),
    "the time of several steps": steps(lambda n, t: f"step {n} loss 1.2 (last 10 steps: 5.00s)"),
    "seconds in brackets": steps(lambda n, t: f"[{t + n % 7 / 100:9.3f}] it {n} loss 1.2"),
    "no name that is known": steps(lambda n, t: f"Schritt {n} Verlust {9 / n:.4f} Zeit {t:.1f}s"),
    "a rate alone": steps(lambda n, t: f"[{n}/9000] loss={9 / n:.3f} (2.00 it/s)"),
    "a rate of tokens beside their count": steps(lambda n, t: f"step={n} loss=2.1 tokens={4096 * n} tokens/s=8192"),
    "an ETA alone": steps(lambda n, t: f"step {n}/9000 loss 2.1 eta {clock(4500 - t)}"),
    "counts that gain commas": steps(lambda n, t: f"{at(t)} step {n:,} of 90,000, loss 2.1", range(100, 2100, 100)),
    "a counter before its name": steps(lambda n, t: f"{n} steps done, loss 2.1, {t:.1f}s elapsed"),
    "a counter on its name": steps(lambda n, t: f"it{n} L=2.1 t={t:.1f}s"),
    "another language": steps(lambda n, t: f"{at(t)} 第 {n} 步, loss: {9 / n:.3f}"),
    "a clock of 12 hours": steps(lambda n, t: f"{at(t + 3600, '%I:%M:%S')} step {n} loss 2.1"),
    "a coarse clock": steps(lambda n, t: f"{at(t, '%H:%M:%S')} step {n} loss 2.1", range(1, 300)),
    "a bar of its own": steps(lambda n, t: f"[{'=' * (n // 40)}>{'.' * (10 - n // 40)}] step {n}/400 - {t:.0f}s - loss: 2.1"),
    "ranks out of turn": steps(lambda n, t: f"0: {at(t)} step {n} loss 2.1\n1: {at(t - 5)} step {n - 10} loss 2.2"),
    "validation that counts its own steps": steps(lambda n, t: f"{at(t)} train step {n} loss 2.1" + "".join(f"\n{at(t)} eval step {i} loss 2.2" for i in range(50 * (n % 100 == 0)))),
    "a job that was requeued": steps(lambda n, t: f"{at(t)} step {n} loss 2.1") + steps(lambda n, t: f"{at(t + 9000)} step {n} loss 2.1", range(310, 500, 10)),
    "a job that resumed where it stopped": steps(lambda n, t: f"{at(t + 500 * (n > 200))} step {n} loss 2.1" + "\nResuming from last.pt" * (n == 200)),
    "a run that began again": steps(lambda n, t: f"{at(3 * t)} step {n} loss 2.1") + steps(lambda n, t: f"{at(t + 900)} step {n} loss 2.1"),
    "compiling": steps(lambda n, t: f"{at(t + 90 * (n > 0))} step {n} loss 2.1", range(0, 400, 10)),
    "a bar that is no training": bar(0, 9, 0) + bar(9, 9, 20) + "\n" + steps(lambda n, t: f"{at(t)} step {n} loss 2.1"),
    "loading that counts batches too": steps(lambda n, t: f"Loaded batch {3 * n} in 0.02s\nprefetch iter {n // 10} took 3 ms\n{at(t)} step {n} loss 2.1"),
    "a time on a line of its own": steps(lambda n, t: f"step {n} loss 2.1\nstep {n} took 0.5 s/step"),
    "W&B's export": '"Step","run-1 - loss","run-1 - _runtime"\n' + steps(lambda n, t: f'"{n}","2.1","{t}"'),
    "MLflow's export": "run_id,key,value,step,timestamp\n" + steps(lambda n, t: f"ab12,loss,2.1,{n},{1772442000000 + int(t * 1000)}"),
    "a spreadsheet": "My run;;\n\nstep;loss;time (s)\n" + steps(lambda n, t: f"{n};2,1;{t + 0.25}".replace(".", ",")),
}  # fmt: skip

BY_EPOCHS = {
    "a summary": epochs(lambda e, t: f"Epoch {e}/50 - 120.0s - loss: 0.3 - val_acc: 0.{e}"),
    "PyTorch's language model": epochs(lambda e, t: f"| epoch {e:3} |   200/ 2983 batches | lr 20.00 | ms/batch 35.00 | loss 7.63\n| epoch {e:3} |   400/ 2983 batches | lr 20.00 | ms/batch 35.00 | loss 7.1\n| end of epoch {e:3} | time: 120.00s | valid loss 5.5 | valid ppl 250.1"),
    "a heading and a time": epochs(lambda e, t: f"Epoch {e}/24\n----------\ntrain Loss: 0.5 Acc: 0.7\nval Loss: 0.4 Acc: 0.8\nTime: 2m 0s", 0),
    "the time of day at the end": epochs(lambda e, t: f"epoch {e} loss 0.3 time {at(t + 9000, '%H:%M:%S')}"),
    "headings on a clock": epochs(lambda e, t: f"{at(t)} Starting epoch {e}"),
    "training and validation on one line": epochs(lambda e, t: f"epoch={e} loss=0.3 train_time=100.0 val_time=20.0"),
    "a total beside its parts": epochs(lambda e, t: f"epoch={e} loss=0.3 train_time=100.0 val_time=20.0 total_time=120.0"),
    "training and validation on two": epochs(lambda e, t: f"epoch {e} train loss 0.3 time 100s\nepoch {e} valid loss 0.4 time 20s"),
    "epochs that slow a little": epochs(lambda e, t: f"Epoch: {e:02} | loss 0.3 | Time: {117 + e}.0"),
    "a step beside each epoch": epochs(lambda e, t: f"epoch {e} step {200 * e} loss 0.3 took 120s"),
    "every tenth epoch": "".join(f"{at(120 * e)} epoch {e} loss 0.3\n" for e in (10, 20, 30, 40)),
    "skorch": "  epoch    train_loss    valid_acc    dur\n-------  ------------  -----------  -----\n" + epochs(lambda e, t: f"{e:7}        0.6933       0.{e}000  120.0"),
    "fastai": "epoch     train_loss  valid_loss  accuracy  time    \n" + epochs(lambda e, t: f"{e}         0.512       0.401       0.8{e}      02:00     ", 0),
    "Chainer": "epoch       iteration   main/loss   elapsed_time\n" + epochs(lambda e, t: f"{e}           {200 * e}         0.19        {t + 0.5}"),
    "Lightning's CSV with a clock": "epoch,step,time,train_loss,val_loss\n" + batches(lambda e, n, t: f"{e},{200 * e + n - 1},{1.7e9 + t},0.5,", lambda e, t: f"{e},{200 * e + 199},{1.7e9 + t},,0.4", first=0),
    "CycleGAN": batches(lambda e, n, t: f"(epoch: {e}, iters: {n}, time: 0.500, data: 0.002) G_A: 0.3 D_A: 0.2", lambda e, t: f"End of epoch {e} / 200 \t Time Taken: 120 sec"),
    "batches on a clock": batches(lambda e, n, t: f"{at(t)} Epoch [{e}/50], Step [{n}/200], Loss: 0.4"),
    "batches under headings": "Epoch 1/50\n" + batches(lambda e, n, t: f"{at(t)} batch {n}/200 loss 0.4", lambda e, t: f"Epoch {e + 1}/50"),
    "batches without names": batches(lambda e, n, t: f"{at(t)} [{e}, {n:5}] loss: 2.1"),
    "samples, not batches": batches(lambda e, n, t: f"{at(t)} Train Epoch: {e} [{64 * n}/12800 ({n // 2}%)]\tLoss: 0.3", numbers=range(0, 200, 20)),
    "a step that runs on": batches(lambda e, n, t: f"{at(t)} epoch {e} step {200 * e + n} loss 0.4", first=0),
    "a clock that starts with each epoch": batches(lambda e, n, t: f"epoch {e} iter {n}/200 loss 0.4 elapsed {n / 2:.1f}s", lambda e, t: "validation took 20.0s"),
    "PyTorch's ImageNet example": batches(lambda e, n, t: f"Epoch: [{e}][{n:3}/200]\tTime  0.100 ( 0.500)\tData  0.000 ( 0.400)\tLoss 6.9e+00 (6.9e+00)", lambda e, t: "".join(f"Test: [{i:2}/40]\tTime  0.100 ( 0.500)\tLoss 6.9e+00 (6.9e+00)\n" for i in (1, 11, 21, 31)), range(1, 200, 10), 0),
    "torchvision's references": batches(lambda e, n, t: f"Epoch: [{e}]  [{n:3}/200]  eta: {clock(100 - n / 2)}  lr: 0.1  img/s: 512.1  loss: 6.9 (6.9)  time: 0.5000  data: 0.0002  max mem: 5821", lambda e, t: f"Epoch: [{e}] Total time: 0:01:40\nTest:  Total time: 0:00:20\nTest:  Acc@1 1{e}.000 Acc@5 50.000", range(0, 200, 10), 0),
    "fairseq": batches(lambda e, n, t: f"{at(t)} | INFO | train_inner | epoch {e:03}:  {n:5} / 200 loss=9.1, wps=7000, ups=2, bsz=128, num_updates={200 * e - 200 + n}, train_wall=10, gb_free=9.1, wall={t:.0f}"),
    "mmengine": batches(lambda e, n, t: f"{at(t, '%m/%d %H:%M:%S')} - mmengine - INFO - Epoch(train)  [{e}][{n:3}/200]  lr: 2.0e-02  eta: 1:39:50  time: 0.5000  data_time: 0.0081  memory: 5821  loss: 1.2", lambda e, t: f"{at(t, '%m/%d %H:%M:%S')} - mmengine - INFO - Epoch(val) [{e}][40/40]    accuracy/top1: 7{e}.0  data_time: 0.01  time: 0.5000"),
    "a summary that starts with its validation": batches(lambda e, n, t: f"epoch {e} batch {n}/200 loss 0.4 step_time 0.5s", lambda e, t: f"epoch {e} val_acc 0.8 time 120s"),
    "steps without times before a summary": batches(lambda e, n, t: f"epoch {e} batch {n}/200 loss 0.4", lambda e, t: f"epoch {e} val_acc 0.8 time 120s"),
    "a bar that misses the validation": epochs(lambda e, t: bar(0, 200, 0) + bar(200, 200, 100) + f"\n{at(t)} epoch {e} val_acc 0.{e}"),
}  # fmt: skip


@pytest.mark.parametrize("name", BY_STEPS)
def test_steps(tmp_path, name):
    result = pilot(tmp_path, BY_STEPS[name], "--steps", 100_000)
    assert result["observed"]["step_s"] == pytest.approx(0.5, rel=0.02)
    assert result["request"]["expected_s"] == pytest.approx(50_000, rel=0.02)


@pytest.mark.parametrize("name", BY_EPOCHS)
def test_epochs(tmp_path, name):
    assert pilot(tmp_path, BY_EPOCHS[name], "--epochs", 100)["request"]["expected_s"] == pytest.approx(
        12_000, rel=0.02
    )


def test_invented_layouts_are_read_or_refused_and_never_misread(tmp_path):
    seeds, read = range(200), 0
    for seed in seeds:
        log = invent(seed)
        (tmp_path / "log").write_text(log.text)
        request = json.loads(run("pilot", "--json", tmp_path / "log", f"--{log.unit}", 1000).stdout)[
            "request"
        ]
        read += request is not None
        assert not request or request[log.unit[:-1] + "_s"] == pytest.approx(log.each_s, rel=0.05), seed
    assert read >= 0.95 * len(seeds)


@pytest.mark.parametrize(
    "log",
    [BY_STEPS["absl"], BY_STEPS["a spreadsheet"], BY_EPOCHS["training and validation on two"]],
    ids=range(3),
)
def test_the_printed_patterns_give_the_same_reading(tmp_path, log):
    length = ["--epochs" if "epoch" in log else "--steps", 900]
    lines = run("pilot", *save(tmp_path, log), *length).stdout.splitlines()
    flags = [word for line in lines if line.lstrip().startswith("--pattern") for word in shlex.split(line)]
    again = pilot(tmp_path, log, *length, *flags)
    assert again["sources"][0]["formats"] == ["your pattern"]
    assert again["request"] == pilot(tmp_path, log, *length)["request"]


@pytest.mark.parametrize(
    ("line", "both"),
    [
        (lambda n, t: f"step {n} loss 2.1 time 5.0s", [5, 0.5]),
        (lambda n, t: f"{at(t)} step {n} loss 2.1 step_time 4.0s", [0.5, 4]),
        (lambda n, t: f"step {n} loss 2.1 step_time 500", [500, 0.5]),
        (lambda n, t: f"{at(t)} G step {n} loss 2.1\n{at(t)} D step {5 * n} loss 0.7", [0.5, 0.1]),
    ],
)
def test_two_readings_that_disagree_are_both_shown(tmp_path, line, both):
    result = pilot(tmp_path, steps(line), "--steps", 900)
    assert result["request"] is None
    assert [reading["step_s"] for reading in result["observed"]["readings"]] == pytest.approx(both)
    for reading in result["observed"]["readings"]:
        chosen = pilot(tmp_path, steps(line), "--steps", 900, "--pattern", reading["pattern"])
        assert chosen["request"]["step_s"] == pytest.approx(reading["step_s"])


@pytest.mark.parametrize(
    "line",
    [
        lambda n, t: f"{at(t)} read shard {n} of 512 in 0.25 s",
        lambda n, t: f"{at(t)} GET /metrics 200 {n} bytes",
        lambda n, t: f"{at(t)} heartbeat {n}",
        lambda n, t: f"{at(t)} Loaded batch {n} in 0.25 s",
        lambda n, t: f"Validation of epoch {n // 10} took 20 s",
    ],
)
def test_a_count_of_something_else_is_no_training(tmp_path, line):
    assert "no progress" in refusal("pilot", *save(tmp_path, steps(line)))


@pytest.mark.parametrize(
    "line",
    [lambda n, t: f"step {n} loss 2.1 data_time 0.01", lambda n, t: f"{at(0)} step {n} loss 2.1 tok/s 9000"],
)
def test_a_counter_without_a_clock_needs_the_schedulers(tmp_path, line):
    assert "hold no times" in pilot(tmp_path, steps(line), "--steps", 900)["reason"]
    assert pilot(tmp_path, [steps(line), sacct(200)], "--steps", 900)["request"]["expected_s"] == 450


@pytest.mark.parametrize("last", [150, 300, 390])
def test_pauses_recur_as_often_as_they_came(tmp_path, last):
    log = steps(lambda n, t: f"{at(t + 30 * ((n - 1) // 100))} step {n} loss 2.1", range(10, last + 1, 10))
    result = pilot(tmp_path, log, "--steps", 10_000)
    assert (result["observed"]["step_s"], result["observed"]["evaluation_s"]) == (0.5, 30)
    assert result["request"]["expected_s"] == pytest.approx(5000 + 100 * 30, rel=0.05)


@pytest.mark.parametrize(("first", "total", "planned"), [(0, 24, 25), (0, 90, 90), (1, 24, 24)])
def test_epochs_may_count_from_zero(tmp_path, first, total, planned):
    observed = pilot(tmp_path, epochs(lambda e, t: f"Epoch {e}/{total} loss 0.3 time 120s", first))[
        "observed"
    ]
    assert (observed["epochs_done"], observed["epochs_planned"], observed["steps_seen"]) == (4, planned, None)


def test_a_log_far_longer_than_what_is_studied(tmp_path):
    chatter = "".join(f"copied file {n} to the node's disk\n" for n in range(40_000))
    log = chatter + steps(lambda n, t: f"step {n:,} loss 2.1 elapsed {clock(t)}", range(5, 200_001, 5))
    observed = pilot(tmp_path, log)["observed"]
    assert (observed["steps_seen"], observed["step_s"]) == (200_000, pytest.approx(0.5, rel=1e-3))


def test_a_log_cut_anywhere_keeps_its_pace(tmp_path):
    log = steps(lambda n, t: f"loss 2.1 elapsed {t + 1000:.1f} step {n}")
    for cut in range(1, 32, 2):
        assert pilot(tmp_path, log[:-cut])["observed"]["step_s"] == 0.5


def test_a_pace_that_stays_slower_is_no_pause(tmp_path):
    log = steps(lambda n, t: f"{at(t + max(0, n - 240) / 2)} step {n} loss 2.1")
    assert pilot(tmp_path, log, "--steps", 10_000)["request"]["time_s"] > 9000


def test_pauses_that_nothing_times_widen_the_margin(tmp_path):
    log = steps(lambda n, t: f"step {n} loss 2.1 step_time 0.5s" + "\nevaluating" * (n % 100 == 0))
    assert pilot(tmp_path, log, "--steps", 900)["request"]["margin"] == 0.2
    assert pilot(tmp_path, [log, sacct(400)], "--steps", 9000)["request"]["time_s"] > 9000 * 0.95


@pytest.mark.parametrize(
    "log",
    [
        "step;time\n" + steps(lambda n, t: f"{n // 10}.000;{100 * t}"),
        json.dumps([{"epoch": n // 4, "step": n, "time": 0.5, "loss": 2.1} for n in range(12)], indent=1),
    ],
    ids=["points between thousands", "figures on lines of their own"],
)
def test_what_could_be_misread_gives_no_request(tmp_path, log):
    done = subprocess.run(
        [TRAINCAST, "pilot", "--epochs=9", *save(tmp_path, log)], capture_output=True, text=True
    )
    assert (done.stdout + done.stderr).startswith(("No request: the files hold no times", "traincast: "))


def test_the_margin_covers_a_step_that_is_rounded_down(tmp_path):
    log = steps(lambda n, t: f"step {n} loss 2.1 step_time {0.034:.2f}s")
    assert pilot(tmp_path, log, "--steps", 1_000_000)["request"]["time_s"] > 34_000
