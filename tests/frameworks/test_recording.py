"""What the stand-in GPU does with a script's habits. Functions need no new interpreter."""

import json
import sys

import pytest
import torch
import torch._dynamo  # once, and not in each recording's process
from recorded import LLAMA, SCRIPTS, config_only
from support import ROOT, answer
from torch import nn

sys.path.insert(0, str(ROOT / "python"))
import traincast

WIDTH = 1024


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


def stepping(model, loss):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    def step():
        loss().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def test_a_function_is_recorded_and_its_model_left_alone():
    model, batch = nn.Linear(WIDTH, WIDTH, bias=False), torch.ones(8, WIDTH)
    before, unrelated = model.weight.clone(), torch.ones(4 * WIDTH, WIDTH)
    result = traincast.estimate(stepping(model, lambda: model(batch).sum()), device="H100", steps=10)
    assert result.step_flops == 2 * 2 * 8 * WIDTH**2
    assert result.memory_allocated_bytes == pytest.approx(
        2 * 4 * WIDTH**2, rel=0.02
    )  # the weight and its gradient
    assert torch.equal(model.weight, before) and unrelated.is_cpu and not torch.cuda.is_available()


def test_autocast_and_the_fused_kernels_are_cudas():
    with torch.device("meta"):
        layer, recurrent = nn.Linear(64, 64), nn.LSTM(64, 64, batch_first=True)

    def loss():
        with torch.autocast("cuda", torch.float16):
            x = layer(layer(torch.randn(4, 2, 16, 64)))
            assert (
                x.is_cuda
                and x.dtype == torch.float16
                and x.softmax(-1).dtype == x.sum().dtype == torch.float32
            )
            x = nn.functional.dropout(nn.functional.scaled_dot_product_attention(x, x, x), 0.1)
            return recurrent(x[:, 0])[0].sum()

    (run,) = traincast.trace(stepping(nn.ModuleList([layer, recurrent]), loss))["runs"]
    names = {operator[0] for operator in run["operators"]}
    assert {"_scaled_dot_product_flash_attention_backward", "native_dropout", "rnn_backward"} <= names
    products = [operator for operator in run["operators"] if operator[0] in ("mm", "addmm")]
    assert {run["tensors"][number][0] for operator in products for number in operator[1]} == {"float16"}


def test_guesses_growth_and_unknown_operators_are_named():
    model, kept = nn.Linear(WIDTH, WIDTH), []

    def loss():
        lengths = torch.tensor([3, 5], device="cuda")
        y = model(torch.ones(WIDTH, WIDTH))
        if not torch.isfinite(y).all() or y.isnan().any() or lengths.max() != 5:
            raise SystemExit("a healthy run would not come here")
        kept.append(y.detach())
        return y[y > 0].sum() + torch.fft.rfft(y).abs().sum()

    result = traincast.estimate(stepping(model, loss), device="T4", steps=10**5)
    first = loss.__code__.co_firstlineno
    guesses = {
        (each["chose"], int(each["line"].rpartition(":")[2]) - first)
        for each in result["recording"]["guesses"]
    }
    assert guesses == {("branch", 3), ("shape", 6)}
    assert "keeps 4.00 MiB more" in str(result.assumptions) and "_fft_r2c" in str(result.assumptions)


def test_an_operator_without_a_stand_in_is_refused_by_name():
    library = torch.library.Library("cuda_only", "DEF")
    library.define("kernel(Tensor x) -> Tensor")
    library.impl("kernel", torch.clone, "CUDA")
    with pytest.raises(traincast.InputError, match="cuda_only::kernel cannot be stood in for"):
        traincast.estimate(lambda: torch.ops.cuda_only.kernel(torch.ones(4)), device="T4")


def test_compiled_code_is_costed_as_fused():
    model = nn.Linear(WIDTH, WIDTH)

    def chain():
        return (model(torch.ones(64 * WIDTH, WIDTH)).tanh() * 2 + 1).exp().sin().sum()

    eager, compiled = (
        traincast.estimate(stepping(model, loss), device="H100")
        for loss in (chain, lambda: torch.compile(chain)())
    )
    assert compiled.step_s < 0.9 * eager.step_s and compiled.step_flops == eager.step_flops


VARIED = """
import sys, time, torch
class Lengths(torch.utils.data.Dataset):
    def __len__(self):
        return 400
    def __getitem__(self, index):
        time.sleep(0.001)
        return torch.zeros(300 if index == 300 else 10 + index // 2 % 3 * 10, dtype=torch.long)
pad = lambda rows: torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
model = torch.nn.Sequential(torch.nn.Embedding(8, 64), torch.nn.Linear(64, 4096)).cuda()
optimizer = torch.optim.SGD(model.parameters())
for batch in torch.utils.data.DataLoader(Lengths(), int(sys.argv[1]), collate_fn=pad):
    model(batch.cuda()).sum().backward()
    optimizer.step()
"""


def test_varying_batches_give_a_mean_and_the_largest(tmp_path):
    (tmp_path / "train.py").write_text(VARIED)
    result = answer(
        "estimate",
        "--device",
        "L4",
        "--batch-size",
        2,
        "--",
        "python",
        "train.py",
        "{batch_size}",
        cwd=tmp_path,
    )
    assert (result["job"]["seq_len"], result["job"]["mean_seq_len"]) == (300, 20)
    assert result["step_flops"] == pytest.approx(3 * 2 * 2 * 20 * 64 * 4096, rel=0.01)
    assert result["memory_allocated_bytes"] > 2 * 300 * 4096 * 4
    assert result["recording"]["loader_batch_s"] >= 0.002 and "starve" in str(result["assumptions"])


def test_a_plan_records_several_batch_sizes():
    command = [
        "python",
        SCRIPTS / "gpt.py",
        "--batch-size",
        "{batch_size}",
        "--width",
        1024,
        "--accumulate",
        1,
    ]
    best = answer("plan", "--device", "T4", "--minimize", "time", "--global-batch", 8, "--", *command)[
        "plans"
    ][0]["job"]
    with open(best["model"]) as file:
        assert [run["batch_size"] for run in json.load(file)["runs"]] == [2, 8]
    assert best["batch_size"] * best["grad_accum"] * best["devices"] == 8


@pytest.mark.parametrize(
    ("launcher", "kind", "sent"),
    [
        (["accelerate", "launch", "--multi_gpu", "--num_processes", 16], "ddp", {"all_reduce"}),
        (
            ["torchrun", "--nnodes", 2, "--nproc-per-node", 8],
            "fsdp1",
            {"all_reduce", "all_gather", "reduce_scatter"},
        ),
    ],
)
def test_one_process_stands_for_every_rank(tmp_path, launcher, kind, sent):
    saved = tmp_path / "step.json"
    answer("trace", "--output", saved, "--", *launcher, SCRIPTS / "sharded.py", kind)
    no_python = {"TRAINCAST_PYTHON": tmp_path / "none"}
    assert answer("estimate", saved, "--device", "H100", env=no_python)["job"]["devices"] == 16
    (run,) = json.loads(saved.read_text())["runs"]
    collectives = [operator for operator in run["operators"] if "ranks" in operator[-1]]
    assert {(operator[0], operator[-1]["ranks"]) for operator in collectives} == {(name, 16) for name in sent}
    assert run["params"] == 4 * (2 * 256 * 1024 + 1024 + 256)


@pytest.mark.parametrize(
    ("script", "flags"),
    [
        ("0 0", "--precision bf16"),
        ("16 4", "--precision amp-bf16 --half-weights --lora-rank 16 --weight-bits 4"),
    ],
)
def test_a_trainer_script_agrees_with_its_flags(tmp_path, script, flags):
    sizes = {"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32, "vocab_size": 32000}
    model = config_only(
        tmp_path / "model", {**LLAMA, **sizes, "num_hidden_layers": 4, "num_key_value_heads": 8}
    )
    settings = ["--bf16", "--gradient_checkpointing", "--per_device_train_batch_size", 4]
    command = ["python", SCRIPTS / "trainer.py", model, 2048, *script.split(), *settings]
    recorded = answer("estimate", "--device", "A100-80GB", "--", *command, cwd=tmp_path)
    job = ["--seq-len", 2048, "--batch-size", 4, "--recompute", "full", *flags.split()]
    lowered = answer("estimate", model, "--device", "A100-80GB", *job)
    for key in ("step_s", "step_flops", "memory_allocated_bytes"):
        print(f"{key}: {recorded[key] / lowered[key]:.3f}")
        assert recorded[key] == pytest.approx(lowered[key], rel=0.03)
