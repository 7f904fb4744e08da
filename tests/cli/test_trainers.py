"""Each trainer's habits. The right values come from those programs' source, or from arithmetic."""

import itertools
import json

import pytest
from support import answer, answers, refusal, run

GIB = 2**30
CONTRACT = [
    "plain",
    "transformers",
    "trl",
    "axolotl",
    "llama-factory",
    "unsloth",
    "torchtune",
    "litgpt",
    "ms-swift",
    "diffusers",
    "torchtitan",
    "composer",
    "nanotron",
    "megatron",
    "megatron-deepspeed",
    "nemo",
    "maxtext",
]
LLAMA = {"model": "llama-3.1-8b", "device": "H100", "batch_size": 1, "seq_len": 2048}


def estimate(job=LLAMA, **keys):
    result = answers("estimate", [{**job, **keys}])[0]
    assert "error" not in result, result
    return result


def held(part, job=LLAMA, **keys):
    return estimate(job, **keys)["breakdown"]["memory"][f"{part}_bytes"]


def params(model):
    return answer("describe", model)["params"]


def test_every_trainer_is_listed_with_where_it_was_read():
    listed = answer("trainers")
    assert sorted(trainer["name"] for trainer in listed) == sorted(CONTRACT)
    assert all(row.get("source") for trainer in listed for row in trainer["rows"] if "traits" in row)
    assert "chunked_logprob.py" in run("trainers", "TRL").stdout
    assert "traincast trainers" in refusal("estimate", "gpt2", "--device", "T4", "--trainer", "trl2")


@pytest.mark.parametrize("trainer", CONTRACT)
@pytest.mark.parametrize("more", [{}, {"framework_version": "2.3"}, {"devices": 8, "zero": 3}])
def test_an_answers_job_gives_the_same_answer(trainer, more):
    first = estimate(trainer=trainer, **more)
    again = estimate(first["job"])
    assert first["job"]["trainer"] == trainer
    assert (again["step_s"], again["memory_bytes"], again["job"]) == (
        first["step_s"],
        first["memory_bytes"],
        first["job"],
    )


@pytest.mark.parametrize(
    ("job", "trainer", "version"),
    [
        (LLAMA, "transformers", "5."),
        ({**LLAMA, "framework_version": "2.8"}, "transformers", "4."),
        ({**LLAMA, "framework": "megatron", "framework_version": "0.12"}, "megatron", "0.12"),
        ({**LLAMA, "framework": "jax"}, "plain", ""),
        ({"model": "resnet50", "device": "T4"}, "plain", ""),
    ],
)
def test_the_trainer_that_is_assumed(job, trainer, version):
    result = estimate(job)
    assert result["job"]["trainer"] == trainer
    assert result["job"].get("trainer_version", "").startswith(version)


def test_false_turns_a_default_off():
    usual, plain = (
        estimate(trainer="trl", **keys)["job"] for keys in ({}, {"chunked_loss": False, "recompute": "none"})
    )
    assert (usual["chunked_loss"], usual["recompute"]) == (True, "full")
    assert (plain["chunked_loss"], plain["recompute"]) == (False, "none")


def test_a_trainer_is_one_row_and_no_code(tmp_path):
    row = {
        "name": "ours",
        "like": "transformers",
        "traits": {"unties_head": True},
        "defaults": {"recompute": "full"},
    }
    job = {**LLAMA, "model": "llama-3.2-1b", "precision": "bf16"}
    (tmp_path / "ours.json").write_text(json.dumps(row))
    ours = estimate(job, trainer=str(tmp_path / "ours.json"))
    assert ours["job"]["trainer"] == row and ours["job"]["recompute"] == "full"
    assert ours["breakdown"]["memory"]["weights_bytes"] - held("weights", job) == 2 * 128256 * 2048
    assert estimate(ours["job"])["step_s"] == ours["step_s"]

    table = [row for trainer in answer("trainers") for row in trainer["rows"]]
    (tmp_path / "trainers.jsonl").write_text("\n".join(map(json.dumps, [{"name": "all"}, *table, row])))
    assert "ours" in run("trainers", env={"TRAINCAST_DATA": tmp_path}).stdout


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"name": "x", "traits": {"updates": "fused"}}, '"update"'),
        ({"name": "x", "traits": {"update": "quick"}}, "foreach"),
        ({"name": "x", "like": "trainer"}, "traincast trainers"),
        ({"name": "x", "defaults": {"model": "gpt2"}}, "in the job"),
        ({"name": "x", "before": 4.5}, "in quotes"),
        ([], "one JSON object"),
    ],
)
def test_a_bad_row_is_refused_with_its_file(row, words, tmp_path):
    (tmp_path / "row.json").write_text(json.dumps(row))
    message = refusal("estimate", "gpt2", "--device", "T4", "--trainer", tmp_path / "row.json")
    assert "row.json" in message and words in message


EXPERTS = {
    "model": "qwen3-30b-a3b",
    "device": "RTX-4090",
    "lora_rank": 16,
    "recompute": "full",
    "batch_size": 1,
    "seq_len": 1024,
}


def test_bitsandbytes_leaves_fused_experts_in_16_bits():
    # 59,705,290,752 bytes on the meta device, with transformers 5.17.
    assert held("weights", EXPERTS, weight_bits=4) == pytest.approx(59_705_290_752, rel=0.005)
    assert not estimate(EXPERTS, weight_bits=4)["fits"]
    for keys in ({"trainer_version": "4.57"}, {"trainer": "axolotl", "quantize_experts": True}):
        assert held("weights", EXPERTS, weight_bits=4, **keys) < 18 * GIB


def test_only_transformers_4_loops_over_experts():
    job = {**EXPERTS, "device": "H200", "seq_len": 2048, "chunked_loss": True}
    grouped, compiled, looped = (
        estimate(job, **keys)["step_s"] for keys in ({}, {"compile": True}, {"trainer_version": "4.57"})
    )
    assert compiled < grouped < 3 * compiled
    assert looped > 5 * grouped


@pytest.mark.parametrize("sharding", ["fsdp1", "fsdp2"])
def test_the_trainer_accumulates_whole_gradients_under_fsdp(sharding):
    job = {**LLAMA, "model": "llama-3-70b", "devices": 32, "zero": 3, "recompute": "full", "grad_accum": 8}
    whole = 2 * params("llama-3-70b")
    assert held("gradients", job, sharding=sharding) == whole
    assert not estimate(job, sharding=sharding)["fits"]
    assert held("gradients", job, sharding="deepspeed") == whole / 32
    assert held("gradients", job, sharding=sharding, trainer="torchtitan") == 2 * whole / 32


def test_offloading_weights_alone_leaves_the_state():
    job = {
        **LLAMA,
        "device": "A100-40GB",
        "devices": 2,
        "zero": 3,
        "sharding": "deepspeed",
        "recompute": "full",
    }
    assert held("optimizer", job, offload="parameters-only") == 12 * params("llama-3.1-8b") / 2
    assert (
        held("optimizer", job, offload="parameters") == held("weights", job, offload="parameters-only") == 0
    )


def test_trl_chunks_its_loss():
    job = {"model": "gemma-3-1b", "device": "A100-80GB", "batch_size": 8, "seq_len": 4096, "trainer": "trl"}
    logits = 8 * 4096 * 262144
    new, old = (estimate(job, **keys)["memory_allocated_bytes"] for keys in ({}, {"trainer_version": "0.24"}))
    assert new < 4 * logits and old > 12 * logits


@pytest.mark.parametrize(("keys", "each"), [({}, 2), ({"upcast_base": True}, 4)])
def test_a_base_is_held_as_it_was_loaded(keys, each):
    assert held("weights", lora_rank=1, **keys) == pytest.approx(each * params("llama-3.1-8b"), rel=0.002)


def test_who_prepares_a_quantized_base():
    trainers = {"plain": True, "transformers": True, "trl": False, "axolotl": False, "unsloth": False}
    job = {**LLAMA, "lora_rank": 8, "weight_bits": 4, "precision": "amp-bf16"}
    assert {
        name: estimate(job, trainer=name)["job"].get("upcast_base", False) for name in trainers
    } == trainers


@pytest.mark.parametrize("keys", [{"liger": True}, {"chunked_loss": True, "fused_norm": True}])
def test_ligers_piece_of_logits_does_not_follow_the_vocabulary(keys):
    job = {"model": "qwen2.5-0.5b", "device": "RTX-4090", "precision": "bf16", "recompute": "full"}
    assert estimate(job, batch_size=128, seq_len=1024, **keys)["fits"]


def test_megatron_cores_version_is_not_pytorchs():
    job = {**LLAMA, "framework": "megatron", "attention": "sdpa"}
    assert estimate(job)["step_s"] == estimate(job, framework_version="0.12")["step_s"]


def test_a_mask_denies_sdpa_its_flash_kernel():
    windowed = {
        "model": {"model_type": "mistral", "sliding_window": 1024},
        "device": "A100",
        "batch_size": 1,
        "seq_len": 16384,
    }
    assert estimate(windowed)["step_s"] > 1.5 * estimate(windowed, attention="flash2")["step_s"]
    job = {**LLAMA, "device": "A100", "batch_size": 2}
    full, padded = (
        estimate(job, **keys)["step_s"]
        for keys in ({"seq_len": 8192}, {"seq_len": 9000, "mean_seq_len": 8192})
    )
    assert padded > 1.2 * full
    assert estimate(job, seq_len=9000, mean_seq_len=8192, packing=True)["step_s"] == full


def test_deepspeeds_hooks_put_a_floor_under_each_pass():
    job = {**LLAMA, "model": "qwen2.5-1.5b", "seq_len": 64, "devices": 2, "zero": 3}
    hooked, layered = (
        estimate(job, sharding=name)["breakdown"]["time"]["host_s"] for name in ("deepspeed", "fsdp2")
    )
    assert hooked > 2 * layered


def test_partial_recomputation_lies_between_none_and_all():
    none, half, whole = (estimate(**keys) for keys in ({}, {"recompute_share": 0.5}, {"recompute": "full"}))
    for key in ("step_flops", "saved_for_backward_bytes"):
        assert half[key] == pytest.approx((none[key] + whole[key]) / 2, rel=0.01)


def test_offloaded_activations_are_the_layers_inputs():
    inputs = 32 * 2048 * 4096 * 2
    job = {**LLAMA, "precision": "bf16", "recompute": "full", "lora_rank": 8}
    kept, sent = (estimate(job, offload_activations=on) for on in (False, True))
    assert sent["offloaded_bytes"] == pytest.approx(inputs, rel=0.01)
    assert kept["memory_allocated_bytes"] - sent["memory_allocated_bytes"] == pytest.approx(inputs, rel=0.05)


def test_an_update_inside_the_backward_pass_keeps_no_gradients():
    job = {**LLAMA, "precision": "bf16", "recompute": "full", "seq_len": 128}
    usual, inside = (
        estimate(job, optimizer_in_backward=on)["memory_allocated_bytes"] for on in (False, True)
    )
    assert usual - inside > 0.8 * 2 * params("llama-3.1-8b")


def test_narrow_formats_need_their_hardware():
    job = {**LLAMA, "device": "B200", "trainer": "nemo", "seq_len": 8192}
    steps = [estimate(job, precision=name)["step_s"] for name in ("amp-bf16", "mxfp8", "nvfp4")]
    assert steps == sorted(steps, reverse=True)
    assert "nearest that it has is fp8" in refusal(
        "estimate", "gpt2", "--device", "H100", "--precision", "nvfp4"
    )


def test_a_power_cap_slows_the_card_and_bounds_its_draw():
    job = {"model": "resnet50", "device": "A40", "batch_size": 128, "steps": 1000}
    free, loose, capped = (
        estimate(job, **keys) for keys in ({}, {"power_limit_w": 300}, {"power_limit_w": 100})
    )
    assert free["step_s"] == loose["step_s"] < capped["step_s"] / 1.5
    assert capped["energy_kwh"] <= 0.1 * capped["total_s"] / 3600 * 1.001


def test_cuda_graphs_take_the_host_out():
    job = {"model": "resnet18", "device": "H100", "batch_size": 1}
    assert (
        estimate(job, cuda_graphs=True)["breakdown"]["time"]["host_s"]
        == 0
        < estimate(job)["breakdown"]["time"]["host_s"]
    )


def test_the_step_can_be_seen(tmp_path):
    words = ("estimate", "llama-3.1-8b", "--device", "H100", "--devices", 8, "--zero", 3, "--batch-size", 2)
    result = answer(*words, "--explain", "--chrome-trace", tmp_path / "step.json")
    explain, phases = result["explain"], result["phases"]
    assert [phase["name"] for phase in phases] == ["train", "update"]
    assert sum(phase["seconds"] for phase in phases) == pytest.approx(result["step_s"], rel=0.05)
    assert max(phase["peak_bytes"] for phase in phases) == pytest.approx(result["memory_allocated_bytes"])
    assert max(bytes for _, bytes in explain["memory"]["points"]) == pytest.approx(
        result["memory_allocated_bytes"], rel=0.001
    )
    assert explain["kernels"][0]["module"].startswith("mlp.") and explain["kernels"][0]["limit"] == "compute"
    assert explain["collectives"][0]["limit"] == "NVLink4"
    assert 0.6 < sum(tensor["bytes"] for tensor in explain["tensors"]) / result["memory_allocated_bytes"] <= 1

    events = json.loads((tmp_path / "step.json").read_text())["traceEvents"]
    kernels = [event for event in events if event["ph"] == "X" and event["tid"] == 2]
    parts = result["breakdown"]["time"]
    assert sum(event["dur"] for event in kernels) / 1e6 == pytest.approx(
        parts["compute_s"] + parts["optimizer_s"]
    )
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-3 for a, b in itertools.pairwise(kernels))
    assert "Bound by" in run(*words, "--explain").stdout


def test_habits_cannot_depend_on_the_batch():
    row = '{"name": "ours", "like": "plain", "when": {"batch_size": 2}, "traits": {"update": "fused"}}'
    assert "cannot depend" in refusal("estimate", "gpt2", "--device", "L4", "--trainer", row)
