"""Every family and head against the models that transformers really builds."""

import copy
import dataclasses
import importlib
import os
import random
import re

import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model
from support import ROOT, answer, answers
from torch.utils.flop_counter import FlopCounterMode
from transformers.models.auto.configuration_auto import model_type_to_module_name
from transformers.pytorch_utils import Conv1D

TABLES = "".join(path.read_text() for path in sorted((ROOT / "src/model/hf").glob("families_*.c")))
FAMILIES = re.findall(r'\{"([\w-]+)",\s+TC_HF_(?:TEXT|TEXT_PAIR|SPEECH|IMAGE|IMAGE_TEXT),', TABLES)
IMAGE_TEXT = {"llava": ("llama", "clip_vision_model"), "gemma3": ("gemma3_text", "siglip_vision_model")}
ROUNDS = int(os.environ.get("TRAINCAST_TEST_ROUNDS", "2"))
TOKENS = 20
SWITCHES = [
    "tie_word_embeddings",
    "attention_bias",
    "mlp_bias",
    "qkv_bias",
    "use_bias",
    "use_qkv_bias",
    "bias",
    "enable_bias",
    "multi_query",
    "new_decoder_architecture",
    "parallel_attn",
    "alibi",
    "use_parallel_residual",
    "do_layer_norm_before",
    "_remove_final_layer_norm",
    "layer_norm_elementwise_affine",
    "use_qk_norm",
    "use_weighted_layer_sum",
]


def random_sizes(rng):
    """Every size under every name that some family has for it."""
    kv_heads = rng.choice([1, 2])
    heads = kv_heads * rng.choice([2, 3])
    width, patch = heads * rng.choice([8, 16]), rng.choice([4, 8])
    by_names = {
        "hidden_size n_embd d_model dim": width,
        "num_hidden_layers n_layer n_layers num_layers encoder_layers": rng.randint(2, 3),
        "decoder_layers num_decoder_layers": rng.randint(1, 2),
        "num_attention_heads n_head n_heads num_heads encoder_attention_heads": heads,
        "decoder_attention_heads": 2,
        "num_key_value_heads num_kv_heads": kv_heads,
        "head_dim d_kv v_head_dim": rng.choice([8, 24]),
        "intermediate_size ffn_dim n_inner d_ff encoder_ffn_dim hidden_dim ffn_hidden_size": rng.randint(
            20, 90
        ),
        "decoder_ffn_dim moe_intermediate_size classifier_proj_size pooler_output_size": rng.randint(10, 40),
        "shared_expert_intermediate_size kv_lora_rank": rng.randint(10, 40),
        "vocab_size": rng.randint(200, 300),
        "max_position_embeddings n_positions max_seq_len max_target_positions": rng.randint(30, 60),
        "num_experts num_local_experts n_routed_experts": rng.choice([4, 6]),
        "num_experts_per_tok n_shared_experts decoder_sparse_step num_hidden_groups": rng.randint(1, 2),
        "inner_group_num first_k_dense_replace num_channels": rng.randint(1, 2),
        "n_group topk_group": 1,
        "mlp_only_layers": rng.choice([[], [1]]),
        "q_lora_rank": rng.choice([None, 12]),
        "qk_rope_head_dim rotary_dim": 4,
        "qk_nope_head_dim relative_attention_num_buckets": rng.choice([8, 12]),
        "embedding_size word_embed_proj_dim": rng.choice([width, 24]),
        "type_vocab_size": rng.randint(1, 3),
        "feed_forward_proj": rng.choice(["relu", "gated-gelu"]),
        "patch_size encoder_stride": patch,
        "image_size": patch * 4,
        "num_mel_bins max_source_positions": rng.randint(5, 15),
    }
    sizes = {name: value for names, value in by_names.items() for name in names.split()}
    return sizes | {name: rng.random() < 0.5 for name in SWITCHES}


def random_config(family, rng):
    if family in IMAGE_TEXT:
        text, vision = (random_config(part, rng) for part in IMAGE_TEXT[family])
        outer = {"text_config": text, "vision_config": vision | {"vision_use_head": rng.random() < 0.5}}
        outer |= {"mm_tokens_per_image": 4, "multimodal_projector_bias": rng.random() < 0.5}
        outer |= {
            "vision_feature_layer": rng.choice([-2, [-1, -2]]),
            "tie_word_embeddings": rng.random() < 0.5,
        }
        return outer | {"model_type": family, "image_token_index": 199, "num_labels": 3}
    fields = {field.name for field in dataclasses.fields(transformers.CONFIG_MAPPING[family])}
    config = {name: value for name, value in random_sizes(rng).items() if name in fields}
    if family == "deepseek_v3" or (family == "falcon" and not config["new_decoder_architecture"]):
        config["num_kv_heads" if family == "falcon" else "num_key_value_heads"] = config[
            "num_attention_heads"
        ]
    elif family == "falcon":
        config["parallel_attn"] = True
    elif family in ("t5", "mt5"):
        config["tie_word_embeddings"] = rng.random() < 0.5
    elif family == "phi":
        config["qk_layernorm"] = rng.random() < 0.5
    tokens = {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2, "decoder_start_token_id": 0}
    return config | tokens | {"model_type": family, "num_labels": rng.randint(2, 9)}


def model_classes(family):
    name = model_type_to_module_name(family)
    module = importlib.import_module(f"transformers.models.{name}.modeling_{name}")
    found = [getattr(module, export) for export in module.__all__ if "pretrained" not in export.lower()]
    models = [
        item for item in found if isinstance(item, type) and issubclass(item, transformers.PreTrainedModel)
    ]
    return [model for model in models if model.config_class is transformers.CONFIG_MAPPING[family]]


def build(model_class, config):
    settings = {key: value for key, value in copy.deepcopy(config).items() if key != "architectures"}
    implementations = {"attn_implementation": "eager", "experts_implementation": "eager"}
    return model_class(transformers.AutoConfig.for_model(**settings, **implementations)).eval()


def sample(model, config):
    name, family = type(model).__name__, config["model_type"]
    ids = torch.tensor([[5] * (TOKENS - 1) + [2]])
    if family == "vit":
        return {"pixel_values": torch.zeros(1, config["num_channels"], *[config["image_size"]] * 2)}
    if family in IMAGE_TEXT:
        vision = config["vision_config"]
        ids[0, : 16 if family == "llava" else 4] = config["image_token_index"]
        return {
            "input_ids": ids,
            "pixel_values": torch.zeros(1, vision["num_channels"], *[vision["image_size"]] * 2),
        }
    inputs = {"input_ids": ids[None] if name.endswith("MultipleChoice") else ids}
    if name.endswith(("ForCausalLM", "EncoderModel", "ForTokenClassification")):
        return inputs
    if family == "whisper":
        inputs = {
            "input_features": torch.zeros(1, config["num_mel_bins"], 2 * config["max_source_positions"])
        }
    pair = model.config.is_encoder_decoder and not name.endswith("AudioClassification")
    return inputs | ({"decoder_input_ids": ids} if pair else {})


def forward_flops(model, config):
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        model(**sample(model, config))
    # Rotary tables are left out by convention, and nothing reads SigLIP's pooling head.
    left_out = [
        ops for name, ops in counter.flop_counts.items() if name.endswith(("rotary_emb", "vision_tower.head"))
    ]
    return counter.get_total_flops() - sum(sum(ops.values()) for ops in left_out)


def linear_names(model):
    layers = (torch.nn.Linear, Conv1D)
    return {name.split(".")[-1] for name, module in model.named_modules() if isinstance(module, layers)}


@pytest.mark.parametrize("family", FAMILIES)
def test_every_class_counts_as_in_transformers(family):
    rng = random.Random(family)
    cases = [
        (model_class, random_config(family, rng) | {"architectures": [model_class.__name__]})
        for model_class in model_classes(family) * ROUNDS
    ]
    for _, config in cases:
        config |= (
            {"num_labels": 2}
            if config["architectures"][0].endswith(("QuestionAnswering", "PreTraining"))
            else {}
        )
    ours = answers("describe", [{"model": config, "seq_len": TOKENS} for _, config in cases])
    assert len(ours) >= 2
    for (model_class, config), described in zip(cases, ours, strict=True):
        model = build(model_class, config)
        assert described["params"] == sum(p.numel() for p in model.parameters()), config
        assert described["trainable_params"] == model.num_parameters(only_trainable=True), config
        assert described["forward_flops"] == pytest.approx(forward_flops(model, config), rel=1e-3), config
        if model_class.__name__.endswith("ForCausalLM") and not described["unused_params"]:
            names = {row["name"].split(".")[-1] for row in described["layers"] if row["kind"] == "linear"}
            assert linear_names(model) <= names, config


@pytest.mark.parametrize("family", FAMILIES)
def test_defaults_are_those_of_transformers(family):
    """A config with no sizes gives the same layers and forecast as one that transformers has filled in."""
    # GLM's default heads do not divide its default width.
    bare = {"model_type": family} | ({"head_dim": 128} if family == "glm4_moe" else {})
    full = transformers.AutoConfig.for_model(**copy.deepcopy(bare)).to_dict()
    ours, theirs = answers("describe", [{"model": bare}, {"model": full}])
    assert (ours["layers"], ours["blocks"]) == (theirs["layers"], theirs["blocks"])


@pytest.mark.parametrize(
    "family", ["qwen2", "qwen3", "qwen2_moe", "gemma2", "gemma3_text", "gpt_oss", "olmo3"]
)
def test_windows_fall_on_as_many_layers(family):
    config = {
        "model_type": family,
        "num_hidden_layers": 13,
        "use_sliding_window": True,
        "max_window_layers": 5,
    }
    types = transformers.AutoConfig.for_model(**config).layer_types
    blocks = answers("describe", [{"model": config}])[0]["blocks"]
    assert sum(block["repeat"] for block in blocks if "sliding" in block["name"]) == types.count(
        "sliding_attention"
    )


@pytest.mark.parametrize(
    ("model_class", "targets"),
    [
        (transformers.LlamaForCausalLM, ["q_proj", "v_proj", "absent_proj"]),
        (transformers.Phi3ForCausalLM, "all-linear"),
        (transformers.MistralForCausalLM, r".*\.(gate|up)_proj"),
        (transformers.GPT2LMHeadModel, ["c_proj"]),
        (transformers.BertForMaskedLM, ["query", "attention.output.dense"]),
        (transformers.T5ForConditionalGeneration, ["q", "v"]),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_saved_adapter_trains_what_peft_trains(tmp_path, model_class, targets):
    base = build(model_class, random_config(model_class.config_class.model_type, random.Random(1)))
    base.save_pretrained(tmp_path / "base")
    adapted = get_peft_model(
        model_class.from_pretrained(tmp_path / "base"), LoraConfig(r=5, target_modules=targets)
    )
    adapted.save_pretrained(tmp_path / "adapter")
    described = answer("describe", tmp_path / "adapter")
    assert described["trainable_params"] == adapted.get_nb_trainable_parameters()[0]
    assert described["params"] == base.num_parameters()
    assert not [note for note in described["assumptions"] if note.startswith("Not modelled")]


def test_saved_training_arguments(tmp_path):
    arguments = transformers.TrainingArguments(
        str(tmp_path),
        per_device_train_batch_size=3,
        max_steps=70,
        gradient_checkpointing=True,
        auto_find_batch_size=True,
    )
    path = tmp_path / "args.json"
    path.write_text(arguments.to_json_string())
    ours = answer("estimate", "gpt2", "--device", "H100", "--from", path)
    flags = [
        "--batch-size",
        3,
        "--steps",
        70,
        "--recompute",
        "full",
        "--precision",
        "fp32",
        "--optimizer",
        "adamw",
    ]
    assert ours["total_s"] == answer("estimate", "gpt2", "--device", "H100", *flags)["total_s"]
    (unmodelled,) = (note for note in ours["assumptions"] if note.startswith("Not modelled"))
    assert "auto_find_batch_size=true" in unmodelled
    assert not re.search("learning_rate|seed|adam_beta|checkpointing", unmodelled), unmodelled
