"""PyTorch exports the models, and its counts judge ours."""

import pytest
import torch
import transformers
from support import answer
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

pytestmark = pytest.mark.filterwarnings("ignore")

SIZES = {"vocab_size": 100, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
SIZES |= {"intermediate_size": 64, "use_cache": False, "tie_word_embeddings": False}
IDS = torch.ones(2, 12, dtype=torch.long)


class Masked(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids):
        return self.model(input_ids=ids, attention_mask=ids > 0)[0]


def image_layers():
    stem = nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect", bias=False), nn.BatchNorm2d(8), nn.SiLU()
    grow = nn.Upsample(scale_factor=2), nn.ConvTranspose2d(8, 8, 3, 2, 1, 1), nn.GroupNorm(2, 8), nn.PReLU(8)
    shrink = (
        nn.PixelShuffle(2),
        nn.Mish(),
        nn.AvgPool2d(3, 2, ceil_mode=True),
        nn.Flatten(),
        nn.Linear(512, 7),
    )
    return nn.Sequential(*stem, *grow, *shrink, nn.GELU("tanh")), torch.zeros(2, 3, 4, 4)


def cloned_and_shared_layers():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 4, 64, batch_first=True), 2, None, False)
    shared = nn.Linear(32, 32)
    return nn.Sequential(encoder, shared, nn.ReLU(), shared), torch.zeros(2, 12, 32)


def bert():
    return Masked(transformers.BertModel(transformers.BertConfig(**SIZES), add_pooling_layer=False)), IDS


def gpt2():
    return Masked(transformers.GPT2LMHeadModel(transformers.GPT2Config(**SIZES))), IDS


def llama():
    return Masked(
        transformers.LlamaForCausalLM(transformers.LlamaConfig(num_key_value_heads=2, **SIZES))
    ), IDS


def check(path, module, example):
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        module(example)
    found = answer("describe", path, "--input", ",".join(map(str, example.shape[1:])))
    kinds = [layer["kind"] for layer in found["layers"]]
    assert found["params"] == sum(parameter.numel() for parameter in module.parameters())
    assert found["forward_flops"] == counter.get_total_flops() / len(example)
    assert not {"unknown", "matmul", "softmax", "reduce"} & set(kinds)


@pytest.mark.parametrize("make", [image_layers, cloned_and_shared_layers, bert, gpt2, llama])
def test_the_torchscript_exporter(tmp_path, make):
    module, example = make()
    axes = {0: "batch"} if example.dim() == 4 else {0: "batch", 1: "steps"}
    options = {"input_names": ["x"], "dynamic_axes": {"x": axes}, "opset_version": 14}
    torch.onnx.export(module.eval(), example, tmp_path / "model.onnx", dynamo=False, **options)
    check(tmp_path / "model.onnx", module, example)


@pytest.mark.parametrize("make", [image_layers, cloned_and_shared_layers])
def test_the_dynamo_exporter(tmp_path, make):
    module, example = make()
    torch.onnx.export(module.eval(), (example,), tmp_path / "model.onnx", dynamo=True, verbose=False)
    check(tmp_path / "model.onnx", module, example)
