"""A traced Hugging Face module must forecast like its config."""

import peft
import pytest
import torch
import transformers
from package import traincast

SIZES = {"hidden_size": 1024, "num_hidden_layers": 4, "num_attention_heads": 16, "vocab_size": 32000}
DECODER = {**SIZES, "intermediate_size": 4096, "num_key_value_heads": 4}
FAMILIES = {
    "LlamaForCausalLM": DECODER,
    "Qwen3ForCausalLM": DECODER,
    "MixtralForCausalLM": DECODER,
    "GPT2LMHeadModel": {"n_embd": 1024, "n_layer": 4, "n_head": 16},
    "BertForMaskedLM": SIZES,
}
JOB = {"seq_len": 512, "batch_size": 16, "device": "A100", "optimizer": "adamw"}


def build(name):
    kind = getattr(transformers, name)
    with torch.device("meta"):
        return kind(kind.config_class(**FAMILIES[name], architectures=[name]))


@pytest.mark.parametrize("name", FAMILIES)
def test_a_module_forecasts_like_its_config(name):
    module = build(name)
    traced, read = (traincast.describe(model, seq_len=512) for model in (module, module.config))
    assert traced.params == module.num_parameters()
    assert (traced.active_params, traced.forward_flops) == (read.active_params, read.forward_flops)
    for job in JOB, {**JOB, "devices": 2, "tensor_parallel": 2}:
        traced, read = (traincast.estimate(model, **job) for model in (module, module.config))
        assert traced.step_s == pytest.approx(read.step_s, rel=0.05)
        assert traced.memory_bytes == pytest.approx(read.memory_bytes, rel=0.05)


def test_a_tokenizers_batch_with_labels_and_checkpointing():
    module, ids = build("LlamaForCausalLM"), torch.randint(32000, (3, 512))
    module.gradient_checkpointing_enable()
    batch = transformers.BatchEncoding(
        {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": ids}
    )
    traced = traincast.estimate(module, example_inputs=batch, **JOB)
    read = traincast.estimate(module.config, recompute="full", **JOB)
    assert traced.step_s == pytest.approx(read.step_s, rel=0.05)
    assert traced.memory_bytes == pytest.approx(read.memory_bytes, rel=0.05)


def test_peft_adapters():
    module = build("LlamaForCausalLM")
    base = traincast.describe(module, seq_len=512)
    adapted = peft.get_peft_model(module, peft.LoraConfig(r=8, target_modules=["q_proj", "v_proj"]))
    result = traincast.describe(adapted, seq_len=512)
    assert (result.trainable_params, result.params) == adapted.get_nb_trainable_parameters()
    assert result.forward_flops == base.forward_flops + 2 * 512 * result.trainable_params
    traced = traincast.estimate(adapted, **JOB)
    read = traincast.estimate(module.config, lora_rank=8, lora_targets=["q_proj", "v_proj"], **JOB)
    assert traced.step_s == pytest.approx(read.step_s, rel=0.15)
    assert traced.memory_bytes == pytest.approx(read.memory_bytes, rel=0.15)
