"""The time and memory of describing a 2 GB ONNX file."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
import onnx_files as onnx

TRAINCAST = str(Path(os.environ.get("TRAINCAST_BUILD", "build")) / "traincast")
LAYERS, WIDTH = 500, 1024


def write_model(path: Path) -> None:
    """The weights are holes in the file, so it takes no disk."""
    size = 4 * WIDTH * WIDTH
    nodes = [f"h{i + 1} = MatMul h{i} w{i}" for i in range(LAYERS)]
    graph = onnx.graph([onnx.info("h0", ["N", WIDTH])], nodes, output=f"h{LAYERS}")
    tensors = [onnx.tensor(f"w{i}", [WIDTH, WIDTH]) + onnx.header(9, size) for i in range(LAYERS)]
    starts = [onnx.header(5, len(tensor) + size) + tensor for tensor in tensors]
    with path.open("wb") as file:
        file.write(
            onnx.VERSION + onnx.header(7, len(graph) + sum(len(start) + size for start in starts)) + graph
        )
        for start in starts:
            file.write(start)
            file.seek(size, os.SEEK_CUR)
        file.write(onnx.OPSET)


def measure(path: Path) -> tuple[float, float]:
    """The peak is read while the command waits for its next job, so that it leaves out this Python."""
    start = time.perf_counter()
    command = [TRAINCAST, "describe", "--jobs", "-", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        process.stdin.write(b'{"model": "%s"}\n' % bytes(path))
        process.stdin.flush()
        assert b'"params": %d' % (LAYERS * WIDTH * WIDTH) in process.stdout.readline()
        seconds = time.perf_counter() - start
        status = Path(f"/proc/{process.pid}/status").read_text()
    return seconds, int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


with tempfile.TemporaryDirectory() as folder:
    model = Path(folder) / "model.onnx"
    write_model(model)
    seconds, megabytes = measure(model)
    gigabytes = model.stat().st_size / 1e9
    print(f"describe {gigabytes:.1f} GB of ONNX: {seconds:.3f} s, {megabytes:.1f} MB (targets 1 s, 50 MB)")
    sys.exit(seconds > 1 or megabytes > 50)
