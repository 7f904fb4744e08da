"""What the tests of recording share: small models' folders, and a real run on the CPU to compare with."""

import json
import sys
from pathlib import Path

SCRIPTS = Path(__file__).parent / "frameworks" / "scripts"
LLAMA = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "hidden_size": 128,
    "intermediate_size": 384,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "vocab_size": 512,
}


def config_only(folder, config=LLAMA):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def save_language_model(folder):
    import tokenizers
    import transformers

    words = {"<eos>": 0, **{f"w{i}": i + 1 for i in range(500)}}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "<eos>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<eos>").save_pretrained(
        folder
    )
    transformers.LlamaForCausalLM(transformers.LlamaConfig.from_dict(LLAMA)).save_pretrained(folder)


def save_diffusion_model(folder):
    import diffusers

    diffusers.UNet2DConditionModel(
        block_out_channels=(32, 64),
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        layers_per_block=1,
        cross_attention_dim=32,
    ).save_pretrained(f"{folder}/unet")
    diffusers.AutoencoderKL(block_out_channels=(32,)).save_pretrained(f"{folder}/vae")


def count_flops(operator, args, result):
    """Two a multiply-add. PyTorch's own counter lacks CPU attention and miscounts grouped convolutions."""
    name = operator._opname.removesuffix("_")
    if name in ("mm", "bmm", "addmm", "baddbmm") and not any(getattr(a, "is_sparse", False) for a in args):
        return 2 * result.numel() * args[name in ("addmm", "baddbmm")].shape[-1]
    if name == "convolution":
        return 2 * (args[0] if args[6] else result).numel() * args[1][0].numel()
    if name == "convolution_backward":
        return 2 * args[1 if args[7] else 0].numel() * args[2][0].numel() * sum(args[10][:2])
    if name.startswith("_scaled_dot_product_flash_attention_for_cpu"):
        backward = name.endswith("backward")
        query, key = args[backward : backward + 2]
        return (10 if backward else 4) * query.numel() * key.shape[2]  # backward makes the scores again
    return 0


def run_for_real(script, arguments, updates):
    """Runs it on the CPU, and prints its third step's peak in tensors and FLOPs."""
    import os
    import runpy
    import weakref

    import torch
    from torch.optim.optimizer import register_optimizer_step_post_hook
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_leaves

    live, seen = {}, {"flops": 0, "peak": 0, "updates": 0}

    def hold(tensor):
        """From its first use beside a weight or what came of one: the data set stays on the host."""
        storage = getattr(tensor, "_local_tensor", tensor).untyped_storage()
        if (key := id(storage)) not in live:
            live[key] = weakref.ref(storage, lambda _: live.pop(key))

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if any(kind.__name__ == "DTensor" for kind in types):
                return NotImplemented
            result = operator(*args, **(kwargs or {}))
            if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE):
                return result
            tensors = [t for t in tree_leaves((args, result)) if isinstance(t, torch.Tensor)]
            tensors = [t for t in tensors if not t.is_sparse and not t.is_meta]
            is_moved = operator._opname == "_to_copy" and "device" in kwargs
            if is_moved or any(
                t.requires_grad or isinstance(t, torch.nn.Parameter) or id(t.untyped_storage()) in live
                for t in tensors
            ):
                for tensor in tensors[-1:] if is_moved else tensors:
                    hold(tensor)
            if seen["updates"] >= 2 * updates:
                seen["flops"] += count_flops(operator, args, result)
                sizes = (storage.nbytes() for each in list(live.values()) if (storage := each()) is not None)
                seen["peak"] = max(seen["peak"], sum(-(-size // 512) * 512 for size in sizes))
            return result

    def after_update(*args):
        seen["updates"] += 1
        if seen["updates"] == 3 * updates:
            print("\n" + json.dumps(seen), flush=True)
            os._exit(0)

    if "WORLD_SIZE" in os.environ:
        from torch.testing._internal.distributed.fake_pg import FakeStore

        torch.distributed.init_process_group(
            "fake", rank=0, world_size=int(os.environ["WORLD_SIZE"]), store=FakeStore()
        )
    if "pretrained" in arguments:
        (save_diffusion_model if "diffusion" in script else save_language_model)("pretrained")
    register_optimizer_step_post_hook(after_update)
    sys.argv = [script, *arguments]
    with Watch():
        runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    run_for_real(sys.argv[2], sys.argv[3:], int(sys.argv[1]))
