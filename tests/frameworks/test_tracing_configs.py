"""Configs that no row covers are built and traced by the user's own transformers."""

import json
import subprocess
import sys

import pytest
import torch
import transformers
from package import traincast
from support import ROOT, TRAINCAST, answer, answers, refusal
from traincast.tracing.request import Request
from traincast.tracing.sources import build, trace_built

SMALL = {"hidden_size": 64, "num_hidden_layers": 2, "vocab_size": 200}
HEADS = {**SMALL, "num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 96}
OWN_CODE = """
import pathlib
from transformers import LlamaConfig, LlamaForCausalLM

pathlib.Path({mark!r}).touch()

class OwnConfig(LlamaConfig):
    model_type = "own"

class OwnForCausalLM(LlamaForCausalLM):
    config_class = OwnConfig
"""


def trace(model_type, config, **sizes):
    request = Request("transformers", config={"model_type": model_type, **config}, **{"seq_len": 96, **sizes})
    return trace_built(build(request), request)


def ops_of(document, kind):
    return [op for block in document["blocks"] for op in block["ops"] if op["kind"] == kind]


def test_a_sample_of_the_sweep():
    types = ["albert", "helium", "moonshine", "paddleocr_vl"]
    command = [
        sys.executable,
        ROOT / "scripts/sweep-transformers",
        "--traced",
        "--traincast",
        TRAINCAST,
        *types,
    ]
    printed = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    assert "4 right (100.0%; 0 by parameters only), 0 refused, 0 wrong" in printed


def test_scans_are_their_fused_kernels():
    sizes = {"num_heads": 8, "head_dim": 16, "n_groups": 2, "state_size": 32, "chunk_size": 48}
    document = trace("mamba2", SMALL | sizes | {"time_step_limit": [0.0, None]})
    (scan,), (conv,) = ops_of(document, "chunk_scan"), ops_of(document, "short_conv")
    assert [scan[key] for key in ("heads", "value_width", "key_heads", "key_width", "chunk")] == list(
        sizes.values()
    )
    assert (conv["shape"], conv["taps"], len(scan["weights"])) == ([96, 128 + 2 * 2 * 32], 4, 4)
    assert not ops_of(document, "matmul")


def test_delta_nets_and_experts():
    sizes = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "num_hidden_layers": 4}
    document = trace("qwen3_next", HEADS | sizes)
    assert len(ops_of(document, "delta_rule")) == len(ops_of(document, "attention")) == 1
    described = traincast.describe(document)
    assert described.params - described.active_params == 4 * (8 - 2) * 3 * 64 * 32
    assert not ops_of(document, "matmul")


def test_windows_and_sinks_stay_in_one_attention():
    document = trace("gpt_oss", HEADS | {"num_local_experts": 4, "sliding_window": 16})
    assert [(op.get("window"), len(op["weights"])) for op in ops_of(document, "attention")] == [
        (16, 1),
        (None, 1),
    ]


def test_a_loop_over_experts_counts_one_expert_for_each_token():
    sizes = {
        "d_model": 32,
        "d_ff": 48,
        "d_kv": 8,
        "num_heads": 4,
        "num_layers": 2,
        "num_decoder_layers": 2,
        "vocab_size": 100,
    }
    sparse = {"num_experts": 4, "num_sparse_encoder_layers": 1, "num_sparse_decoder_layers": 1}
    routed, dense = (
        traincast.describe(trace(name, sizes | more))
        for name, more in (("switch_transformers", sparse), ("t5", {}))
    )
    routers = 2 * 32 * 4
    assert routed.forward_flops == dense.forward_flops + 2 * 96 * routers
    assert routed.active_params == dense.params + routers


def test_an_image_becomes_tokens():
    vision = {"depth": 1, "embed_dim": 32, "hidden_size": 64, "num_heads": 2}
    rope = {"rope_type": "default", "mrope_section": [2, 3, 3], "rope_theta": 1e4}
    config = {
        "text_config": HEADS | {"rope_parameters": rope},
        "vision_config": vision,
        "image_token_id": 100,
    }
    document = trace("qwen2_vl", config, input=[3, 112, 168], images=2)
    assert [op["queries"] for op in ops_of(document, "attention")] == [8 * 12, 8 * 12, 96]
    assert document["facts"]["towers"]["vision"] == ["model.visual"]
    with pytest.raises(traincast.InputError, match="makes 120 tokens"):
        trace("qwen2_vl", config, input=[3, 112, 168], images=5)


def test_the_checkpoints_dtype_does_not_matter():
    sizes = {"d_model": 48, "encoder_layers": 1, "decoder_layers": 1}
    assert trace("whisper", sizes | {"torch_dtype": "float16"}) == trace("whisper", sizes)


def test_a_kernels_name_never_reaches_the_loader(monkeypatch):
    asked, choose = [], transformers.PreTrainedModel._check_and_adjust_attn_implementation

    def watch(self, attn_implementation, *args, **kwargs):
        asked.append(attn_implementation)
        return choose(self, None, *args, **kwargs)

    monkeypatch.setattr(transformers.PreTrainedModel, "_check_and_adjust_attn_implementation", watch)
    keys = dict.fromkeys(
        ["attn_implementation", "_attn_implementation", "_attn_implementation_internal"], "org/kernel"
    )
    trace("llama", HEADS | keys)
    assert asked and "org/kernel" not in asked


@pytest.mark.parametrize(
    ("config", "sizes", "words"),
    [
        ({"num_hidden_layers": 10**9}, {}, "over the limit of 1000 layers"),
        ({"architectures": ["LlamaForDancing"]}, {}, "no class LlamaForDancing"),
        ({}, {"images": 1}, "takes no image"),
        ({}, {"decoder_seq_len": 8}, "no separate decoder"),
    ],
)
def test_refusals(config, sizes, words):
    with pytest.raises(traincast.InputError, match=words):
        trace("llama", HEADS | config, **sizes)


def test_a_repositorys_code_runs_only_when_trusted(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    folder, mark = tmp_path / "own", tmp_path / "ran"
    folder.mkdir()
    (folder / "modeling_own.py").write_text(OWN_CODE.format(mark=str(mark)))
    classes = {"AutoConfig": "modeling_own.OwnConfig", "AutoModelForCausalLM": "modeling_own.OwnForCausalLM"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes, **HEADS}))
    assert "--trust-code" in refusal("describe", folder)
    assert not mark.exists()
    with torch.device("meta"):
        expected = transformers.LlamaForCausalLM(transformers.LlamaConfig(**HEADS)).num_parameters()
    assert answer("describe", folder, "--trust-code")["params"] == expected
    mark.unlink()
    (again,) = answers("describe", [{"model": str(folder)}], "--trust-code")
    assert again["params"] == expected and not mark.exists()  # it came from the cache
