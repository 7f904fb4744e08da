"""Runs a function on several real gloo workers. They are forked, because importing PyTorch takes seconds."""

import multiprocessing
import os
import pickle
import runpy
import tempfile
import traceback
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from hosts import enter

# A fresh process does the forking: by then this one may have started threads, which forks do not survive.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["torch", "torch._dynamo", "torch.distributed.run", "sklearn.datasets"])


def fork(function, *arguments):
    """A started process that runs a function of a test file, which pytest leaves no way to import by name."""
    code = function.__code__
    process = FORKS.Process(target=_call, args=(code.co_filename, code.co_name, dict(os.environ), arguments))
    process.start()
    return process


def _call(file, name, environment, arguments):
    os.environ.update(environment)
    torch.set_num_threads(1)
    multiprocessing.set_start_method("fork", force=True)  # as in a program of the user's
    runpy.run_path(file)[name](*arguments)


def on_workers(count, function, *arguments, hosts=None):
    """What function(rank, *arguments) returned on each worker. They talk over loopback or `hosts`."""
    code = function.__code__
    with tempfile.TemporaryDirectory() as folder:
        workers = [
            fork(_work, code.co_filename, code.co_name, rank, count, folder, hosts, arguments)
            for rank in range(count)
        ]
        try:
            for worker in workers:
                worker.join(600)
        finally:
            for worker in workers:
                worker.kill()
        files = [Path(folder, str(rank)) for rank in range(count)]
        outcomes = [
            pickle.loads(file.read_bytes()) if file.exists() else ("no answer", None) for file in files
        ]
    failures = [failure for failure, _ in outcomes if failure]
    assert not failures, "\n".join(failures)
    return [value for _, value in outcomes]


def _work(file, name, rank, count, folder, hosts, arguments):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    try:
        if hosts:
            enter(hosts[rank])
        function = runpy.run_path(file)[name]
        dist.init_process_group(
            "gloo",
            init_method=f"file://{folder}/store",
            rank=rank,
            world_size=count,
            timeout=timedelta(seconds=120),
        )
        outcome = None, function(rank, *arguments)
        dist.barrier()
    except BaseException:
        outcome = traceback.format_exc(), None
    Path(folder, str(rank)).write_bytes(pickle.dumps(outcome))
