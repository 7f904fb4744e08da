"""Configs against TRL itself: its own defaults, and a run of what `plan` emits."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import transformers
import trl
from frameworks import tiny_lm
from support import answer, run


@pytest.mark.parametrize(
    ("name", "objective"),
    [
        ("SFT", "sft"),
        ("DPO", "dpo"),
        ("KTO", "kto"),
        ("Reward", "reward"),
        ("GRPO", "grpo"),
        ("RLOO", "grpo"),
    ],
)
def test_saved_arguments_and_a_bare_command_give_trls_defaults(tmp_path, name, objective):
    arguments = getattr(trl, f"{name}Config")("out", bf16=False)
    (tmp_path / "args.json").write_text(arguments.to_json_string())
    job = ("estimate", "gpt2", "--device", "H100", "--samples", 64)
    saved = answer(*job, "--from", tmp_path / "args.json")
    bare = answer(*job, "--", "trl", name.lower(), "--bf16", "false")
    theirs = {
        "objective": objective,
        "batch_size": arguments.per_device_train_batch_size,
        "epochs": arguments.num_train_epochs,
        "recompute": "full" if arguments.activation_checkpointing else "none",
    }
    if objective == "grpo":
        theirs |= {
            "generations": arguments.num_generations,
            "completion_len": arguments.max_completion_length,
        }
    else:
        theirs |= {"seq_len": arguments.max_length}
    for result in saved, bare:
        assert {key: result["job"][key] for key in theirs} == theirs
        assert not [note for note in result["assumptions"] if note.startswith("Not modelled")]
    assert saved["step_s"] == bare["step_s"]


def test_an_emitted_config_trains_in_trl(tmp_path):
    model = tiny_lm.save_model(tmp_path / "model")
    transformers.LlamaForCausalLM(tiny_lm.make_config()).save_pretrained(model)
    (tmp_path / "data").mkdir()
    tiny_lm.write_rows(tmp_path / "data/train.jsonl", tiny_lm.make_rows("text", 24))
    (tmp_path / "sft.yaml").write_text(
        "# A small run\nmodel_name_or_path: ./model\ndataset_name: ./data\noutput_dir: out\nuse_peft: true\n"
        "per_device_train_batch_size: 1  # to be safe\ngradient_accumulation_steps: 8\nnum_train_epochs: 2\n"
        "max_length: 64\nuse_cpu: true\nbf16: false\nsave_strategy: epoch\nlearning_rate: 1.0e-3\n"
    )
    words = ("plan", "sft.yaml", "--device", "T4", "--devices", 1, "--emit", "config", "--json")
    result = json.loads(run(*words, cwd=tmp_path, env={"TRAINCAST_PYTHON": sys.executable}).stdout)
    plan = result["plans"][0]
    assert plan["job"]["batch_size"] > 1
    assert re.search(r"^# A small run$.*  # to be safe$", result["script"], re.MULTILINE | re.DOTALL)
    (tmp_path / "planned.yaml").write_text(result["script"])
    script = Path(trl.__file__).parent / "scripts/sft.py"  # what `trl sft` starts
    subprocess.run([sys.executable, script, "--config", "planned.yaml"], cwd=tmp_path, check=True)
    state = json.loads((tmp_path / f"out/checkpoint-{plan['steps']}/trainer_state.json").read_text())
    assert (state["max_steps"], state["train_batch_size"]) == (plan["steps"], plan["job"]["batch_size"])
