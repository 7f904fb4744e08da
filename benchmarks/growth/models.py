"""Models of each format, at their usual size and larger."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests"))
from onnx_files import field, info, model, node, tensor


def saved(folder: Path, content: object) -> str:
    path = folder / "model"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return str(path)


def layer_list(folder: Path, scale: int) -> list[str]:
    layers: list[object] = []
    for i in range(1000 * scale):
        layers += [
            {"type": "Dense", "units": 64, "name": f"d{i}"},
            {"type": "Add", "inputs": ["input", f"d{i}"]},
        ]
    return ["estimate", saved(folder, {"input": [64], "layers": layers}), "--device", "T4"]


def keras_with_many_inputs(folder: Path, scale: int) -> list[str]:
    def layer(kind: str, name: str, reads: list[str], **config: object) -> object:
        calls = [[[source, 0, 0] for source in reads]] if reads else []
        return {"class_name": kind, "name": name, "config": {"name": name, **config}, "inbound_nodes": calls}

    columns = range(500 * scale)
    layers = [layer("InputLayer", f"x{i}", [], batch_input_shape=[None, 4]) for i in columns]
    layers += [layer("Lambda", f"f{i}", [f"x{i}"]) for i in columns]
    layers += [layer("Concatenate", "all", [f"f{i}" for i in columns]), layer("Dense", "y", ["all"], units=2)]
    ends = {"input_layers": [[f"x{i}", 0, 0] for i in columns], "output_layers": [["y", 0, 0]]}
    return ["describe", saved(folder, {"class_name": "Functional", "config": {"layers": layers, **ends}})]


def onnx_with_functions(folder: Path, scale: int) -> list[str]:
    count = 1000 * scale
    body = field(4, "x", "w") + field(5, "y") + field(7, node("h = MatMul x w"), node("y = Relu h"))
    content = model(
        [info("v0", ["N", 64])],
        [node(f"v{i + 1} = Layer{i} v{i} w{i}", "ours") for i in range(count)],
        [tensor(f"w{i}", [64, 64]) for i in range(count)],
        functions=[field(1, f"Layer{i}") + body + field(10, "ours") for i in range(count)],
        output=f"v{count}",
    )
    return ["estimate", saved(folder, content), "--device", "T4"]


def config_that_lists_layers(folder: Path, scale: int) -> list[str]:
    count = 1000 * scale
    config = {"model_type": "qwen3_moe", "num_hidden_layers": count, "mlp_only_layers": [*range(0, count, 2)]}
    return ["describe", saved(folder, config)]


def trace(folder: Path, scale: int) -> list[str]:
    step = {
        "kind": "linear",
        "name": "fc",
        "shape": [64],
        "weights": [0],
        "in_features": 64,
        "out_features": 64,
    }
    ops = [{"kind": "input", "shape": [64]}, *({**step, "inputs": [i]} for i in range(2000 * scale))]
    content = {
        "traincast_trace": 1,
        "input": [64],
        "blocks": [{"weights": [{"shape": [64, 64]}], "ops": ops}],
    }
    return ["trace", saved(folder, content)]


CASES: dict[str, Callable[[Path, int], list[str]]] = {
    "estimate, a layer list": layer_list,
    "describe, Keras with many inputs": keras_with_many_inputs,
    "estimate, ONNX with functions": onnx_with_functions,
    "describe, a config that lists its layers": config_that_lists_layers,
    "trace, a saved trace": trace,
}
