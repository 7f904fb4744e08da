"""Vision-language and audio jobs, layers that differ along a stack, and hub names."""

import json
import random
import re

import pytest
from support import ROOT, answer, answers, refusal

OFFLINE = {"HF_HUB_OFFLINE": "1", "TRAINCAST_PYTHON": "/nonexistent/python"}


def describe(model, **keys):
    return answers("describe", [{"model": model} | keys], env=OFFLINE)[0]


def idle(described):
    return {layer["name"] for layer in described["layers"] if layer["kind"] == "idle"}


# From each processor's rule: 28 pixels a token in Qwen2.5-VL and Pixtral, 32 in Qwen3-VL, 144 tokens a tile.
@pytest.mark.parametrize(
    ("model", "side", "tokens"),
    [
        ("qwen2.5-vl-3b", 448, 16 * 16),
        ("qwen2.5-vl-3b", 1000, 36 * 36),
        ("qwen3-vl-4b", 448, 14 * 14),
        ("ministral-3-3b", 300, 11 * 11),
        ("ministral-3-3b", 3080, 55 * 55),
        ("llama-4-scout-17b-16e", 336, 144),
        ("llama-4-scout-17b-16e", 672, 5 * 144),
        ("gemma-3-4b", 100, 256),
        ("gemma-4-e2b", 100, 280),
        ("llava-1.5-7b", 100, 24 * 24),
    ],
)
def test_the_tokens_that_images_become(model, side, tokens):
    assert describe(model, images=2, input=[3, side, side])["image_tokens"] == 2 * tokens


def test_a_tower_runs_only_when_it_is_given_something():
    text, seen, heard = (
        describe("gemma-4-e2b", **keys) for keys in ({}, {"images": 1}, {"audio_seconds": 8})
    )
    assert text["params"] == seen["params"] == heard["params"]
    assert text["forward_flops"] < heard["forward_flops"] < seen["forward_flops"]
    assert {"model.vision_tower", "model.audio_tower"} <= idle(text)
    assert "model.vision_tower" not in idle(seen) and "model.audio_tower" not in idle(heard)
    assert heard["audio_tokens"] == 8 * 25


def test_a_model_made_for_images_takes_one_unless_told_otherwise():
    assert not idle(describe("qwen2.5-vl-7b"))
    text = describe("qwen2.5-vl-7b", images=0)
    assert idle(text) == {"model.visual"}
    assert text["forward_flops"] == describe("qwen2.5-7b")["forward_flops"]


def test_a_frozen_tower_costs_less_than_a_trained_one_and_an_idle_one_least():
    job = {"model": "qwen2.5-vl-3b", "device": "H100", "batch_size": 2}
    jobs = [job, job | {"frozen": ["visual"]}, job | {"images": 0}]
    trained, frozen, text = answers("estimate", jobs)
    assert trained["step_s"] > frozen["step_s"] > text["step_s"]
    assert trained["memory_bytes"] > frozen["memory_bytes"] >= text["memory_bytes"]


def test_the_target_has_a_length_of_its_own():
    def flops(source, target):
        return describe("t5-small", seq_len=source, decoder_seq_len=target)["forward_flops"]

    assert flops(64, 64) == describe("t5-small", seq_len=64)["forward_flops"]
    assert flops(64, 8) < flops(8, 64) < flops(64, 64)
    assert "decoder_seq_len is 500" in refusal("describe", "whisper-small", "--decoder-seq-len", 500)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("qwen3-8b --images 1", "no vision-language model"),
        ("qwen3-8b --audio-seconds 3", "takes no sound"),
        ("qwen3-8b --decoder-seq-len 8", "no encoder-decoder"),
        ("gemma-4-31b --audio-seconds 3", "no audio_config"),
        ("gemma-3-4b --images 4 --seq-len 512", "become 1024 tokens"),
        ("gemma-3-4b --input 896,896", "3,height,width"),
        ("whisper-small --audio-seconds 31", "30 at a time"),
        ("wav2vec2-base-960h --audio-seconds 0.001", "too short"),
    ],
)
def test_a_sample_that_the_model_cannot_take_is_refused(arguments, words):
    assert words in refusal("describe", *arguments.split())


def test_layers_of_one_kind_are_one_block():
    blocks = {
        block["name"]: block["repeat"]
        for block in describe("nemotron-3-nano-30b-a3b")["blocks"]
        if block["name"]
    }
    assert blocks == {"layers (Mamba 2)": 23, "layers (experts)": 23, "layers": 6}


def test_llama_4_runs_every_expert_unless_they_are_routed():
    every, routed = (
        describe("llama-4-scout-17b-16e", routed_experts=flag, seq_len=8) for flag in (False, True)
    )
    assert every["active_params"] == routed["active_params"]
    assert every["forward_flops"] - routed["forward_flops"] == 2 * 8 * 48 * 15 * 3 * 5120 * 8192


@pytest.mark.parametrize(
    ("name", "builtin"),
    [
        ("Qwen/Qwen3-4B-Instruct-2507", "qwen3-4b"),
        ("meta-llama/Meta-Llama-3-8B-Instruct", "llama-3-8b"),
        ("unsloth/Meta-Llama-3.1-8B-Instruct-bnb-4bit", "llama-3.1-8b"),
        ("mistralai/Mistral-7B-Instruct-v0.3", "mistral-7b-v0.3"),
        ("black-forest-labs/FLUX.1-dev", "flux.1-dev"),
    ],
)
def test_a_hub_name_needs_no_network(name, builtin):
    assert describe(name)["model"] == builtin


@pytest.mark.parametrize("name", ["stranger/Qwen3-8B", "Qwen/Qwen3-8B-pruned", "Qwen/Qwen3-17B"])
def test_a_name_that_only_resembles_a_builtin_one_goes_to_the_hub(name, tmp_path):
    assert f"hf:{name}" in refusal("describe", name, env=OFFLINE | {"HF_HOME": tmp_path})


def test_a_path_outranks_a_hub_name_and_is_never_sent_to_the_hub(tmp_path):
    (tmp_path / "Qwen/Qwen3-8B").mkdir(parents=True)
    (tmp_path / "Qwen/Qwen3-8B/config.json").write_text(json.dumps({"model_type": "gpt2"}))
    assert answer("describe", "Qwen/Qwen3-8B", cwd=tmp_path)["family"] == "gpt2"
    assert "no such file or folder" in refusal("describe", "Qwen/mine", cwd=tmp_path, env=OFFLINE)


def spoil(config, rng):
    """One of a config's values, at any depth, replaced by an odd one."""
    key = rng.choice([key for key in config if key != "model_type"])
    if isinstance(config[key], dict) and "model_type" in config[key] and rng.random() < 0.9:
        return config | {key: spoil(config[key], rng)}
    return config | {
        key: rng.choice([0, 1, 2, 7, -1, 10**9, 0.5, None, True, "", [], [0, 0], [10**9] * 2, {}])
    }


def test_spoilt_configs_get_an_answer_or_an_error():
    rng = random.Random(1)
    lines = (ROOT / "data/hf-models.jsonl").read_text().splitlines()
    configs = list(
        {row["model_type"]: row for row in map(json.loads, filter(re.compile("{").match, lines))}.values()
    )
    media = [{}, {}, {"images": 3}, {"images": 10**5, "input": [3, 10**6, 1]}, {"audio_seconds": 1e6}]
    jobs = [{"model": spoil(spoil(rng.choice(configs), rng), rng)} | rng.choice(media) for _ in range(500)]
    results = answers("describe", jobs, status=1, env=OFFLINE)
    counted = [result for result in results if "error" not in result]
    assert len(results) == len(jobs) and len(counted) > 20
    for result in counted:
        assert (
            sum(layer["params"] for layer in result["layers"]) + result["unused_params"] == result["params"]
        )
