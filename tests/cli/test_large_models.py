"""Fine-tuning, kernels and layouts. Sizes come from the papers named, or from the arithmetic shown."""

import math
import re

import pytest
from support import answer, answers, run

LLAMA = {"model": "llama-2-7b", "device": "A100-SXM4-80GB", "seq_len": 2048, "batch_size": 1}
PARAMS = 6_738_415_616


def estimate(status=0, **keys):
    return answers("estimate", [{**LLAMA, **keys}], status=status)[0]


def memory(**keys):
    return estimate(**keys)["breakdown"]["memory"]


def times(**keys):
    return estimate(**keys)["breakdown"]["time"]


def test_zero_shards_what_rajbhandari_and_others_say():
    # Mixed-precision Adam holds 2 bytes of weights and 12 of masters and moments.
    common = {"devices": 8, "precision": "amp-fp16", "half_weights": True, "grad_accum": 2}
    plain, one, two, three = (memory(zero=stage, **common) for stage in range(4))
    assert (plain["weights_bytes"], plain["gradients_bytes"]) == (2 * PARAMS, 2 * PARAMS)
    assert (plain["optimizer_bytes"], one["optimizer_bytes"]) == (12 * PARAMS, 12 * PARAMS / 8)
    assert two["gradients_bytes"] == 2 * PARAMS / 8
    assert three["weights_bytes"] + three["gradients_bytes"] + three["optimizer_bytes"] == 16 * PARAMS / 8


def test_hybrid_sharding_keeps_a_copy_in_each_group_and_spares_the_network():
    common = {"devices": 32, "zero": 3, "network_gbps": 50, "grad_accum": 4}
    assert memory(shard_group=8, **common)["optimizer_bytes"] == 4 * memory(**common)["optimizer_bytes"]
    assert estimate(shard_group=8, **common)["step_s"] < estimate(**common)["step_s"]


def test_lora_and_a_quantized_base():
    adapters = 32 * 16 * (4096 + 4096) * 2
    lora = memory(lora_rank=16, lora_targets=["q_proj", "v_proj"])
    assert lora["weights_bytes"] == 2 * PARAMS + 4 * adapters
    assert lora["optimizer_bytes"] == 8 * adapters
    linear = 32 * (4 * 4096 * 4096 + 3 * 4096 * 11008)
    for bits in (4, 8):
        held = memory(lora_rank=16, lora_targets=["q_proj", "v_proj"], weight_bits=bits)["weights_bytes"]
        assert held == pytest.approx(linear * bits / 8 + 2 * (PARAMS - linear) + 4 * adapters, rel=0.07)
    assert estimate(lora_rank=16, weight_bits=4)["step_s"] > estimate(lora_rank=16)["step_s"]


def test_small_optimizers_and_offload():
    assert memory(optimizer="adamw-8bit")["optimizer_bytes"] == pytest.approx(2 * PARAMS, rel=0.02)
    assert memory(optimizer="adafactor")["optimizer_bytes"] < 0.05 * PARAMS
    none, optimizer, everything = (
        estimate(zero=3, offload=what) for what in ("none", "optimizer", "parameters")
    )
    assert none["memory_bytes"] > optimizer["memory_bytes"] > everything["memory_bytes"]
    assert none["step_s"] < optimizer["step_s"]
    assert optimizer["offloaded_bytes"] == 16 * PARAMS


def test_saved_activations_follow_korthikanti_and_others():
    # A GPT layer saves s b h (34 + 5 a s / h) bytes, over t with sequence parallelism; selective
    # recomputation drops the second term, and full recomputation keeps 2 s b h.
    s, h, a, layers, t = 2048, 6144, 64, 48, 8
    model = {
        "model_type": "gpt2",
        "n_embd": h,
        "n_head": a,
        "n_layer": layers,
        "n_positions": s,
        "vocab_size": 8,
    }
    job = {"model": model, "framework": "megatron", "attention": "eager", "devices": t, "tensor_parallel": t}
    for recompute, each in [("none", 34 + 5 * a * s / h), ("selective", 34), ("full", 2)]:
        saved = estimate(**job, sequence_parallel=True, recompute=recompute)["saved_for_backward_bytes"]
        assert saved == pytest.approx(layers * s * h * each / t, rel=0.06)


def test_full_recomputation_costs_about_a_forward_pass():
    parts = times(recompute="full", batch_size=4)
    assert 0.25 < parts["recompute_s"] / parts["compute_s"] < 0.4


def test_attention_kernels_and_windows():
    job = {"device": "H100", "seq_len": 16384, "model": "mistral-7b"}
    steps = [estimate(attention=name, **job)["step_s"] for name in ("eager", "flash", "flash2", "flash3")]
    assert steps == sorted(steps, reverse=True)
    model = {"model_type": "mistral", "max_position_embeddings": 32768}
    window, whole = (
        estimate(model={**model, "sliding_window": size}, seq_len=32768, attention="flash2")
        for size in (1024, None)
    )
    assert window["step_s"] < 0.75 * whole["step_s"]


def test_the_loss_on_a_large_vocabulary():
    job = {"model": "gemma-2-9b", "lora_rank": 8, "recompute": "full", "seq_len": 8192}
    plain, fused, chunked = (
        estimate(**job, **switch)["memory_allocated_bytes"]
        for switch in ({}, {"fused_loss": True}, {"chunked_loss": True})
    )
    assert plain > fused > chunked
    assert plain - chunked > 8192 * 256_000 * 8


@pytest.mark.parametrize("chunks", [1, 2, 4])
def test_the_bubble_follows_narayanan_and_others(chunks):
    parts = times(
        framework="megatron", devices=4, pipeline_parallel=4, pipeline_interleave=chunks, grad_accum=16
    )
    assert parts["bubble_s"] / parts["compute_s"] == pytest.approx(3 / (chunks * 16), rel=0.3)


def test_each_kind_of_parallelism_has_its_own_traffic():
    job = {"model": "mixtral-8x7b", "framework": "megatron", "devices": 8, "seq_len": 8192}
    for key in ("tensor_parallel", "context_parallel", "expert_parallel", "pipeline_parallel"):
        assert times(**job)[key + "_s"] == 0
        assert times(**job, **{key: 2})[key + "_s"] > 0
        assert (
            estimate(**job, **{key: 2})["memory_allocated_bytes"] < estimate(**job)["memory_allocated_bytes"]
        )
    overlapped, plain = (times(**job, tensor_parallel=8, tensor_overlap=on) for on in (True, False))
    assert overlapped["tensor_parallel_s"] < plain["tensor_parallel_s"]


def test_tokens_mfu_and_the_mean_length():
    result = estimate(tokens="1B", grad_accum=8, devices=8, zero=3)
    assert result["steps"] == math.ceil(1e9 / (64 * 2048))
    # PaLM's count, 6 for each weight of a product and 12 x layers x width x length, less the masked half.
    flops = 6 * (PARAMS - 32000 * 4096) + 6 * 32 * 4096 * 2048
    assert result["mfu"] == pytest.approx(result["tokens_per_s"] * flops / (8 * 312e12), rel=0.001)
    short = estimate(mean_seq_len=512, attention="flash2")
    assert short["step_s"] == estimate(seq_len=512, attention="flash2")["step_s"]
    assert short["memory_bytes"] == estimate(attention="flash2")["memory_bytes"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"devices": 6, "tensor_parallel": 3}, "attention heads (32); the nearest that can run is 2"),
        ({"devices": 12, "tensor_parallel": 8}, "tensor_parallel 6, or devices 16"),
        ({"devices": 64, "pipeline_parallel": 64}, "layers (32); the nearest that can run is 32"),
        ({"devices": 8, "pipeline_parallel": 8, "pipeline_interleave": 8}, "nearest that can run is 4"),
        ({"devices": 8, "expert_parallel": 2}, "no experts"),
        (
            {"model": "mixtral-8x7b", "devices": 4, "expert_parallel": 8},
            "devices (4); the nearest that can run is 4",
        ),
        ({"devices": 8, "zero": 3, "shard_group": 3}, "nearest that can run is 2"),
        ({"lora_rank": 8, "lora_targets": ["q_prj"]}, "the nearest is q_proj"),
        ({"weight_bits": 4}, "add lora_rank"),
        ({"device": "V100", "attention": "flash2"}, "sdpa"),
        ({"device": "RTX-4090", "devices": 2, "link": "nvlink-bridge"}, "leave link out"),
        ({"device": "H100", "lora_rank": 8, "weight_bits": 4, "precision": "fp8"}, "bf16"),
        ({"batch_size": math.nan}, "batch_size must be a whole number"),
        ({"devices": math.inf}, "devices must be a whole number"),
    ],
)
def test_a_job_that_cannot_run_is_refused_with_the_nearest_that_can(keys, words):
    assert words in estimate(status=1, **keys)["error"]


def test_one_micro_batch_crosses_every_stage_however_they_are_interleaved():
    job = {"framework": "megatron", "optimizer": "none"}
    piped = estimate(**job, devices=8, pipeline_parallel=8, pipeline_interleave=4)
    assert piped["step_s"] > 0.95 * estimate(**job)["step_s"]


def test_mfu_leaves_out_masked_scores():
    result = estimate(
        model="mistral-7b", device="H100", devices=8, context_parallel=8, seq_len=131072, zero=3
    )
    assert result["mfu"] < 0.8


def test_offload_is_priced_only_on_machines_that_hold_it(tmp_path):
    prices = tmp_path / "prices.csv"
    prices.write_text("instance,device,usd_hour,memory_gib\nsmall,L4,1,16\nlarge,L4,2,256\n")
    job = {**LLAMA, "device": "L4", "seq_len": 512, "steps": 10, "offload": "optimizer", "zero": 2}
    assert answers("estimate", [job], "--prices", prices)[0]["offer"]["instance"] == "large"
    flags = ["--seq-len=512", "--steps=10", "--global-batch=1", "--max-devices=1", "--allow=offload"]
    best = answer("plan", "llama-2-7b", *flags, "--prices", prices)["plans"][0]
    assert (best["offer"]["instance"], best["job"]["offload"]) == ("large", "optimizer")


def test_an_8_bit_base_is_slower_than_a_4_bit_one():
    assert (
        estimate(lora_rank=8, weight_bits=8)["step_s"] > 1.1 * estimate(lora_rank=8, weight_bits=4)["step_s"]
    )


def test_old_names_of_lora_targets_still_match():
    job = {"model": "vit-base-patch16-224", "lora_rank": 8, "lora_targets": ["query", "value"]}
    assert answers("describe", [job])[0]["trainable_params"] == 12 * 2 * 8 * (768 + 768)


QLORA = ["llama-3.1-8b", "--lora-rank=16", "--weight-bits=4", "--seq-len=2048", "--tokens=50M"]


def test_a_comparison_names_what_makes_a_device_fit():
    text = run("estimate", *QLORA, "--device=H100,L4,A10G,RTX-4090,T4").stdout
    remedies = re.findall(r"With (.*), it fits safely on: (.*)", text)
    assert {name for _, names in remedies for name in names.split(", ")} == {"L4", "A10G", "RTX-4090", "T4"}
    for flags, names in remedies:
        for name in names.split(", "):
            again = answer("estimate", *QLORA, f"--device={name}", *flags.split())
            assert (again["fits"], again["tight"]) == (True, False)


def test_a_plan_assumes_the_same_quantized_base_as_an_estimate():
    best = answer("plan", *QLORA, "--device=H100", "--global-batch=2", "--max-devices=1")["plans"][0]
    alone = answer("estimate", *QLORA, "--device=H100", f"--batch-size={best['job']['batch_size']}")
    assert best["job"]["half_weights"] == alone["job"]["half_weights"]
