"""Live modules against PyTorch's own counts, taken in a real run on the CPU, or against arithmetic."""

import copy
import json
import random

import pytest
import torch
from package import traincast
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint, checkpoint_sequential
from torch.utils.flop_counter import FlopCounterMode


class Net(nn.Module):
    """A module from a function and its named parts."""

    def __init__(self, forward, **parts):
        super().__init__()
        self.function = forward
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


def counted(module, *batch, size=2):
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        module(*batch)
    return sum(p.numel() for p in module.parameters()), counter.get_total_flops() // size


def described(module, **job):
    result = traincast.describe(module, **job)
    return result.params, result.forward_flops


def ops_of(module, **job):
    return [op for block in traincast.trace(module, **job).blocks for op in block.ops]


def kinds_of(module, **job):
    return [op.kind for op in ops_of(module, **job) if op.kind not in ("input", "view")]


def residual(width=8):
    return Net(lambda m, x: x + m.b(m.a(x).relu()), a=nn.Linear(width, 32), b=nn.Linear(32, width))


def random_convolutions(rng):
    axes, layers, channels = rng.randint(1, 3), [], 4
    for _ in range(rng.randint(1, 3)):
        kind = getattr(nn, f"Conv{rng.choice(['', 'Transpose'])}{axes}d")
        outputs, pool = 4 * rng.randint(1, 3), f"{rng.choice(['Max', 'Avg'])}Pool{axes}d"
        options = {"stride": rng.randint(1, 2), "padding": 1, "groups": rng.choice([1, 2, 4])}
        layers += [kind(channels, outputs, 3, bias=rng.random() < 0.5, **options), nn.GroupNorm(2, outputs)]
        layers += [rng.choice([nn.ReLU(True), nn.PReLU(), nn.GELU(), getattr(nn, pool)(1)])]
        channels = outputs
    return nn.Sequential(*layers), [4] + [rng.randint(5, 9) for _ in range(axes)]


@pytest.mark.parametrize("seed", range(12))
def test_random_convolutions_have_pytorchs_counts(seed):
    module, shape = random_convolutions(random.Random(seed))
    assert described(module, input=shape) == counted(module, torch.randn(2, *shape))


def fold_frames(m, x):
    return m.out(m.conv(x.flatten(0, 1)).mean((2, 3)).view(len(x), -1))


def fill_in_place(m, x):
    out = torch.zeros(x.shape)
    for step in range(x.shape[1]):
        out[:, step] = m.a(x[:, step])
    return m.b(out)


CASES = {
    "frames in the batch": lambda: (
        Net(fold_frames, conv=nn.Conv2d(3, 4, 3), out=nn.Linear(20, 2)),
        (5, 3, 8, 8),
    ),
    "einsum": lambda: (
        Net(lambda m, x: torch.einsum("bti,oi->bto", x, m.w), w=nn.Parameter(torch.ones(6, 8))),
        (5, 8),
    ),
    "weight on the left": lambda: (Net(lambda m, x: m.w @ x, w=nn.Parameter(torch.ones(6, 5))), (5, 8)),
    "filled in place": lambda: (Net(fill_in_place, a=nn.Linear(8, 8), b=nn.Linear(8, 3)), (5, 8)),
    "a loop over samples": lambda: (
        Net(lambda m, x: torch.stack([m.a(s) for s in x]), a=nn.Linear(8, 3)),
        (5, 8),
    ),
    "learnt queries": lambda: (
        Net(
            lambda m, x: m.attend(m.queries.expand(len(x), -1, -1), x, x)[0],
            queries=nn.Parameter(torch.ones(1, 3, 8)),
            attend=nn.MultiheadAttention(8, 2, batch_first=True),
        ),
        (5, 8),
    ),
    "encoder": lambda: (
        nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 3),
        (5, 8),
    ),
    "weight norm": lambda: (nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 6, 3)), (4, 9)),
    "upsampling": lambda: (
        nn.Sequential(nn.Upsample(scale_factor=2, mode="bilinear"), nn.Conv2d(3, 4, 3, padding="same")),
        (3, 5, 5),
    ),
    "cells": lambda: (Net(lambda m, x: m.cell(x[:, 1], m.cell(x[:, 0]))[0], cell=nn.LSTMCell(8, 4)), (2, 8)),
    "projections": lambda: (nn.LSTM(8, 16, proj_size=4, batch_first=True), (5, 8)),
    "sampling": lambda: (
        Net(
            lambda m, x: m.b(torch.distributions.Normal(m.a(x), 1).rsample()),
            a=nn.Linear(8, 4),
            b=nn.Linear(4, 8),
        ),
        (8,),
    ),
    "a sample as long as our batch": lambda: (nn.Linear(8, 3), (101, 8)),
}


@pytest.mark.parametrize("case", CASES)
def test_unusual_code_has_pytorchs_counts(case):
    module, shape = CASES[case]()
    assert described(module, input=shape) == counted(module, torch.randn(2, *shape))
    assert "unknown" not in kinds_of(module, input=shape)


@pytest.mark.parametrize(("kind", "gates"), [(nn.RNN, 1), (nn.GRU, 3), (nn.LSTM, 4)])
@pytest.mark.parametrize("batch_first", [True, False])
def test_recurrent_layers_stay_whole(kind, gates, batch_first):
    module = kind(8, 16, num_layers=2, bidirectional=True, dropout=0.1, batch_first=batch_first)
    flops = 2 * 2 * gates * 7 * 16 * ((8 + 16) + (32 + 16))  # 2 directions, 7 steps, and both layers
    example = torch.randn((3, 7, 8) if batch_first else (7, 3, 8))
    for job in {"input": (7, 8)}, {"example_inputs": example}:
        assert described(module, **job) == (sum(p.numel() for p in module.parameters()), flops)
    assert kinds_of(module, input=(7, 8))[:7] == [
        *["recurrent"] * 2,
        "copy",
        "dropout",
        *["recurrent"] * 2,
        "copy",
    ]


def test_packed_sequences():
    def forward(m, ids, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(
            m.embed(ids), lengths, batch_first=True, enforce_sorted=False
        )
        return nn.utils.rnn.pad_packed_sequence(m.gru(packed)[0], batch_first=True)[0]

    module = Net(forward, embed=nn.Embedding(10, 8), gru=nn.GRU(8, 16))
    inputs = torch.ones(2, 7, dtype=torch.long), torch.tensor([7, 4])
    assert traincast.describe(module, example_inputs=inputs).forward_flops == 2 * 3 * 7 * 16 * (8 + 16)


def test_steps_first_transformer_is_recognised():
    module = nn.TransformerEncoderLayer(8, 2, 16)
    assert described(module, input=(5, 8)) == counted(module, torch.randn(5, 2, 8))


def test_conv1d_takes_a_jobs_steps_and_features():
    assert described(nn.Conv1d(4, 6, 3), input=(9, 4)) == (4 * 6 * 3 + 6, 2 * 7 * 6 * 4 * 3)


def test_fused_attention_is_one_operator():
    def forward(m, x):
        q, kv = m.q(x).view(-1, 5, 4, 2).transpose(1, 2), m.kv(x).view(-1, 5, 2, 2).transpose(1, 2)
        y = functional.scaled_dot_product_attention(q, kv, kv, is_causal=True, enable_gqa=True)
        return y.transpose(1, 2).reshape(x.shape)

    *_, last = ops = ops_of(Net(forward, q=nn.Linear(8, 8), kv=nn.Linear(8, 4)), input=(5, 8))
    assert [op.kind for op in ops] == ["input", "linear", "linear", "attention"]
    assert (last.heads, last.kv_heads, last.queries, last.key_width, last.causal) == (4, 2, 5, 2, True)


def test_only_real_work_is_recorded():
    idle = nn.Sequential(
        nn.Linear(8, 8), nn.Dropout(0), nn.Identity(), nn.Flatten(), nn.ReLU(True), nn.Dropout()
    )
    assert kinds_of(idle, input=(5, 8)) == ["linear", "activation", "dropout"]
    assert ops_of(idle, input=(5, 8))[2].in_place
    moving = Net(lambda m, x: m.a(x).transpose(1, 2).reshape(len(x), -1)[:, :4], a=nn.Linear(8, 8))
    assert kinds_of(moving, input=(5, 8)) == ["linear", "copy", "slice"]


def test_shared_frozen_and_unused_parameters():
    module = Net(
        lambda m, x: m.out(m.a(m.embed(x))),
        embed=nn.Embedding(10, 8),
        a=nn.Linear(8, 8),
        unused=nn.Linear(3, 3),
        out=nn.Linear(8, 10, bias=False),
    )
    module.out.weight = module.embed.weight
    module.a.requires_grad_(False)
    result = traincast.describe(module, seq_len=5)
    assert (result.params, result.trainable_params) == (80 + 72 + 12, 80 + 12)
    assert result.forward_flops == 2 * 5 * (64 + 80) == traincast.describe(module, input=5).forward_flops


def test_identical_layers_are_stored_once():
    layers = nn.Sequential(*(residual() for _ in range(5)))
    layers[0].requires_grad_(False)
    assert [
        block.get("repeat", 1) for block in traincast.trace(layers, input=8).blocks if "layer" in block
    ] == [1, 4]
    assert described(layers, input=8) == counted(layers, torch.randn(2, 8))
    shared = nn.Sequential(*[residual()] * 3)
    assert described(shared, input=8) == counted(shared, torch.randn(2, 8))


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointed_blocks_trade_time_for_memory(reentrant):
    def forward(m, x):
        for layer in m.layers:
            x = checkpoint(layer, x, use_reentrant=reentrant)
        return x

    layers = nn.Sequential(*(residual(512) for _ in range(8)))
    job = {"input": (4096, 512), "device": "A100", "batch_size": 64}
    plain, asked = traincast.estimate(layers, **job), traincast.estimate(layers, recompute="full", **job)
    own = traincast.estimate(Net(forward, layers=layers), **job)
    assert own.step_s == pytest.approx(asked.step_s) and own.step_s > plain.step_s
    assert own.memory_allocated_bytes == asked.memory_allocated_bytes
    halves = Net(lambda m, x: checkpoint_sequential(m.layers, 2, x, use_reentrant=reentrant), layers=layers)
    assert [block.get("checkpointed", False) for block in traincast.trace(halves, input=512).blocks] == [
        False,
        True,
        False,
    ]


def test_no_grad_stops_gradients_but_an_autograd_function_does_not():
    class Doubled(torch.autograd.Function):
        @staticmethod
        def forward(_, x):
            return x * 2

    def forward(m, x):
        with torch.no_grad():
            x = m.a(x)
        return Doubled.apply(m.b(x))

    ops = ops_of(Net(forward, a=nn.Linear(8, 8), b=nn.Linear(8, 8)), input=8)
    assert [(op.name, "detached" in op) for op in ops[1:]] == [("a", True), ("b", False), ("multiply", False)]


def test_auxiliary_heads_are_trainings_alone():
    heads = {"main": nn.Linear(8, 3), "other": nn.Linear(8, 5), "aux": nn.Linear(8, 7)}
    module = Net(lambda m, x: (m.main(x), m.other(x), m.aux(x) if m.training else None), **heads)
    assert traincast.describe(module, input=8).forward_flops == 2 * 8 * (3 + 5)


def test_the_models_own_loss_is_left_to_the_job():
    module = Net(lambda m, x, y: functional.cross_entropy(m.a(x), y) * 0.5, a=nn.Linear(8, 3))
    inputs = {"x": torch.randn(4, 8), "y": torch.ones(4, dtype=torch.long)}
    assert kinds_of(module, example_inputs=inputs) == ["linear"]


def test_lazy_modules_stay_lazy():
    module = nn.Sequential(nn.LazyConv2d(4, 3), nn.LazyBatchNorm2d(), nn.Flatten(), nn.LazyLinear(2))
    counts = described(module, input=(3, 8, 8))
    assert module[0].has_uninitialized_params()
    module(torch.randn(2, 3, 8, 8))
    assert counts == counted(module, torch.randn(2, 3, 8, 8))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_compiled_scripted_and_autocast_modules():
    def forward(m, x):
        with torch.autocast(x.device.type, enabled=False):
            return m.a(x.float())

    plain = nn.Sequential(nn.Linear(8, 3), nn.ReLU())
    for module in torch.compile(plain, backend="eager"), torch.jit.script(plain), Net(forward, a=plain):
        assert described(module, input=8) == (27, 48)


def test_a_fixed_batch_is_scaled():
    module = Net(lambda m, x: m.a(x.view(4, 40)), a=nn.Linear(40, 3))
    assert traincast.describe(module, input=torch.randn(4, 5, 8)).forward_flops == 2 * 40 * 3


def test_the_module_is_left_as_it_was():
    def forward(m, x):
        m.last = m.norm(x) + torch.randn(8)
        return m.last

    module = Net(forward, norm=nn.BatchNorm1d(8, momentum=None)).eval()
    state, numbers = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    traincast.describe(module, input=8)
    assert not module.norm.training and not hasattr(module, "last") and not module._forward_hooks
    assert all(torch.equal(state[key], value) for key, value in module.state_dict().items())
    assert torch.equal(numbers, torch.get_rng_state())


def test_nothing_is_allocated():
    wide = nn.Linear(2**20, 2**20, device="meta")  # 4 TiB of weights, and as much for each sample
    assert described(wide, input=(2**20, 2**20)) == (2**40 + 2**20, pytest.approx(2**61))


def test_unknown_operators_are_listed():
    module = Net(lambda m, x: torch.fft.rfft(m.a(x)).abs(), a=nn.Linear(8, 8))
    for result in traincast.describe(module, input=8), traincast.estimate(module, input=8, device="T4"):
        assert any("_fft_r2c" in sentence for sentence in result.assumptions)


@pytest.mark.parametrize(
    "forward",
    [
        lambda m, x: x if m.a(x).sum() > 0 else -x,
        lambda m, x: m.a(x)[x > 0],
        lambda m, x: m.a(x) * x.max().item(),
        lambda m, x: m.a(x) * len(x.tolist()),
        lambda m, x: torch.from_numpy(m.a(x).detach().cpu().numpy()),
    ],
)
def test_control_flow_that_depends_on_data_is_explained(forward):
    with pytest.raises(traincast.InputError, match=r"depend on its data at .*test_tracing.py:\d+.*pilot"):
        traincast.describe(Net(forward, a=nn.Linear(8, 8)), input=8)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({}, "give `input`"),
        ({"input": 9}, "takes 8 features, not 9"),
        ({"input": (0, 8)}, "input"),
        ({"seq_len": -1}, "seq_len"),
        ({"input": 8, "classes": 4}, "classes"),
        ({"input": 9, "example_inputs": torch.ones(2, 8)}, r"samples of \[8\], not \[9\]"),
    ],
)
def test_bad_sizes_are_refused(job, message):
    with pytest.raises(traincast.InputError, match=message):
        traincast.describe(nn.Linear(8, 3), **job)


def test_a_saved_trace_forecasts_like_its_module(tmp_path):
    module, job = CASES["encoder"]()[0], {"device": "L4", "batch_size": 8}
    traincast.trace(module, input="5x8", output=tmp_path / "net.json")
    assert json.loads((tmp_path / "net.json").read_text())["traincast_trace"] == 1
    live = traincast.estimate(nn.DataParallel(module), input=(5, 8), **job)
    assert traincast.estimate(tmp_path / "net.json", **job).step_s == live.step_s


def test_mean_seq_len_sets_time_and_seq_len_memory():
    module, job = (
        nn.Sequential(nn.Embedding(10, 512), nn.Linear(512, 512)),
        {"device": "L4", "batch_size": 64},
    )
    long, short = (traincast.estimate(module, seq_len=length, **job) for length in (4096, 1024))
    mixed = traincast.estimate(module, seq_len=4096, mean_seq_len="1024", **job)
    assert (mixed.step_s, mixed.memory_bytes) == (short.step_s, long.memory_bytes)


def test_every_form_of_one_network_agrees():
    import keras

    layers = [
        {"type": "Conv2D", "filters": 64, "kernel_size": 3, "activation": "relu"},
        {"type": "MaxPooling2D", "pool_size": 2},
        {"type": "Conv2D", "filters": 128, "kernel_size": 3, "activation": "relu"},
        {"type": "GlobalAveragePooling2D"},
        {"type": "Dense", "units": 10},
    ]
    built = [
        getattr(keras.layers, each["type"])(**{k: v for k, v in each.items() if k != "type"})
        for each in layers
    ]
    module = nn.Sequential(
        nn.Conv2d(3, 64, 3),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(64, 128, 3),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(128, 10),
    )
    expected = counted(module, torch.randn(2, 3, 64, 64))
    job = {"input": (3, 64, 64), "device": "A100", "batch_size": 256, "framework": "pytorch"}
    step_s = traincast.estimate(module, **job).step_s
    for model in module, {"layers": layers}, keras.Sequential([keras.Input((64, 64, 3)), *built]):
        assert described(model, input=(3, 64, 64)) == expected
        assert traincast.estimate(model, **job).step_s == pytest.approx(step_s, rel=0.05)


def test_results_go_into_pandas():
    import pandas

    results = [traincast.estimate("resnet18", device=device) for device in ("T4", "L4")]
    assert list(pandas.DataFrame(results).step_s) == [result.step_s for result in results]
    assert results[0].to_pandas()["breakdown.time.compute_s"][0] == results[0].breakdown.time.compute_s
    assert len(traincast.estimate("resnet18", device="T4,L4").to_pandas()) == 2
    assert traincast.describe("resnet18").to_pandas().params.sum() == 11_689_512
