"""The bytes that we say a forward pass saves, against those that PyTorch's autograd really holds."""

import peft
import pytest
import torch
import transformers
from support import answers

BATCH, LENGTH = 2, 128
SIZES = {"num_hidden_layers": 3, "num_attention_heads": 4, "hidden_size": 128, "vocab_size": 500}
MODELS = {
    "llama": (
        transformers.LlamaForCausalLM,
        {"intermediate_size": 352, "num_key_value_heads": 2},
        ["q_proj", "v_proj"],
    ),
    "gpt2": (transformers.GPT2LMHeadModel, {"bos_token_id": 0, "eos_token_id": 0}, ["c_attn"]),
    "bert": (transformers.BertForMaskedLM, {"intermediate_size": 512}, ["query", "value"]),
}


def saved_by_pytorch(model, monkeypatch):
    # A GPU's dropout keeps a mask of one byte an element; the CPU's would keep a float.
    def dropout(x, p=0.5, training=True, inplace=False):
        return torch.native_dropout(x, p, True)[0] if p > 0 else x

    monkeypatch.setattr(torch.nn.functional, "dropout", dropout)
    weights = {weight.untyped_storage().data_ptr() for weight in model.parameters()}
    saved = {}

    def keep(tensor):
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in weights:
            saved[storage.data_ptr()] = storage
        return tensor

    ids = torch.randint(500, (BATCH, LENGTH))
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        model.train()(input_ids=ids, labels=ids)
    return sum(storage.nbytes() for storage in saved.values())


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("targets", [None, "chosen", "all-linear"])
@pytest.mark.parametrize("family", MODELS)
def test_saved_bytes(family, targets, precision, monkeypatch):
    model_class, sizes, chosen = MODELS[family]
    config = model_class.config_class(**SIZES, **sizes, use_cache=False, attn_implementation="eager")
    model = model_class(config).to(torch.float32 if precision == "fp32" else torch.bfloat16)
    job = {
        "model": config.to_dict(),
        "seq_len": LENGTH,
        "batch_size": BATCH,
        "attention": "eager",
        "precision": precision,
    }
    if targets:
        targets = chosen if targets == "chosen" else targets
        model = peft.get_peft_model(
            model, peft.LoraConfig(r=8, target_modules=targets, fan_in_fan_out=family == "gpt2")
        )
        job.update(lora_rank=8, lora_targets=targets)
    ours = answers("estimate", [job], "--device", "A100")[0]["saved_for_backward_bytes"]
    # Under LoRA the first layer saves a little less than the others, which a repeated block does not show.
    assert ours == pytest.approx(saved_by_pytorch(model, monkeypatch), rel=0.08 if targets else 0.03)
