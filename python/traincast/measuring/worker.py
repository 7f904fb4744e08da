"""Runs one trial for each message. src/learn/timer.c is the other end, and restarts us after a crash."""

import gc
import importlib
import sys
import time
from typing import Any

from traincast._channel import Channel, explain_missing
from traincast.measuring import memory, versions
from traincast.measuring.backend import UnsupportedError
from traincast.measuring.clock import Clock, Settings
from traincast.measuring.load import Load

# A GPU is kept busy for longer between waits, so that its queue of kernels works as in a real run.
CPU_EPOCH_S, GPU_EPOCH_S = 0.008, 0.05
MOST_LEAKED_BYTES = 1 << 30


def tiny_op(kind: str, shape: list[int], **fields: Any) -> dict[str, Any]:
    return {"kind": kind, "shape": shape, "inputs": [], "weights": [], "integer": False, **fields}


def rehearse(trainer: Any) -> None:
    """Frameworks load much on first use, which must not count as the first job's set-up."""
    linear = tiny_op("linear", [2], weights=[0], features=2, outputs=2, experts=0, inputs=[0])
    graph = {
        "ops": [tiny_op("input", [2]), linear],
        "weights": [{"elements": 4, "copies": 1, "frozen": False}],
        "blocks": [{"first_op": 0, "op_count": 2, "repeat": 1}],
    }
    job = {"batch_size": 2, "precision": "fp32", "optimizer": "adam", "loss": "mse"}
    trainer.train(job, graph, None, Clock(Settings(0, 0, epochs=1, warmup=0)))


def run_trial(trainer: Any, message: dict[str, Any]) -> dict[str, Any]:
    original = trainer.prepare(message["job"], message["graph"])
    trainer.start_afresh()
    memory.start_afresh()
    settings = Settings(
        shortest_epoch_s=GPU_EPOCH_S if trainer.on_gpu else CPU_EPOCH_S, **message["settings"]
    )
    # In the first step, cuDNN's search for algorithms tries workspaces that no later step takes.
    clock = Clock(settings, after_first_step=trainer.forget_peak)
    load = Load()
    trained = trainer.train(message["job"], message["graph"], original, clock)
    return {
        **clock.summary(),
        **load.summary(trainer.on_gpu),
        "memory_bytes": trainer.peak_device_bytes() if trainer.on_gpu else memory.peak_bytes(),
        "trainable_params": trained,
        "implementation": original.package if original else "graph",
        "status": "ok",
    }


def answer(trainer: Any, message: dict[str, Any]) -> dict[str, Any]:
    try:
        return run_trial(trainer, message)
    except UnsupportedError as error:
        return {"status": "unsupported", "error": str(error)}
    except ModuleNotFoundError as error:
        return {"status": "unsupported", "error": explain_missing(error)}
    except Exception as error:  # whatever a model or a framework raises is this job's result
        lacks_memory = isinstance(error, MemoryError) or trainer.is_out_of_memory(error)
        words = " ".join(f"{type(error).__name__}: {error}".split())
        return {"status": "oom" if lacks_memory else "crashed", "error": words[:500]}


def serve(framework: str, device: str, threads: str, memory_bytes: str) -> None:
    channel = Channel()
    memory.prepare()
    began = time.perf_counter()
    module = importlib.import_module(
        f"traincast.measuring.{'torch' if framework == 'pytorch' else 'keras'}_trainer"
    )
    trainer = module.Trainer(device == "gpu", int(threads))
    rehearse(trainer)
    import_s = time.perf_counter() - began
    if not trainer.on_gpu:
        memory.limit(int(memory_bytes))
    gc.freeze()  # or each collection would walk the framework's own objects
    at_start = memory.resident_bytes() or 0
    channel.send({"on_gpu": trainer.on_gpu, "import_s": import_s, "frameworks": versions.frameworks()})
    for message in channel:
        reply = answer(trainer, message)
        memory.start_afresh()
        channel.send({**reply, "worn_out": (memory.resident_bytes() or 0) > at_start + MOST_LEAKED_BYTES})


if __name__ == "__main__":
    serve(*sys.argv[1:])
