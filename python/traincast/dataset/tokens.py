"""The model's own tokenizer and chat template."""

import json
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

from traincast.dataset import Refusal

VOCABULARIES = ("tokenizer.json", "tokenizer.model", "spiece.model", "vocab.json", "vocab.txt", "tekken.json")
REMEDY = "give --tokenizer FOLDER or ORG/NAME, or leave the data set out and give samples and mean_seq_len"
# Where the built-in models' tokenizers are published. A family's sizes share one.
HUB_NAMES = {
    "albert": "albert/{}",
    "bart|opt": "facebook/{}",
    "bert": "google-bert/{}",
    "bloom": "bigscience/{}",
    "deepseek-v3": "deepseek-ai/DeepSeek-V3",
    "falcon-[0-9]+b": "tiiuae/{}",
    "gemma": "google/{}-it",
    "gpt-neox|mpt": "EleutherAI/gpt-neox-20b",
    "gpt-oss|whisper": "openai/{}",
    "gpt2": "openai-community/gpt2",
    "llama-2": "meta-llama/Llama-2-7b-chat-hf",
    "llama-3-": "meta-llama/Meta-Llama-3-8B-Instruct",
    r"llama-3\.1": "meta-llama/Llama-3.1-8B-Instruct",
    r"llama-3\.2": "meta-llama/Llama-3.2-1B-Instruct",
    r"llava-1\.5": "llava-hf/{}-hf",
    "mistral-7b": "mistralai/Mistral-7B-Instruct-v0.1",
    "mixtral": "mistralai/Mixtral-8x7B-Instruct-v0.1",
    "phi-3-": "microsoft/Phi-3-mini-128k-instruct",
    r"qwen1\.5|qwen2-": "Qwen/Qwen2-7B-Instruct",
    r"qwen2\.5": "Qwen/Qwen2.5-0.5B-Instruct",
    "qwen3-": "Qwen/Qwen3-4B",
    "roberta": "FacebookAI/{}",
    "santacoder": "bigcode/{}",
    "t5": "google-t5/t5-small",
}
# For a trainer's own template, which it gives by name: a role and a separator around each message.
STAND_IN_TEMPLATE = (
    "{% for m in messages %}{{ eos_token }}{{ m.role }}\n{{ m.content }}{{ eos_token }}\n{% endfor %}"
    "{% if add_generation_prompt %}{{ eos_token }}assistant\n{% endif %}"
)
PIECE_CHARACTERS = 1 << 17  # a tokenizer takes hundreds of bytes of memory for each


class Piece(NamedTuple):
    text: str
    special: bool  # the tokenizer adds its own first and last tokens


Text = Piece | int  # or the number of tokens, where the data holds them


def _hub_folder(name: str) -> Path:
    import huggingface_hub as hub

    repository, _, revision = name.removeprefix("hf:").partition("@")
    try:
        for file in VOCABULARIES:
            cached = hub.try_to_load_from_cache(repository, file, revision=revision or None)
            if isinstance(cached, str):
                return Path(cached).parent
        # One request without retries, so that a machine with no network says so at once.
        hub.get_hf_file_metadata(
            hub.hf_hub_url(repository, "config.json", revision=revision or None), timeout=5
        )
        for file in (
            "config.json",
            "tokenizer_config.json",
            "special_tokens_map.json",
            "chat_template.jinja",
        ):
            _download(repository, file, revision)
        found = _download(repository, VOCABULARIES[0], revision)
        for file in () if found else (*VOCABULARIES[1:], "merges.txt"):
            found = _download(repository, file, revision) or found
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        reason = (
            f"the hub answers {status}; a gated model needs HF_TOKEN"
            if status
            else " ".join(str(error).split())[:120]
        )
        raise Refusal(
            f"the tokenizer {name} is not on this machine, and cannot be fetched ({reason}); {REMEDY}"
        ) from None
    if not found:
        raise Refusal(f"{name} has no tokenizer on the hub; {REMEDY}")
    return found.parent


def _download(repository: str, file: str, revision: str) -> Path | None:
    import huggingface_hub as hub

    try:
        return Path(hub.hf_hub_download(repository, file, revision=revision or None))
    except hub.errors.EntryNotFoundError:
        return None


def find_tokenizer(name: str | None, model: str | None) -> tuple[Path, str]:
    """Its folder, and its name for people."""
    wanted = name or model
    if not wanted:
        raise Refusal(f"the model names no tokenizer; {REMEDY}")
    path = Path(wanted).expanduser()
    if path.exists():
        folder = path if path.is_dir() else path.parent
        if any((folder / file).is_file() for file in VOCABULARIES):
            return folder, wanted
        adapter = folder / "adapter_config.json"
        base = json.loads(adapter.read_bytes()).get("base_model_name_or_path") if adapter.is_file() else None
        if base and not Path(base, adapter.name).exists():
            return find_tokenizer(base, None)
        raise Refusal(f"{folder} holds no tokenizer (tokenizer.json); {REMEDY}")
    if "/" not in wanted and ":" not in wanted:
        known = [to.format(wanted) for start, to in HUB_NAMES.items() if re.match(start, wanted.lower())]
        if not known and not name:
            raise Refusal(f"the tokenizer of {wanted} is not known; {REMEDY}")
        wanted = known[0] if known else wanted
    if not re.fullmatch(r"(hf:)?\w[\w.-]*(/[\w.-]+)?(@\S+)?", wanted):
        raise Refusal(f"there is no tokenizer at {wanted}; {REMEDY}")
    return _hub_folder(wanted), wanted.removeprefix("hf:")


def load_tokenizer(folder: Path) -> Any:
    # transformers 5 ignores USE_TORCH, and looks for PyTorch once, as it is imported.
    hidden = sys.modules.setdefault("torch", None) is None  # type: ignore[arg-type]
    from transformers import AutoTokenizer, PreTrainedTokenizerFast

    if hidden:
        del sys.modules["torch"]

    described = any((folder / file).is_file() for file in ("config.json", "tokenizer_config.json"))
    failure: Exception | None = None
    # A model with code of its own, which is never run, still has a plain tokenizer.json.
    for kind in (AutoTokenizer, PreTrainedTokenizerFast)[not described :]:
        try:
            return kind.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
        except Exception as error:
            failure = failure or error
    raise Refusal(
        f"the tokenizer in {folder} cannot be loaded ({' '.join(str(failure).split())[:200]}); {REMEDY}"
    )


class Renderer:
    """`template` is Jinja, a file of it, or a trainer's name for one."""

    def __init__(self, tokenizer: Any, template: str | None, ends_text: bool, notes: list[str]) -> None:
        self.tokenizer, self.notes = tokenizer, notes
        self.template_given = bool(template)
        self.bos = tokenizer and tokenizer.bos_token
        self.eos = (ends_text and tokenizer and tokenizer.eos_token) or ""
        self.name = template if template and "{" not in template else None
        self.file = Path(self.name) if self.name and Path(self.name).is_file() else None
        self.template = self.file.read_text("utf-8-sig") if self.file else None if self.name else template
        if self.name and not self.file and re.search(r"/|\.j(inja|2)", self.name):
            raise Refusal(f"chat_template: there is no file {self.name}")

    def plain(self, text: str, ends: bool) -> Piece:
        text += self.eos if ends and not text.endswith(self.eos) else ""
        return Piece(text, special=not (self.bos and text.startswith(self.bos)))

    def chat(self, messages: list[dict[str, Any]], tools: Any, opens: bool = False) -> Piece:
        if not self.template and not self.tokenizer.chat_template:
            if not self.name:
                raise Refusal(
                    "the samples are chats, and the tokenizer has no chat template; give --chat-template "
                    "FILE, or the --tokenizer of an instruction-tuned model"
                )
            self.template = STAND_IN_TEMPLATE
            self.notes.append(
                f"The tokenizer has no chat template, so {self.name} is taken to add 5 tokens a message."
            )
        text = self.tokenizer.apply_chat_template(
            messages, tools=tools, chat_template=self.template, add_generation_prompt=opens, tokenize=False
        )
        return Piece(text, special=False)


def count_tokens(tokenizer: Any, texts: list[Text | None]) -> list[int]:
    counts = [text if isinstance(text, int) else 0 for text in texts]
    added = tokenizer.num_special_tokens_to_add() if tokenizer else 0
    batch: list[tuple[int, str]] = []
    size = 0

    def flush() -> None:
        pieces = [piece for _, piece in batch]
        encoded = tokenizer(pieces, add_special_tokens=False, return_attention_mask=False, verbose=False)
        for (owner, _), ids in zip(batch, encoded["input_ids"], strict=True):
            counts[owner] += len(ids)
        batch.clear()

    for index, text in enumerate(texts):
        if isinstance(text, Piece):
            counts[index] = added * text.special
            for start in range(0, len(text.text), PIECE_CHARACTERS):
                batch.append((index, text.text[start : start + PIECE_CHARACTERS]))
                size += len(batch[-1][1])
                if size > 2 * PIECE_CHARACTERS:
                    flush()
                    size = 0
    if batch:
        flush()
    return counts
