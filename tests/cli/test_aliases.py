"""The words that people type give the same jobs as our own keys."""

import re

import pytest
from support import answer, refusal, run


def job(flags):
    return answer("estimate", "gpt2", *flags.split())["job"]


@pytest.mark.parametrize(
    ("typed", "ours"),
    [
        ("--gpu H100 --gpus 8", "--device H100 --devices 8"),
        ("--gpus H100:8", "--device H100 --devices 8"),
        ("--gpu 8xH100", "--device H100 --devices 8"),
        ("--device gpu:a100:4", "--device gpu:a100 --devices 4"),
        ("--device v5e-256", "--device TPU-v5e --devices 256"),
        ("--device tpu-v5p-128", "--device TPU-v5p --devices 64"),
        ("--gpu H100 --nodes 2", "--device H100 --devices 16 --devices-per-node 8"),
        ("--gpu H100 --nnodes 2 --gpus-per-node 4", "--device H100 --devices 8 --devices-per-node 4"),
        ("--gpu H100 --num-gpus 8 --nodes 2", "--device H100 --devices 8 --devices-per-node 4"),
        (
            "--gpu L4 --micro-batch-size 2 --gradient-accumulation-steps 4 --max-length 128",
            "--device L4 --batch-size 2 --grad-accum 4 --seq-len 128",
        ),
        ("--gpu L4 --gradient-checkpointing", "--device L4 --recompute full"),
        ("--gpu L4 --gradient_checkpointing false", "--device L4 --recompute none"),
        ("--gpu L4:2 --fsdp", "--device L4 --devices 2 --zero 3 --sharding fsdp2"),
        ("--gpu L4 --lora", "--device L4 --lora-rank 16"),
        ("--gpu L4 --lora-r 64 --qlora", "--device L4 --lora-rank 64 --weight-bits 4"),
        (
            "--gpu H100:4 --framework megatron --tp 2 --pp 2",
            "--device H100 --devices 4 --framework megatron --tensor-parallel 2 --pipeline-parallel 2",
        ),
        ("--gpu L4 --precision bf16-mixed", "--device L4 --precision amp-bf16"),
        ("--gpu L4 --precision 32 --optim adamw_torch", "--device L4 --precision fp32 --optimizer adamw"),
    ],
)
def test_an_alias_gives_the_same_job(typed, ours):
    assert job(typed) == job(ours)


def test_counts_that_disagree_are_refused():
    assert "means 256 devices" in refusal("estimate", "gpt2", "--device=v5e-256", "--devices=8")
    assert "do not fill 3 nodes" in refusal("estimate", "gpt2", "--gpus=H100:8", "--nodes=3")


def test_only_a_likely_typo_gets_a_suggestion():
    assert "the nearest is batch_size" in refusal("estimate", "gpt2", "--batch-szie=1", status=2)
    assert "the nearest is estimate" in refusal("estimat", status=2)
    assert "the nearest is adamw" in refusal("estimate", "gpt2", "--optimizer=adamww")
    assert "nearest" not in refusal("estimate", "gpt2", "--learning-rate=1", status=2)
    assert "nearest" not in refusal("estimate", "gpt2", "--optimizer=soap")


def test_help_leads_with_everyday_commands_and_lists_the_keys_once():
    assert re.findall(r"^  (\w+)  ", run("--help").stdout, re.MULTILINE)[:3] == ["estimate", "plan", "pilot"]
    assert re.search(r"^Adapters\n  --lora-rank", run("estimate", "--help").stdout, re.MULTILINE)
    assert "  --lora-rank" not in run("pilot", "--help").stdout


def test_a_pattern_of_modules_stays_whole():
    def trained(targets):
        return answer("describe", "llama-2-7b", "--lora", "--target-modules", targets)["trainable_params"]

    assert trained(r".*\.(q_proj|v_proj)") == trained(".*[qv]_proj") == trained("q_proj,v_proj")
