"""Every family and head against the models that transformers really builds."""

import copy
import os
import random
import re

import pytest
import torch
import transformers
from hf_families import FAMILIES, FORMS, build, job_keys, model_classes, random_config, sample, shortened
from peft import LoraConfig, get_peft_model
from support import answer, answers
from torch.utils.flop_counter import FlopCounterMode
from transformers.pytorch_utils import Conv1D

ROUNDS = int(os.environ.get("TRAINCAST_TEST_ROUNDS", "2"))
# Heads with no row, which are traced.
TRACED = (
    "Backbone",
    "ForXVector",
    "ForAudioFrameClassification",
    "Wav2Vec2ForPreTraining",
    "Wav2Vec2ForMaskedLM",
)
# Pixtral's eager code scores the pairs between a sample's images too, and Mllama makes a mask by a product.
TOLERANCES = {"mistral3": 0.06, "mllama": 0.005}
SCANS = ("selective_scan", "chunk_scan", "delta_rule", "short_conv")


def forward_flops(model, config):
    """Less what PyTorch spells out in its own way: scans and short convolutions."""
    model.requires_grad_(False)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        model(**sample(model, config))
    totals = {
        name.partition(".")[2]: sum(ops.values()) for name, ops in counter.flop_counts.items() if "." in name
    }
    # Rotary tables are left out by convention, and nothing reads SigLIP's pooling head.
    unread = ("rotary_emb", "vision_tower.head") + (
        ("vision_model.head",) if "Classif" in type(model).__name__ else ()
    )
    left_out = sum(flops for name, flops in totals.items() if name.endswith(unread))
    for name, module in model.named_modules():
        if hasattr(module, "A_log") or type(module).__name__.endswith(("ShortConv", "LightConv1d")):
            linear = [child for child, part in module.named_modules() if isinstance(part, torch.nn.Linear)]
            left_out += totals[name] - sum(totals.get(f"{name}.{child}", 0) for child in linear)
    return counter.get_total_flops() - left_out


def our_flops(described):
    # Mamba multiplies by dt_proj's weight without calling that module.
    return sum(
        row["forward_flops"]
        for row in described["layers"]
        if row["kind"] not in SCANS and "dt_proj" not in row["name"]
    )


def without_indexes(name):
    return (
        re.sub(r"(layers?|h|blocks?|list|projections)\.\d+", r"\1", name).removesuffix(".linear").strip(".")
    )


def linear_names(model):
    layers = (torch.nn.Linear, Conv1D)
    return {without_indexes(name) for name, module in model.named_modules() if isinstance(module, layers)}


def our_linear_names(described):
    paths = [block["path"] for block in described["blocks"]]
    rows = [row for row in described["layers"] if row["kind"] == "linear"]
    return {without_indexes(f"{paths[row['block']]}.{row['name']}") for row in rows}


@pytest.mark.parametrize("family", FAMILIES)
def test_every_class_counts_as_in_transformers(family):
    rng = random.Random(family)
    classes = [found for found in model_classes(family) if not found.__name__.endswith(TRACED)]
    cases = [
        (model_class, random_config(family, rng) | {"architectures": [model_class.__name__]})
        for model_class in classes * ROUNDS
    ]
    for _, config in cases:
        config |= (
            {"num_labels": 2}
            if config["architectures"][0].endswith(("QuestionAnswering", "PreTraining"))
            else {}
        )
    ours = answers("describe", [{"model": config} | job_keys(config) for _, config in cases])
    assert len(ours) >= 2
    for (model_class, config), described in zip(cases, ours, strict=True):
        model = build(model_class, config)
        assert described["family"] == family and "head" in described
        assert described["params"] == sum(p.numel() for p in model.parameters()), config
        assert described["trainable_params"] == model.num_parameters(only_trainable=True), config
        tolerance = TOLERANCES.get(family, 1e-3)
        assert our_flops(described) == pytest.approx(forward_flops(model, config), rel=tolerance), config
        whole = not described["unused_params"] and all(row["kind"] != "idle" for row in described["layers"])
        decoder = model_class.__name__.endswith(("ForCausalLM", "ForConditionalGeneration"))
        if (
            decoder
            and whole
            and FORMS[family] in ("TEXT", "IMAGE_TEXT")
            and "cls" not in dict(model.named_children())
        ):
            assert linear_names(model) <= our_linear_names(described), config


@pytest.mark.parametrize("family", FAMILIES)
def test_defaults_are_those_of_transformers(family):
    """A config with no sizes gives the same layers as one that transformers has filled in and saved."""
    # What these have no default for.
    needed = {
        "deepseek_v2": {"num_experts_per_tok": 6},
        "nemotron_h": {"hybrid_override_pattern": "ME*-"},
        "gemma4": {"vision_config": {}, "audio_config": {}},
    }
    bare = {"model_type": family} | needed.get(family, {})
    full = transformers.AutoConfig.for_model(**copy.deepcopy(bare)).to_dict()
    media = {"images": 1, "seq_len": 4096} if FORMS[family] == "IMAGE_TEXT" else {}
    ours, theirs = answers("describe", [{"model": bare} | media, {"model": full} | media])
    assert (ours["layers"], ours["blocks"]) == (theirs["layers"], theirs["blocks"])


@pytest.mark.parametrize("family", ["glm4_moe", "mistral", "qwen2", "phi3"])
def test_heads_need_not_divide_the_width_where_transformers_allows_it(family):
    config = {"model_type": family, "hidden_size": 100, "num_attention_heads": 8, "num_key_value_heads": 2}
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(**config))
    assert answers("describe", [{"model": config}])[0]["params"] == model.num_parameters()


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


@pytest.mark.parametrize(
    ("name", "layers"),
    [
        ("mamba-130m", 1),
        ("falcon-h1-3b", 1),
        ("granite-4.0-h-micro", 6),
        ("qwen3.5-0.8b", 4),
        ("lfm2-1.2b", 3),
    ],
)
def test_scans_count_as_in_pytorch_at_real_widths(name, layers):
    config = shortened(name, layers)
    with torch.device("meta"):
        model = build(getattr(transformers, config["architectures"][0]), config).requires_grad_(False)
        with FlopCounterMode(display=False) as counter:
            model(input_ids=torch.zeros(1, 128, dtype=torch.long))
    ours = answers("describe", [{"model": config, "seq_len": 128}])[0]
    assert ours["forward_flops"] == pytest.approx(counter.get_total_flops(), rel=0.01)
