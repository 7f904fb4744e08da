"""How long a whole `estimate CONFIG` takes, without a data set."""

import statistics
import tempfile
from pathlib import Path

from command import seconds

LOGGING = "".join(f"wandb_{i}: {i}\n" for i in range(40))
CONFIGS = {
    "axolotl": "base_model: meta-llama/Llama-3.1-8B\nadapter: qlora\nload_in_4bit: true\nlora_r: 32\n"
    "lora_target_linear: true\nsequence_len: 4096\ngradient_checkpointing: true\n" + LOGGING,
    "llama-factory": "model_name_or_path: meta-llama/Llama-3.1-8B\nstage: sft\nbf16: true\n"
    "per_device_train_batch_size: 1\n" + LOGGING.replace("wandb", "swanlab"),
    "trl": "model_name_or_path: meta-llama/Llama-3.1-8B\nuse_peft: true\ndtype: bfloat16\n" + LOGGING,
    "torchtune": "model: {_component_: torchtune.models.llama3_1.lora_llama3_1_8b, "
    "lora_attn_modules: [q_proj]}\n"
    "optimizer: {_component_: torch.optim.AdamW}\nsize: 2\nbatch_size: ${size}\ndtype: bf16\n"
    + LOGGING.replace("wandb", "log"),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for trainer, text in CONFIGS.items():
            path = Path(folder) / "config.yml"
            path.write_text(text)
            times = [seconds("estimate", str(path), "--device", "H100") for _ in range(50)]
            print(f"estimate of a config of {trainer}: {1000 * statistics.median(times):.1f} ms (target 10)")
