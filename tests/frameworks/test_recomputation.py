"""The share of a layer that checkpointing runs again, against PyTorch's own count of it."""

import pytest
import torch
import transformers
from support import answers
from torch.utils.flop_counter import FlopCounterMode

CONFIGS = {
    "llama": transformers.LlamaConfig(hidden_size=8192, intermediate_size=32768, num_hidden_layers=2),
    # Its layers end in dropout, whose mask the backward pass needs.
    "gpt2": transformers.GPT2Config(n_embd=8192, n_head=32, n_layer=2),
}


def flops_of_a_step(config, checkpointing):
    with torch._subclasses.FakeTensorMode():
        model = transformers.AutoModel.from_config(config).train()
        if checkpointing:
            model.gradient_checkpointing_enable(checkpointing)
        with FlopCounterMode(display=False) as counter:
            model(input_ids=torch.zeros(1, 256, dtype=torch.long), use_cache=False)[0].sum().backward()
    return counter.get_total_flops()


@pytest.mark.parametrize("family", CONFIGS)
def test_checkpointing_stops_at_the_last_saved_tensor(family):
    config = CONFIGS[family]
    plain, whole, stopped = (
        flops_of_a_step(config, way) for way in (None, {"use_reentrant": True}, {"use_reentrant": False})
    )
    # In fp32 the products take nearly all the time. PyTorch 2.0 could not yet stop early.
    job = {"model": config.to_dict(), "device": "A100", "precision": "fp32", "seq_len": 256, "batch_size": 32}
    job["trainer"] = "plain"  # transformers of that age asks for the reentrant kind
    old, new = (
        result["breakdown"]["time"]["recompute_s"]
        for result in answers(
            "estimate", [{**job, "recompute": "full", "framework_version": v} for v in ("2.0", "2.1")]
        )
    )
    assert new / old == pytest.approx((stopped - plain) / (whole - plain), abs=0.02)
