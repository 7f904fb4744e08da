"""What a job trains, against the models that peft really builds."""

import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model
from support import answers

SIZES = {"vocab_size": 96, "hidden_size": 32, "intermediate_size": 40, "num_hidden_layers": 6}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 24}
TOWER = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 3, "num_attention_heads": 2}
TOWER |= {"model_type": "clip_vision_model", "image_size": 28, "patch_size": 14}
MODELS = {
    "llama": ("LlamaForCausalLM", {}),
    "tied": ("LlamaForCausalLM", {"tie_word_embeddings": True}),
    "classifier": ("LlamaForSequenceClassification", {"id2label": {0: "a", 1: "b", 2: "c"}}),
    "qwen3_moe": ("Qwen3MoeForCausalLM", EXPERTS),
    "alternating": ("Qwen3MoeForCausalLM", EXPERTS | {"decoder_sparse_step": 2}),
    "mixtral": ("MixtralForCausalLM", {"num_local_experts": 4}),
    "gpt_oss": ("GptOssForCausalLM", {"num_local_experts": 4}),
    "gpt2": ("GPT2LMHeadModel", {}),
    "llava": (
        "LlavaForConditionalGeneration",
        {"text_config": SIZES | {"model_type": "llama"}, "vision_config": TOWER},
    ),
}
KEYS = {
    "target_modules": "lora_targets",
    "exclude_modules": "lora_exclude",
    "layers_to_transform": "lora_layers",
    "rank_pattern": "lora_ranks",
    "use_dora": "dora",
    "modules_to_save": "modules_to_save",
}
MLP = ["gate_proj", "up_proj", "down_proj"]
CASES = [
    ("llama", {"target_modules": "all-linear", "use_dora": True}),
    ("llama", {"target_modules": ["q_proj", "c_attn", "embed_tokens", "lm_head"]}),
    ("llama", {"target_modules": r"model\.layers\.[1-3]\.(mlp|self_attn)\.(up|q)_proj"}),
    ("llama", {"target_modules": ["layers.2.mlp.up_proj", "model.layers.4.self_attn.o_proj"]}),
    ("llama", {"target_modules": "all-linear", "exclude_modules": r".*layers\.[05]\..*"}),
    ("llama", {"target_modules": MLP, "exclude_modules": ["up_proj"], "layers_to_transform": [0, 4, 5]}),
    ("llama", {"target_modules": MLP, "rank_pattern": {"up_proj": 2, r"layers\.1\..*": 16, "proj": 9}}),
    ("llama", {"target_modules": "all-linear", "modules_to_save": ["mlp", "norm", "input_layernorm"]}),
    ("tied", {"target_modules": ["q_proj"], "modules_to_save": ["embed_tokens", "lm_head"]}),
    ("tied", {"target_modules": ["q_proj"], "modules_to_save": ["lm_head"]}),
    ("classifier", {"target_modules": "all-linear", "task_type": "SEQ_CLS"}),
    ("qwen3_moe", {"target_modules": "all-linear"}),
    ("qwen3_moe", {"target_modules": ["q_proj", *MLP]}),
    ("qwen3_moe", {"target_modules": ["q_proj"], "target_parameters": ["gate_up_proj", "down_proj"]}),
    ("alternating", {"target_modules": ["q_proj", "gate_proj", "up_proj"]}),
    ("mixtral", {"target_modules": ["w1", "w2", "w3"]}),
    ("mixtral", {"target_modules": ["q_proj", *MLP]}),
    ("gpt_oss", {"target_modules": ["q_proj", *MLP]}),
    ("gpt_oss", {"target_modules": ["q_proj"], "target_parameters": ["gate_up_proj", "down_proj"]}),
    ("gpt2", {"target_modules": ["transformer.h.0.attn.c_attn", "mlp.c_proj"]}),
    ("llava", {"target_modules": "all-linear"}),
    ("llava", {"target_modules": r"model.language_model.layers.[\d]+.(mlp|self_attn).(up|q)_proj"}),
    (
        "llava",
        {
            "target_modules": ["q_proj"],
            "layers_to_transform": [1],
            "modules_to_save": ["multi_modal_projector"],
        },
    ),
]


def build(name):
    architecture, more = MODELS[name]
    kind = getattr(transformers, architecture)
    config = kind.config_class(
        **({} if "text_config" in more else SIZES) | more, architectures=[architecture]
    )
    with torch.device("meta"):
        return kind(config), config.to_dict()


def trainable(model):
    return sum(weight.numel() for weight in model.parameters() if weight.requires_grad)


def check(jobs, expected):
    described = answers("describe", jobs)
    assert dict(enumerate(each["trainable_params"] for each in described)) == dict(enumerate(expected))


@pytest.mark.filterwarnings("ignore")
def test_adapters():
    jobs, expected = [], []
    for name, settings in CASES:
        model, config = build(name)
        job = {KEYS[key]: value for key, value in settings.items() if key in KEYS}
        job = {key: [value] if isinstance(value, str) else value for key, value in job.items()}
        job |= {"lora_experts": True} if "target_parameters" in settings else {}
        jobs.append({"model": config, "lora_rank": 4, **job})
        expected.append(trainable(get_peft_model(model, LoraConfig(r=4, **settings))))
    check(jobs, expected)


def test_frozen_modules():
    def layer(name):
        return int(name.split(".")[2]) if ".layers." in name else -1

    cases = [
        ("llama", {"frozen": ["embed_tokens", "mlp"]}, lambda n: "embed" not in n and "mlp" not in n),
        (
            "llama",
            {"unfrozen": ["^lm_head.weight$", "model.layers.[45].mlp"]},
            lambda n: "head" in n or (layer(n) > 3 and "mlp" in n),
        ),
        ("llama", {"last_layers": 2, "unfrozen": ["lm_head"]}, lambda n: layer(n) > 3 or "head" in n),
        ("llava", {"frozen": ["vision_tower"]}, lambda n: "vision" not in n),
        ("llava", {"frozen": ["vision_tower"], "images": 0}, lambda n: "vision" not in n),
        ("alternating", {"first_layers": 3}, lambda n: 0 <= layer(n) < 3),
    ]
    jobs, expected = [], []
    for name, job, trains in cases:
        model, config = build(name)
        jobs.append({"model": config, **job})
        expected.append(sum(weight.numel() for each, weight in model.named_parameters() if trains(each)))
    check(jobs, expected)
