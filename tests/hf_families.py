"""Small random configs of every built-in family, and samples that transformers' models take."""

import copy
import dataclasses
import importlib
import json
import re

import torch
import transformers
from support import ROOT
from transformers.models.auto.configuration_auto import model_type_to_module_name

TABLES = "".join(path.read_text() for path in sorted((ROOT / "src/model/hf").glob("families_*.c")))
FORMS = dict(re.findall(r'\{"([\w-]+)",\s+TC_HF_(\w+),', TABLES))
# Kimi K2 is DeepSeek-V3 under another name, and Gemma 3n's vision tower needs timm.
FAMILIES = [name for name, form in FORMS.items() if form != "TOWER" and name not in ("kimi_k2", "gemma3n")]
FREE_PARTS = {
    "llava": ("llama", "clip_vision_model"),
    "mistral3": ("ministral3", "pixtral"),
    "gemma3": ("gemma3_text", "siglip_vision_model"),
}
TOKENS = 24
IMAGE_TOKEN, AUDIO_TOKEN = 199, 198
SAMPLES, FRAMES = 400, 40
SWITCHES = [
    "tie_word_embeddings",
    "attention_bias",
    "mlp_bias",
    "qkv_bias",
    "use_bias",
    "use_qkv_bias",
    "bias",
    "enable_bias",
    "multi_query",
    "new_decoder_architecture",
    "parallel_attn",
    "alibi",
    "use_parallel_residual",
    "do_layer_norm_before",
    "_remove_final_layer_norm",
    "layer_norm_elementwise_affine",
    "use_qk_norm",
    "use_weighted_layer_sum",
    "conv_bias",
    "use_conv_bias",
    "mamba_conv_bias",
    "mamba_proj_bias",
    "mamba_rms_norm",
    "projectors_bias",
    "block_auto_adjust_ff_dim",
    "attention_k_eq_v",
    "use_double_wide_mlp",
    "enable_moe_block",
    "use_clipped_linears",
    "norm_bias",
    "decoder_bias",
    "classifier_bias",
    "relative_attention",
    "position_biased_input",
    "use_swiglu_ffn",
    "use_mask_token",
    "do_stable_layer_norm",
    "multimodal_projector_bias",
    "vision_use_head",
]


def random_sizes(rng):
    """Every size under every name that some family has for it."""
    kv_heads = rng.choice([1, 2])
    heads = kv_heads * rng.choice([2, 3])
    width, patch = heads * rng.choice([8, 16]), rng.choice([4, 8])
    by_names = {
        "hidden_size n_embd d_model dim embed_dim": width,
        "num_hidden_layers n_layer n_layers num_layers encoder_layers depth": rng.randint(2, 3),
        "decoder_layers num_decoder_layers num_global_layers conf_num_hidden_layers": rng.randint(1, 2),
        "num_attention_heads n_head n_heads num_heads encoder_attention_heads attention_heads": heads,
        "decoder_attention_heads index_n_heads linear_num_key_heads mlp_ratio max_num_tiles": 2,
        "num_key_value_heads num_kv_heads": kv_heads,
        "head_dim d_kv v_head_dim": rng.choice([8, 24]),
        "intermediate_size ffn_dim n_inner d_ff encoder_ffn_dim hidden_dim ffn_hidden_size": rng.randint(
            20, 90
        ),
        "decoder_ffn_dim moe_intermediate_size classifier_proj_size pooler_output_size": rng.randint(10, 40),
        "shared_expert_intermediate_size kv_lora_rank shared_intermediate_size laurel_rank": rng.randint(
            10, 40
        ),
        "moe_shared_expert_intermediate_size intermediate_size_mlp projection_dim": rng.randint(10, 40),
        "vocab_size vocab_size_per_layer_input": rng.randint(200, 300),
        "max_position_embeddings n_positions max_seq_len max_target_positions": rng.randint(30, 60),
        "num_experts num_local_experts n_routed_experts": rng.choice([4, 6]),
        "num_experts_per_tok n_shared_experts decoder_sparse_step num_hidden_groups": rng.randint(1, 2),
        "inner_group_num first_k_dense_replace num_dense_layers top_k_experts": rng.randint(1, 2),
        "interleave_moe_layer_step n_groups mamba_n_groups no_rope_layer_interval": rng.randint(1, 2),
        "n_group topk_group": 1,
        "mlp_only_layers": rng.choice([[], [1]]),
        "q_lora_rank moe_latent_size": rng.choice([None, 12]),
        "qk_rope_head_dim rotary_dim linear_num_value_heads mamba_n_heads mamba_num_heads": 4,
        "qk_nope_head_dim index_head_dim index_topk hidden_size_per_layer_input": rng.choice([8, 12]),
        "relative_attention_num_buckets": 32,
        "state_size ssm_state_size mamba_d_state linear_key_head_dim mamba_head_dim": rng.choice([4, 8]),
        "linear_value_head_dim chunk_size mamba_chunk_size block_multiple_of output_proj_dims": 12,
        "conv_kernel mamba_d_conv conv_L_cache linear_conv_kernel_dim altup_num_inputs": rng.randint(2, 4),
        "mamba_d_ssm": rng.choice([None, 40]),
        "embedding_size word_embed_proj_dim": rng.choice([width, 24]),
        "type_vocab_size": rng.randint(1, 3),
        "feed_forward_proj": rng.choice(["relu", "gated-gelu"]),
        "patch_size encoder_stride": patch,
        "image_size": patch * 4,
        "window_size": patch * 2,
        "num_position_embeddings position_embedding_size": 16,
        "fullatt_block_indexes deepstack_visual_indexes cross_attention_layers full_attn_idxs": [1],
        "intermediate_layers_indices": [0],
        "num_mel_bins max_source_positions": rng.randint(5, 15),
        "subsampling_conv_channels": [8, 4],
    }
    sizes = {name: value for names, value in by_names.items() for name in names.split()}
    return sizes | {name: rng.random() < 0.5 for name in SWITCHES}


def alternating(config, *types):
    return [types[i % len(types)] for i in range(config["num_hidden_layers"])]


def own_keys(family, config, rng):
    """What a family needs besides its sizes, or in place of some."""
    width, heads = config.get("hidden_size"), config.get("num_attention_heads")
    if "kv_lora_rank" in config:
        indexed = {"q_lora_rank": 12} if "index_topk" in config else {}
        return {"num_key_value_heads": heads, "kv_lora_rank": 2 * rng.randint(5, 20)} | indexed
    if "linear_num_key_heads" in config:
        return {"full_attention_interval": 2}
    match family:
        case "falcon":
            return {"parallel_attn": True} if config["new_decoder_architecture"] else {"num_kv_heads": heads}
        case "t5" | "mt5" | "umt5":
            return {"tie_word_embeddings": rng.random() < 0.5}
        case "phi":
            return {"qk_layernorm": rng.random() < 0.5}
        case "gemma4_text" | "gemma3n_text":
            types = ["sliding_attention", "full_attention"] * 2
            wider = (
                {"global_head_dim": 16, "num_global_key_value_heads": 1} if family == "gemma4_text" else {}
            )
            return {
                "num_hidden_layers": 4,
                "layer_types": types,
                "num_kv_shared_layers": rng.randint(0, 2),
            } | wider
        case "gemma4_audio":
            return {"conv_kernel_size": 3}
        case "lfm2_moe":
            return {"layer_types": alternating(config, "conv", "full_attention")}
        case "granitemoehybrid":
            return {
                "layer_types": alternating(config, "mamba", "attention"),
                "num_local_experts": rng.choice([0, 4]),
            }
        case "nemotron_h":
            return {"hybrid_override_pattern": "M*E-M"}
        case "mamba2":
            return {"num_heads": 4, "head_dim": width // 2}
        case "qwen2_vl_text" | "qwen2_5_vl_text":
            return {
                "rope_parameters": {"rope_type": "default", "mrope_section": [1, 1, width // heads // 2 - 2]}
            }
        case "mllama_vision_model":
            return {"vision_output_dim": 2 * width, "supported_aspect_ratios": [[1, 1], [1, 2], [2, 1]]}
        case "llama4_vision_model":
            adapter = dict.fromkeys(["projector_input_dim", "projector_output_dim", "vision_output_dim"], 20)
            return {"intermediate_size": 4 * width} | adapter
        case "deberta-v2":
            shared = rng.random() < 0.5
            terms = {
                "share_att_key": shared,
                "pos_att_type": "p2c|c2p" if shared else rng.choice(["c2p", "p2c|c2p"]),
            }
            return terms | {
                "position_buckets": rng.choice([-1, 8]),
                "norm_rel_ebd": rng.choice(["none", "layer_norm"]),
            }
        case "wav2vec2":
            convolutions = {"conv_dim": [8, 12], "conv_kernel": [10, 3], "conv_stride": [5, 2]}
            positions = {"num_conv_pos_embeddings": rng.randint(4, 5), "num_conv_pos_embedding_groups": 2}
            return convolutions | positions | {"feat_extract_norm": rng.choice(["group", "layer"])}
        case "vit":
            return {"num_channels": rng.randint(1, 2)}
    return {}


def part_families(family):
    if family in FREE_PARTS:
        return dict(zip(("text_config", "vision_config"), FREE_PARTS[family], strict=True))
    parts = (
        transformers.CONFIG_MAPPING[family].sub_configs
        if FORMS.get(family) in ("IMAGE_TEXT", "CONTRASTIVE")
        else {}
    )
    return {key: part.model_type for key, part in parts.items()}


def random_config(family, rng):
    fields = {field.name for field in dataclasses.fields(transformers.CONFIG_MAPPING[family])}
    config = {name: value for name, value in random_sizes(rng).items() if name in fields}
    if "kv_lora_rank" in config:
        config.pop("head_dim", None)
    config |= own_keys(family, config, rng)
    config |= {key: random_config(part, rng) for key, part in part_families(family).items()}
    if "vision_config" not in config:
        config |= {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2, "decoder_start_token_id": 0}
        return config | {"model_type": family, "num_labels": rng.randint(2, 9)}
    width, vision = config["text_config"]["hidden_size"], config["vision_config"]
    if family.startswith("qwen"):
        vision["hidden_size" if family == "qwen2_vl" else "out_hidden_size"] = width
    elif family == "siglip":
        vision["vision_use_head"] = True
        config["text_config"]["projection_size"] = vision["hidden_size"]
    elif family == "llava":
        config["vision_feature_layer"] = rng.choice([-2, [-1, -2]])
    config |= {"mm_tokens_per_image": 4, "vision_soft_tokens_per_image": 4, "audio_token_id": AUDIO_TOKEN}
    image_key = "image_token_index" if "image_token_index" in fields else "image_token_id"
    return config | {"model_type": family, image_key: IMAGE_TOKEN, "num_labels": 3}


def model_classes(family):
    name = model_type_to_module_name(family)
    module = importlib.import_module(f"transformers.models.{name}.modeling_{name}")
    found = [getattr(module, export) for export in module.__all__ if "pretrained" not in export.lower()]
    models = [
        item for item in found if isinstance(item, type) and issubclass(item, transformers.PreTrainedModel)
    ]
    return [model for model in models if model.config_class is transformers.CONFIG_MAPPING[family]]


def build(model_class, config):
    settings = {key: value for key, value in copy.deepcopy(config).items() if key != "architectures"}
    implementations = {"attn_implementation": "eager", "experts_implementation": "eager"}
    return model_class(transformers.AutoConfig.for_model(**settings, **implementations)).eval()


def job_keys(config):
    """Two images of 4 x 4 patches and a sound, where the model takes them."""
    form = FORMS[config["model_type"]]
    if form == "WAVEFORM":
        return {"audio_seconds": SAMPLES / 16000}
    if form in ("TEXT_PAIR", "SPEECH") and not config["architectures"][0].endswith("SequenceClassification"):
        return {"seq_len": TOKENS, "decoder_seq_len": TOKENS // 2}
    if form != "IMAGE_TEXT":
        return {} if form == "IMAGE" else {"seq_len": TOKENS}
    side = 4 * config["vision_config"]["patch_size"]
    sound = {"audio_seconds": FRAMES / 100} if "audio_config" in config else {}
    return {"seq_len": 2 * TOKENS, "images": 2, "input": [3, side, side]} | sound


def images(family, vision):
    """Those two images as the family's processor hands them over, and their tokens."""
    patch = vision["patch_size"]
    pixels = torch.zeros(2, 3, 4 * patch, 4 * patch)
    if family.startswith("qwen"):
        return {
            "pixel_values": torch.zeros(32, 6 * patch**2),
            "image_grid_thw": torch.tensor([[1, 4, 4]] * 2),
        }, 8
    if family == "gemma4":
        positions = torch.cartesian_prod(torch.arange(6), torch.arange(6)).expand(2, -1, -1)
        return {"pixel_values": torch.zeros(2, 36, 3 * patch**2), "image_position_ids": positions}, 8
    if family == "mllama":
        tiles = {
            "aspect_ratio_ids": torch.ones(1, 2, dtype=torch.long),
            "aspect_ratio_mask": torch.ones(1, 2, 2),
        }
        return {"pixel_values": pixels.expand(1, 2, -1, -1, -1, -1)} | tiles, 0
    sizes = {"image_sizes": torch.tensor([[4 * patch] * 2] * 2)} if family == "mistral3" else {}
    return {"pixel_values": pixels} | sizes, 32 if family == "llava" else 8


def multimodal_sample(config):
    inputs, tokens = images(config["model_type"], config["vision_config"])
    ids = torch.full((1, 2 * TOKENS), 5)
    for half in range(2):
        ids[0, half * TOKENS :][: tokens // 2] = IMAGE_TOKEN
    if config["model_type"].startswith("qwen"):
        inputs["mm_token_type_ids"] = (ids == IMAGE_TOKEN).int()
    if "audio_config" in config:
        ids[0, -FRAMES // 4 :] = AUDIO_TOKEN
        inputs["input_features"] = torch.zeros(
            1, FRAMES, config["audio_config"]["subsampling_conv_channels"][0]
        )
        inputs["input_features_mask"] = torch.ones(1, FRAMES, dtype=torch.bool)
    return inputs | {"input_ids": ids}


def sample(model, config):
    name, form = type(model).__name__, FORMS[config["model_type"]]
    ids = torch.tensor([[5] * (TOKENS - 1) + [2]])
    if form == "IMAGE_TEXT":
        return multimodal_sample(config)
    if form == "WAVEFORM":
        return {"input_values": torch.zeros(1, SAMPLES)}
    if form in ("IMAGE", "CONTRASTIVE"):
        vision = config.get("vision_config", config)
        pixels = {"pixel_values": torch.zeros(1, vision.get("num_channels", 3), *[vision["image_size"]] * 2)}
        return pixels | ({"input_ids": ids} if form == "CONTRASTIVE" and name.endswith("Model") else {})
    inputs = {"input_ids": ids[None] if name.endswith("MultipleChoice") else ids}
    if form == "TEXT" or name.endswith(("EncoderModel", "ForTokenClassification")):
        return inputs
    target = ids[:, -job_keys(config).get("decoder_seq_len", TOKENS) :]
    if name.endswith("ForCausalLM"):
        return {"input_ids": target}
    if form == "SPEECH":
        inputs = {
            "input_features": torch.zeros(1, config["num_mel_bins"], 2 * config["max_source_positions"])
        }
    return inputs | ({} if name.endswith("AudioClassification") else {"decoder_input_ids": target})


def shortened(name, layers):
    """A built-in model's config with only its first layers."""
    lines = (ROOT / "data/hf-models.jsonl").read_text().splitlines()
    config = next(json.loads(line) for line in lines if line.startswith(f'{{"name":"{name}"'))
    text = config.get("text_config", config)
    listed = "layers_block_type" if "layers_block_type" in text else "num_hidden_layers"
    depth = len(text[listed]) if listed == "layers_block_type" else text[listed]
    text |= {
        key: value[:layers] for key, value in text.items() if isinstance(value, list) and len(value) == depth
    }
    text["num_hidden_layers"] = layers
    if text.get("per_layer_config"):
        text["per_layer_config"] = {
            key: own for key, own in text["per_layer_config"].items() if int(key) < layers
        }
    return {key: value for key, value in config.items() if key not in ("name", "hub")}
