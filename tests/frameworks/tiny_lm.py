"""A tiny language model's folder, with a real tokenizer and chat template, and rows for it."""

import json
import random

import tokenizers
import transformers

WORDS = [
    "the",
    "of",
    "a",
    "model",
    "trains",
    "on",
    "rows",
    "with",
    "tokens",
    "until",
    "its",
    "loss",
    "falls",
    "below",
    "what",
    "we",
    "hoped",
    "for",
    "17",
    "2048",
    "é",
]
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}{{ eos_token }}\n{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
)


def make_tokenizer():
    core = tokenizers.Tokenizer(tokenizers.models.BPE())
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=320,
        special_tokens=["<pad>", "<s>", "</s>"],
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator([" ".join(WORDS)], trainer)
    core.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE
    )


def make_config(width=64, layers=2):
    return transformers.LlamaConfig(
        vocab_size=320,
        hidden_size=width,
        intermediate_size=3 * width,
        num_hidden_layers=layers,
        num_attention_heads=4,
        num_key_value_heads=2,
        architectures=["LlamaForCausalLM"],
        pad_token_id=0,
    )


def save_model(folder, **sizes):
    make_config(**sizes).save_pretrained(folder)
    make_tokenizer().save_pretrained(folder)
    return str(folder)


def make_rows(layout, count, words=12, spread=0.6):
    rng = random.Random(count)

    def text():
        return " " + " ".join(rng.choices(WORDS, k=max(1, round(words * rng.lognormvariate(0, spread)))))

    def turn(role):
        return [{"role": role, "content": text()}]

    makers = {
        "text": lambda: {"text": text()},
        "chat": lambda: {"messages": turn("user") + turn("assistant")},
        "prompt": lambda: {"prompt": text()},
        "prompt-completion": lambda: {"prompt": text(), "completion": text()},
        "unpaired": lambda: {"prompt": text(), "completion": text(), "label": rng.random() < 0.5},
        "preference": lambda: {"prompt": text(), "chosen": text(), "rejected": text()},
        "chat preference": lambda: {
            "prompt": turn("user"),
            "chosen": turn("assistant"),
            "rejected": turn("assistant"),
        },
    }
    return [makers[layout]() for _ in range(count)]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)
