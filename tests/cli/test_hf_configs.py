"""Hugging Face configs, tensor2tensor's hparams, `describe` and `models`."""

import json
import random

import pytest
from support import answer, answers, refusal, run

LLAMA = {
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 100,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 500,
}
LAYER_PRODUCTS = 2 * 64 * 64 + 2 * 64 * 32 + 3 * 64 * 100
BODY = 500 * 64 + 3 * (LAYER_PRODUCTS + 2 * 64) + 64
NO_PYTHON = {"TRAINCAST_PYTHON": "/nonexistent/python"}
HPARAMS = {
    "hidden_size": 32,
    "filter_size": 48,
    "num_heads": 4,
    "num_hidden_layers": 2,
    "num_decoder_layers": 1,
}


def describe(config, *flags):
    return answer("describe", json.dumps(config), *flags)


def notes(result):
    return " ".join(result["assumptions"])


def test_counts_of_a_small_llama():
    result = describe(LLAMA, "--seq-len", 10, "--lora-rank", 2, "--lora-targets", "q_proj,v_proj")
    assert result["params"] == BODY + 500 * 64
    assert result["forward_flops"] == 2 * 10 * (3 * LAYER_PRODUCTS + 500 * 64) + 3 * 4 * 10 * 10 * 64
    assert result["trainable_params"] == 3 * 2 * ((64 + 64) + (64 + 32))


@pytest.mark.parametrize(
    ("change", "flags", "head"),
    [
        ({"tie_word_embeddings": True}, [], 0),
        ({"architectures": ["LlamaModel"]}, [], 0),
        ({}, ["--classes", 7], 7 * 64),
        (
            {"architectures": ["LlamaForSequenceClassification"], "id2label": {"0": "a", "1": "b", "2": "c"}},
            [],
            3 * 64,
        ),
        ({"architectures": ["LlamaForTokenClassification"]}, ["--classes", 7], 7 * 65),
        ({"architectures": ["LlamaForCausalLM"], "model_type": None}, [], 500 * 64),
        ({"model_type": "novel"}, ["--treat-as", "llama"], 500 * 64),
    ],
)
def test_the_class_decides_the_head(change, flags, head):
    assert describe(LLAMA | change, *flags)["params"] == BODY + head


def test_the_text_part_of_an_unknown_family():
    config = {"model_type": "novel_vl", "text_config": LLAMA, "vision_config": {}}
    result = describe(config, "--treat-as", "llama")
    assert result["params"] == BODY + 500 * 64
    assert "Only the text model" in notes(result)


def test_defaults_are_never_silent():
    said = notes(describe({"model_type": "gemma3_text", "hidden_size": 160}))
    for words in [
        "vocab_size 262208",
        "head_dim 256",
        "tie_word_embeddings true",
        "2048 tokens",
        "no architectures",
    ]:
        assert words in said


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model_type": "novel"}, '"novel" is not a built-in family'),
        ({"hidden_size": 0}, "hidden_size is 0"),
        ({"hidden_size": "wide"}, 'hidden_size is "wide"'),
        ({"num_hidden_layers": 2.5}, "num_hidden_layers is 2.5"),
        ({"num_hidden_layers": None}, "num_hidden_layers is null"),
        ({"vocab_size": 1e18}, "vocab_size is"),
        ({"hidden_size": 10**9, "intermediate_size": 10**9}, "2^53"),
        ({"num_attention_heads": 6}, "does not divide hidden_size, 64; the nearest that does is"),
        ({"num_key_value_heads": 3}, "num_key_value_heads is 3"),
        ({"model_type": "mixtral", "num_local_experts": 1}, "num_experts_per_tok is 2"),
        ({"hidden_act": "silo"}, "the nearest is silu"),
        ({"attention_dropout": 2}, "a rate from 0 to 1"),
        ({"tie_word_embeddings": "maybe"}, "true or false"),
        ({"num_experts": 8}, "asks for experts"),
        ({"add_cross_attention": True}, "add_cross_attention"),
        ({"layer_types": ["full_attention", "linear_attention", "full_attention"]}, "linear_attention"),
        ({"layer_types": ["full_attention"]}, "layer_types lists 1"),
        ({"model_type": "bert", "position_embedding_type": "relative_key"}, "position_embedding_type"),
        ({"model_type": "mpt", "attn_config": {"alibi": False}}, "attn_config.alibi"),
        ({"architectures": ["LlamaForRewardModel"]}, "LlamaForRewardModel"),
        ({"model_type": "llava", "vision_config": {"model_type": "bert"}}, "vision_config.model_type"),
    ],
)
def test_what_cannot_be_modelled_is_refused(change, words):
    said = refusal("describe", json.dumps(LLAMA | change), env=NO_PYTHON)
    assert words in said and "--treat-as" not in said


def test_only_learned_positions_limit_the_length():
    assert "512 tokens" in refusal("describe", "roberta-base", "--seq-len", 513)
    assert "beyond" in notes(answer("describe", "llama-3-70b", "--seq-len", 9000))


def test_images_of_another_size_keep_the_weights():
    own, larger = (
        answer("describe", "vit-base-patch16-224", "--input", f"3,{side},{side}") for side in (224, 384)
    )
    assert own["params"] == larger["params"] == 86567656
    assert larger["forward_flops"] > (384 / 224) ** 2 * own["forward_flops"]
    assert "channels,height,width" in refusal("describe", "vit-base-patch16-224", "--input", "224")


def test_odd_values_get_an_answer_or_an_error():
    rng = random.Random(1)
    families = [
        "llama",
        "deepseek_v3",
        "qwen2_moe",
        "gemma3_text",
        "falcon",
        "opt",
        "albert",
        "bart",
        "t5",
        "whisper",
        "vit",
        "llava",
        "gemma3",
    ]
    keys = [
        "hidden_size",
        "num_attention_heads",
        "head_dim",
        "vocab_size",
        "num_hidden_layers",
        "image_size",
        "patch_size",
        "num_experts",
        "max_position_embeddings",
        "n_shared_experts",
        "num_hidden_groups",
        "max_source_positions",
        "text_config",
        "architectures",
        "mlp_only_layers",
        "sliding_window",
        "num_labels",
        "mm_tokens_per_image",
    ]
    values = [0, 1, 2, -1, 10**9, 2**62, 0.5, None, True, "", [], [1, 1], {}]

    def odd():
        return {rng.choice(keys): rng.choice(values) for _ in range(2)}

    jobs = [
        {"model": {"model_type": rng.choice(families), "vision_config": odd()} | odd()} for _ in range(600)
    ]
    results = answers("describe", jobs, status=1, env=NO_PYTHON)
    counted = [result for result in results if "error" not in result]
    assert len(results) == len(jobs) and len(counted) > 20
    for result in counted:
        assert (
            sum(layer["params"] for layer in result["layers"]) + result["unused_params"] == result["params"]
        )


def test_the_table_shows_blocks_and_unused_weights():
    shown = run("describe", "gemma-3-1b").stdout
    assert "999,885,952" in shown and "layers (sliding window) x 22" in shown and "layers x 4" in shown
    assert "weights that no layer uses" in run("describe", '{"architectures": ["BartForCausalLM"]}').stdout


def test_models_lists_and_filters():
    assert {"gpt2", "whisper-small", "llama-3.2-1b"} <= set(answer("models"))
    assert run("models", "FALCON-4", "gpt-neox", "--names").stdout.split() == ["falcon-40b", "gpt-neox-20b"]
    assert answer("models", "Qwen/Qwen3-8B") == {
        "qwen3-8b": {"hub_names": ["Qwen/Qwen3-8B"], "family": "qwen3"}
    }
    assert "ibm-granite/granite-4.0-h-micro" in run("models", "hybrid").stdout
    assert "llama-3.2-1b" in refusal("describe", "lama-3.2-1b")


def test_a_folder_and_a_builtin_of_one_name(tmp_path):
    (tmp_path / "gpt2").mkdir()
    assert "no config.json" in refusal("describe", "./gpt2", cwd=tmp_path)
    (tmp_path / "gpt2/config.json").write_text(json.dumps(LLAMA))
    assert answer("describe", "./gpt2", cwd=tmp_path)["params"] == BODY + 500 * 64
    assert "give ./gpt2" in notes(answer("describe", "gpt2", cwd=tmp_path))


def test_tensor2tensor():
    attention, feed_forward, norm = 4 * 32 * 32, 2 * 32 * 48 + 48 + 32, 2 * 32
    layers = 2 * (attention + feed_forward + 2 * norm) + 2 * attention + feed_forward + 3 * norm
    shared = describe(HPARAMS, "--vocab-size", 1000)
    assert shared["params"] == (1000 + 32) * 32 + layers + 2 * norm
    apart = describe(HPARAMS | {"shared_embedding_and_softmax_weights": False}, "--vocab-size", 1000)
    assert apart["params"] == shared["params"] + 2 * 1000 * 32
    assert "vocab_size" in refusal("describe", json.dumps(HPARAMS))
    assert "ffn_layer" in refusal("describe", json.dumps(HPARAMS | {"ffn_layer": "moe"}), "--vocab-size", 9)


def test_tensor2tensor_counts_its_batch_in_tokens():
    job = {"model": HPARAMS | {"batch_size": 4096}, "vocab_size": 1000, "seq_len": 64, "device": "V100"}
    implied, stated = answers("estimate", [job, job | {"batch_size": 4096 // 64}])
    assert implied["step_s"] == stated["step_s"]


def test_null_channels_in_hparams_are_the_hidden_size():
    hparams = {"hidden_size": 8, "filter_size": 16, "num_heads": 2}
    jobs = [{"model": hparams | {"attention_key_channels": size}, "vocab_size": 50} for size in (None, 8)]
    unset, stated = answers("describe", jobs)
    assert unset["layers"] == stated["layers"]


def test_each_of_berts_heads_adds_its_own_layers():
    pooler, words = 8 * 8 + 8, 8 * 8 + 8 + 2 * 8 + 50
    added = {
        "BertModel": pooler,
        "BertForSequenceClassification": pooler + 3 * 9,
        "BertForTokenClassification": 3 * 9,
        "BertForQuestionAnswering": 2 * 9,
        "BertForMultipleChoice": pooler + 9,
        "BertForNextSentencePrediction": pooler + 2 * 9,
        "BertForPreTraining": pooler + 2 * 9 + words,
    }
    config = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    config |= {"vocab_size": 50, "max_position_embeddings": 16, "num_labels": 3}
    body = (50 + 16 + 2 + 2) * 8 + 12 * 8 * 8 + 13 * 8
    found = answers("describe", [{"model": config | {"architectures": [name]}} for name in added])
    assert [each["params"] - body for each in found] == list(added.values())
