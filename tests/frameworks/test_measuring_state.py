"""One measured job must not disturb the next, run a hub's code, or pass a busy machine for a quiet one."""

import importlib
import os
import subprocess
import sys
import time

import package  # noqa: F401
import torch

load = importlib.import_module("traincast.measuring.load")
original = importlib.import_module("traincast.measuring.original")
torch_trainer = importlib.import_module("traincast.measuring.torch_trainer")


def test_the_tenth_job_is_still_compiled():
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    trainer = object.__new__(torch_trainer.Trainer)  # its constructor sets the whole process's threads
    trainer.on_gpu = False
    for width in range(2, 12):
        trainer.start_afresh()
        model = torch_trainer.ReplicaModule(lambda inputs: inputs[0] + 1, torch.nn.ModuleList())
        torch.compile(model, backend=backend, dynamic=False)(torch.ones(width))
    assert len(graphs) == 10


def test_a_configs_kernel_never_reaches_transformers():
    config = {"model_type": "llama", "hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1}
    config |= {"intermediate_size": 8, "vocab_size": 16, "attn_implementation": "someone/kernel"}
    graph = {
        "ops": [{"kind": "input", "shape": [4], "integer": True, "causal": True}],
        "weights": [{"elements": 2 * 16 * 8 + 7 * 8 * 8 + 3 * 8, "copies": 1}],
    }
    model, _ = original.load_original({"model": config}, graph).build()
    assert model.config._attn_implementation == "sdpa"


def test_only_our_processors_count_and_stolen_time_is_busy():
    stat = "cpu  9 9 9 9 9 9 9 9\ncpu0 100 0 50 7000 70 0 0 50 0 0\ncpu1 900 0 0 0 0 0 0 0 0 0\nintr 5\n"
    assert load.busy_seconds(stat, {0}) == 200 / os.sysconf("SC_CLK_TCK")
    assert [load.is_busy(1, 8, on_gpu) for on_gpu in (False, True)] == [True, False]
    assert not load.is_busy(0.1, 2, on_gpu=False)


def test_another_process_is_noticed():
    spin = "import time\nwhile time.process_time() < 0.3: pass\nprint(flush=True)\ninput()"
    watch, began = load.Load(), time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-c", spin], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        seen_s = watch.summary(on_gpu=False)["other_cores"] * (time.perf_counter() - began)
        other.communicate(b"\n")
    assert seen_s > 0.2
