"""A model past a limit is refused, in little memory, with a message that names the limit."""

import json
import resource
import subprocess
import zipfile

import pytest
from onnx_files import field, info, model, node, numbers, tensor
from support import BUILD, TRAINCAST

ROWS = [info("x", ["N", 4])]
DENSE = {"type": "Dense", "units": 4}
INPUT = {"kind": "input", "shape": [4]}


def function(name, *nodes):
    return field(1, name) + field(4, "x") + field(5, "y") + field(7, *nodes) + field(10, "ours")


def doubling_functions(innermost):
    """A small file that stands for 2^30 nodes."""
    functions = [function("F0", innermost)]
    for level in range(30):
        calls = node(f"h = F{level} x", "ours"), node(f"y = F{level} h", "ours")
        functions.append(function(f"F{level + 1}", *calls))
    return model(ROWS, [node("y = F30 x", "ours")], functions=functions)


def calls_itself():
    call = node("y = F x", "ours")
    return model(ROWS, [call], functions=[function("F", call)])


def nested(depth):
    return DENSE if depth == 0 else {"layers": [nested(depth - 1)]}


def trace(*ops, **keys):
    return {"traincast_trace": 1, "input": [4], "blocks": [{"ops": [INPUT, *ops]}], **keys}


def unknown(name):
    return {"kind": "unknown", "name": name, "shape": [4], "inputs": [0]}


MODELS = {
    "200000 nodes": lambda: doubling_functions(node("y = Relu x")),
    "256 MiB": lambda: doubling_functions(node("y" + " o" * 5000 + " = Split x")),
    "32 deep": calls_itself,
    "65536 inputs": lambda: model(ROWS, ["y = Sum" + " x" * 70_000]),
    "over 8 axes": lambda: model(ROWS, ["y = Reshape x s"], [numbers("s", [1] * 8 + [-1])]),
    "over 2^53 elements or": lambda: model(ROWS, ["y = MatMul x w"], [tensor("w", [4, 2**62])]),
    "100000 layers": lambda: {"input": [4], "layers": [{"repeat": 10**9, "layers": [DENSE]}]},
    "24 deep": lambda: {"input": [4], "layers": [nested(30)]},
    "over 2^53 elements;": lambda: {
        "input": [4, 4],
        "layers": [{"repeat": 100, "layers": [{"type": "UpSampling1D", "size": 10**9}]}],
    },
    "1 to 100000": lambda: {"model_type": "llama", "num_hidden_layers": 10**9},
    "1 to 1e9": lambda: {"model_type": "llama", "hidden_size": 1e308},
    "over 2^53 parameters": lambda: {"model_type": "llama", "hidden_size": 2**24, "num_hidden_layers": 10**5},
    "500000 operators": lambda: {"model_type": "albert", "inner_group_num": 10**9},
    "200 kinds": lambda: trace(*(unknown(f"op{i}") for i in range(201))),
    "1000 items": lambda: trace(unknown("op"), notes=[str(i) for i in range(1001)]),
}


def capped_refusal(path):
    def cap():
        if "sanitize" not in BUILD.name:
            resource.setrlimit(resource.RLIMIT_AS, (2_048_000_000, 2_048_000_000))

    done = subprocess.run(
        [TRAINCAST, "describe", path], capture_output=True, text=True, preexec_fn=cap, timeout=60, check=False
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert path.name in done.stderr
    return " ".join(done.stderr.split())


@pytest.mark.parametrize("limit", MODELS)
def test_a_model_past_a_limit_is_refused(tmp_path, limit):
    content = MODELS[limit]()
    (tmp_path / "net").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    assert limit in capped_refusal(tmp_path / "net")


def test_a_huge_json_file_is_not_parsed(tmp_path):
    with (tmp_path / "data.json").open("wb") as file:
        file.write(b'{"layers": [')
        file.truncate(100 << 20)
    assert "limit of 64 MiB" in capped_refusal(tmp_path / "data.json")


def test_a_huge_config_in_a_small_archive_is_not_parsed(tmp_path):
    with zipfile.ZipFile(tmp_path / "net.keras", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("config.json", b"[" + b"0," * (33 << 20))
    assert "limit of 64 MiB" in capped_refusal(tmp_path / "net.keras")
