"""Each trainer's way to name a data set must lead to the rows that --dataset does."""

import json

import pytest
from frameworks import tiny_lm
from support import answer

CONFIGS = {
    "axolotl": "base_model: ./model\nexcess_length_strategy: truncate\nsequence_len: 64\nval_set_size: 10\n"
    "datasets: [{path: json, data_files: data/part-*.jsonl, type: chat_template, field_messages: turns}]\n",
    "llama-factory": "model_name_or_path: ./model\ndataset: first, second\ntemplate: llama3\n"
    "cutoff_len: 64\nmax_samples: 15\n",
    "torchtune": "model: {_component_: torchtune.models.llama3.llama3_8b}\n"
    "checkpointer: {checkpoint_dir: ./model}\noptimizer: {_component_: torch.optim.AdamW}\n"
    "dataset: {source: json, data_files: data/part-0.jsonl, conversation_column: turns}\n",
}
ROWS = 20


@pytest.mark.parametrize(
    ("trainer", "samples"), [("axolotl", 2 * (ROWS - 5)), ("llama-factory", 2 * 15), ("torchtune", ROWS)]
)
def test_a_configs_own_data_set_is_read(tmp_path, trainer, samples):
    tiny_lm.save_model(tmp_path / "model")
    (tmp_path / "data").mkdir()
    rows = [{"turns": row["messages"]} for row in tiny_lm.make_rows("chat", ROWS)]
    info = {}
    for part, name in enumerate(["first", "second"]):
        tiny_lm.write_rows(tmp_path / f"data/part-{part}.jsonl", rows)
        info[name] = {"file_name": f"part-{part}.jsonl", "columns": {"messages": "turns"}}
    (tmp_path / "data/dataset_info.json").write_text(json.dumps(info))
    (tmp_path / "config.yml").write_text(CONFIGS[trainer])
    assert answer("estimate", "config.yml", "--device", "T4", cwd=tmp_path)["job"]["samples"] == samples
