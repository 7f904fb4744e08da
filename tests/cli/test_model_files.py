"""Files that are not models, and models that are damaged."""

import copy
import gzip
import json
import pickle
import random
import struct

import onnx_files
import pytest
from keras_files import dot_keras, keras2_functional, keras3_functional, zipped
from support import ROOT, answer, answers, refusal

JOB = json.dumps({"model": "resnet50", "device": "T4"})

FILES = [
    ("model.onnx", b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
    ("model.onnx", b"\xef\xbb\xbf<!DOCTYPE html>\r\n<title>404</title>", "web page"),
    ("model.onnx", b"", "empty"),
    ("model.safetensors", struct.pack("<Q", 264) + b'{"a":' + bytes(300), "safetensors"),
    ("model.bin", struct.pack("<Q", ord("{")) + b'{"a":' + bytes(300), "safetensors"),
    ("model.gguf", b"GGUF\x03\0\0\0", "GGUF"),
    ("model.pt", zipped({"model/data.pkl": "", "model/data/0": ""}), "PyTorch checkpoint"),
    ("model.ckpt", pickle.dumps({}, 2), "never loads"),
    ("model.pkl", pickle.dumps({}, 0), "never loads"),
    ("model.h5", b"\x89HDF\r\n\x1a\n" + bytes(50), "model.to_json()"),
    ("model.npz", zipped({"w.npy": ""}), "weights alone"),
    ("model.keras", dot_keras(keras3_functional())[:-30], "cut off"),
    ("model.keras", dot_keras(keras3_functional())[:200], "cut off"),
    ("model.zip", zipped({"config.json": '{"model_type": "bert"}'}), "unpack it"),
    ("model.json", json.dumps(keras3_functional()).encode()[:200], "cut off"),
    ("job.json", JOB.encode(), "--job FILE"),
    ("jobs.jsonl", f"{JOB}\n{JOB}\n".encode(), "--jobs FILE"),
    ("model.safetensors.index.json", b'{"weight_map": {}}', "config.json beside it"),
    ("saved_model.pb", b"\x08\x01\x12\x00", "TensorFlow graph"),
    ("lora.json", b'{"peft_type": "LORA"}', "--from"),
    ("model.json", b'{"ir_version": "8", "graph": {}}', "ONNX model as text"),
    ("model.textproto", b"ir_version: 8\ngraph {}", "ONNX model as text"),
    ("net.txt", b"Net(\n  (fc): Linear(in_features=3, out_features=2, bias=True)\n)", "printed summary"),
    ("net.txt", b'Model: "net"\n Layer (type)   Output Shape   Param #', "printed summary"),
    ("layer.json", b'{"type": "Dense", "units": 2, "layers": []}', "one Dense layer"),
    ("notes.txt", b"three dense layers", "a layer list"),
]


@pytest.mark.parametrize(
    ("name", "data", "advice"), FILES, ids=[f"{name}-{advice}" for name, _, advice in FILES]
)
def test_a_file_that_is_no_model_is_named(tmp_path, name, data, advice):
    (tmp_path / name).write_bytes(data)
    message = refusal("describe", name, cwd=tmp_path)
    assert name in message
    assert advice in message


SIZES = {"n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 16, "vocab_size": 100}
CONFIG = json.dumps({"model_type": "gpt2", **SIZES}, indent=2)


@pytest.mark.parametrize(
    "data",
    [
        f"GPT2Config {CONFIG}\n".encode(),
        f">>> model.config\nGPT2Config {CONFIG}\n>>> ".encode(),
        f"Here it is:\n```json\n{CONFIG}\n```\n".encode(),
        CONFIG.replace("\n", "\r\n").encode("utf-8-sig"),
        gzip.compress(CONFIG.encode(), mtime=0),
    ],
    ids=["printed", "prompt", "fence", "utf-8-sig", "gzip"],
)
def test_a_config_is_read_as_people_save_it(tmp_path, data):
    (tmp_path / "config").write_bytes(data)
    assert answer("describe", tmp_path / "config")["params"] == 116 * 8 + 12 * 8 * 8 + 15 * 8


@pytest.mark.parametrize(
    ("model", "keys"), [(keras3_functional(), {}), (keras2_functional(), {"seq_len": 6})]
)
def test_whole_numbers_may_have_a_point(model, keys):
    pointed = json.loads(json.dumps(model), parse_int=float)
    plain, found = answers("describe", [{"model": each, **keys} for each in (model, pointed)])
    assert found == plain


def test_an_address_is_not_fetched():
    assert "hf:ORG/NAME" in refusal("describe", "https://hub.invalid/org/name")


def test_a_folder_says_what_it_lacks(tmp_path):
    assert "config.json" in refusal("describe", tmp_path)


def test_a_folder_stands_for_its_only_model(tmp_path):
    (tmp_path / "net.keras").write_bytes(dot_keras(keras3_functional()))
    assert answer("describe", tmp_path)["params"] == 120
    (tmp_path / "model.onnx").write_bytes(onnx_files.small_cnn())
    assert "model.onnx and net.keras" in refusal("describe", tmp_path)
    (tmp_path / "net.keras").unlink()
    assert answer("describe", tmp_path, "--input", "3,9,9")["params"] == 145


def mutate_bytes(generator, data):
    data = bytearray(data)
    for _ in range(generator.randint(1, 3)):
        place = generator.randrange(len(data))
        data[place] = generator.choice([0, 1, 2, 127, 255, (data[place] + 1) % 256, generator.choice(data)])
    return data


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


def mutate_json(generator, model):
    model = copy.deepcopy(model)
    places = list(slots(model))
    (holder, key), (other, other_key) = generator.sample(places, 2)
    odd = [
        None,
        0,
        -1,
        1,
        3,
        2**31 - 1,
        2**62,
        -(2**63),
        0.5,
        "",
        [],
        {},
        True,
        copy.deepcopy(other[other_key]),
    ]
    holder[key] = generator.choice(odd)
    return model


def mutated_jobs(folder, seed, count):
    generator = random.Random(seed)
    listed = json.loads("".join((ROOT / "data" / "resnet32-cifar.json").read_text().partition("{")[1:]))
    models = [(listed, {}), (keras2_functional(), {"seq_len": 6}), (keras3_functional(), {})]
    files = [(onnx_files.small_cnn(), {"input": [3, 9, 9]}), (onnx_files.small_transformer(), {"seq_len": 6})]
    files += [(onnx_files.small_recurrent(), {}), (dot_keras(keras3_functional()), {})]
    for index in range(count):
        model, keys = generator.choice(models)
        yield {"model": mutate_json(generator, model), **keys}
        data, keys = generator.choice(files)
        (folder / str(index)).write_bytes(mutate_bytes(generator, data))
        yield {"model": str(folder / str(index)), **keys}


def test_a_damaged_model_gets_an_answer_or_an_error(tmp_path):
    found = answers("estimate", mutated_jobs(tmp_path, 1, 1000), "--device", "T4", status=1)
    answered = [each for each in found if "error" not in each]
    assert len(found) == 2000
    assert 200 < len(answered) < 1800
    assert all(each["step_s"] > 0 for each in answered)
