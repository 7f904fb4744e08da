"""Which columns hold a sample, and the texts that a trainer makes of them. The rules are those of TRL's
`_prepare_dataset`, and for Alpaca's columns Axolotl's and LlamaFactory's."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from traincast.dataset import Refusal
from traincast.dataset.tokens import Renderer, Text

PROMPTS = "prompt instruction question problem query source document article"
CHATS = "messages conversations conversation"
# Each layout's parts, with the columns that they usually go by. The first layout that is all there wins.
LAYOUTS = [
    ("tokens", {"input_ids": "input_ids"}),
    ("preference", {"chosen": "chosen", "rejected": "rejected"}),
    ("prompt-completion", {"prompt": "prompt", "completion": "completion"}),
    ("chat", {"messages": CHATS}),
    ("text", {"text": "text"}),
    ("alpaca", {"prompt": "instruction", "completion": "output response"}),
    (
        "prompt-completion",
        {"prompt": f"{PROMPTS} input", "completion": "response answer solution output target summary"},
    ),
    ("text", {"text": "content sentence code"}),
    ("prompt", {"prompt": PROMPTS}),
]
OPTIONAL = {
    "preference": {
        "prompt": f"{PROMPTS} conversations",
        "input": "input",
        "system": "system",
        "tools": "tools",
    },
    "prompt-completion": {"system": "system", "tools": "tools"},
    "chat": {"system": "system", "tools": "tools"},
    "alpaca": {"input": "input context", "system": "system", "history": "history"},
    "prompt": {"system": "system", "tools": "tools"},
}
FIELD_SYNONYMS = {"instruction": "prompt", "output": "completion", "response": "completion", "query": "input"}
ROLES = {"human": "user", "gpt": "assistant", "observation": "tool", "function_call": "assistant"}
# Stanford Alpaca's prompt (Taori and others, 2023).
ALPACA = (
    "Below is an instruction that describes a task{}. Write a response that appropriately completes the "
    "request.\n\n### Instruction:\n{}\n\n{}### Response:\n"
)


@dataclass
class Layout:
    name: str
    required: dict[str, str]  # the column of each part
    optional: dict[str, str]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.required.values(), *self.optional.values()]))


def find_layout(columns: list[str], entry: dict[str, Any], want: str, place: str) -> Layout:
    fields = {FIELD_SYNONYMS.get(part, part): name for part, name in (entry.get("fields") or {}).items()}
    present = ", ".join(columns[:20])
    by_case = {column.strip().lower(): column for column in reversed(columns)}

    def find(parts: dict[str, str]) -> dict[str, str]:
        found = {}
        for part, usual in parts.items():
            names = [fields[part]] if part in fields else [by_case.get(name) for name in usual.split()]
            if name := next((name for name in names if name in columns), None):
                found[part] = name
        return found

    named = entry.get("layout")
    candidates = [each for each in LAYOUTS if named in (None, each[0])]
    if not candidates:
        raise Refusal(f"the layout {named} is not one of {', '.join(dict(LAYOUTS))}")
    if want == "pair":
        candidates = [each for each in LAYOUTS if each[0] == "preference"]
    elif want == "prompt" and not named and ("prompt" in columns or "prompt" in fields):
        candidates = [LAYOUTS[-1]]
    elif want == "sequence" and not named and "messages" in columns and "completion" not in columns:
        candidates.sort(key=lambda each: each[0] not in ("tokens", "chat"))
    if not named and want != "pair":  # fields name the layout that has them
        candidates = [each for each in candidates if fields.keys() & each[1].keys()] or candidates
    for name, parts in candidates:
        required = find(parts)
        if len(required) == len(parts):
            optional = find(OPTIONAL.get(name, {}))
            return Layout(name, required, {k: v for k, v in optional.items() if v not in required.values()})
    if want == "pair":
        raise Refusal(
            f"{place}: this objective needs the columns chosen and rejected, and there are {present}"
        )
    if len(columns) == 1 and not fields and not named:
        return Layout("text", {"text": columns[0]}, {})
    raise Refusal(
        f"{place}: its columns ({present}) are not those of {named or 'a known layout'}; name the one to "
        'read, as in --dataset \'{"path": "FILE", "fields": {"text": "COLUMN"}}\''
    )


def _message(turn: Any) -> dict[str, Any]:
    if not isinstance(turn, dict) or not {"role", "from"} & {key for key in turn if turn[key] is not None}:
        raise ValueError("a message needs a role and a content")
    message = {key: value for key, value in turn.items() if value is not None}
    if "from" in message:
        speaker = message.pop("from")
        message |= {"role": ROLES.get(speaker, speaker), "content": message.pop("value", "")}
    if isinstance(message.get("content"), list):
        message["content"] = "".join(part.get("text") or "" for part in message["content"])
    if "content" not in message and "tool_calls" not in message:
        raise ValueError("a message needs a role and a content")
    return {"content": "", **message}


def _messages(value: Any, role: str) -> list[dict[str, Any]]:
    if isinstance(value, list | dict):
        return [_message(turn) for turn in (value if isinstance(value, list) else [value])]
    return [{"role": role, "content": str(value)}] if value not in (None, "") else []


@dataclass
class Sample:
    prompt: Text | None
    first: Text
    second: Text | None = None


class Builder:
    """Makes a row's samples for one `want`: sequence, pair, unpaired, prompt or source-target."""

    def __init__(self, layout: Layout, renderer: Renderer, want: str) -> None:
        self.layout, self.renderer, self.want = layout, renderer, want

    def samples(self, row: dict[str, Any]) -> Iterator[Sample]:
        parts = {part: row[name] for part, name in (self.layout.required | self.layout.optional).items()}
        if "input_ids" in parts:
            yield Sample(None, len(parts["input_ids"]))
            return
        if "text" in parts and not isinstance(parts["text"], list):
            text = str(parts["text"])
            yield Sample(None, self.renderer.plain(text, ends=self.want in ("sequence", "unpaired")))
            return
        if "messages" in parts or "text" in parts:
            chat = parts.get("messages", parts.get("text"))
            chat = _messages(json.loads(chat) if isinstance(chat, str) else chat, "user")
            if not chat:
                raise ValueError("it has no messages")
            answered = len(chat) > 1 and chat[-1]["role"] == "assistant"
            whole = self.want == "sequence" or not answered
            parts |= (
                {"prompt": chat, "completion": None}
                if whole
                else {"prompt": chat[:-1], "completion": chat[-1:]}
            )
        answers = [
            parts[part] for part in ("completion", "chosen", "rejected") if parts.get(part) is not None
        ]
        prompt, wholes = self._join(parts, answers[: 2 if self.want in ("pair", "unpaired") else 1])
        if self.want == "prompt":
            yield Sample(None, prompt or wholes[0])
        elif self.want == "source-target" and prompt and answers:
            target = answers[0][-1]["content"] if isinstance(answers[0], list) else str(answers[0])
            yield Sample(None, prompt, self.renderer.plain(target, ends=False))
        elif self.want == "pair":
            yield Sample(prompt, *wholes)
        else:
            yield from (Sample(prompt if answers else None, whole) for whole in wholes)

    def _join(self, parts: dict[str, Any], answers: list[Any]) -> tuple[Text | None, list[Text]]:
        prompt, extra = parts.get("prompt"), parts.get("input") or ""
        instructed = (
            self.layout.name == "alpaca"
            or (self.layout.required | self.layout.optional).get("prompt") == "instruction"
        )
        chat = any(isinstance(each, list | dict) for each in (prompt, *answers))
        if chat or (instructed and self.renderer.template_given):
            return self._join_chat(
                parts, f"{prompt}\n{extra}" if extra and isinstance(prompt, str) else prompt, answers
            )
        prompt = "" if prompt is None else str(prompt)
        if instructed and self.want != "source-target":
            context = ", paired with an input that provides further context" if extra else ""
            prompt = ALPACA.format(context, prompt, f"### Input:\n{extra}\n\n" if extra else "")
        elif extra:
            prompt += f"\n{extra}"
        wholes: list[Text] = [
            self.renderer.plain(prompt + str(answer), ends=True) for answer in answers or [""]
        ]
        return (self.renderer.plain(prompt, ends=False) if prompt else None), wholes

    def _join_chat(
        self, parts: dict[str, Any], prompt: Any, answers: list[Any]
    ) -> tuple[Text | None, list[Text]]:
        endings = [_messages(answer, "assistant") for answer in answers]
        start = _messages(prompt, "user")
        if (
            endings
            and endings[0]
            and endings[0][0]["role"] in ("user", "system")
            and not isinstance(prompt, list)
        ):
            # Each answer holds the whole chat, so the prompt is what they share.
            shared = 0
            while shared < min(map(len, endings)) - 1 and endings[0][shared] == endings[-1][shared]:
                shared += 1
            start, endings = endings[0][:shared], [ending[shared:] for ending in endings]
        for asked, answered in reversed(parts.get("history") or []):
            start = _messages(asked, "user") + _messages(answered, "assistant") + start
        if not (start and start[0]["role"] == "system"):
            start = _messages(parts.get("system"), "system") + start
        tools = parts.get("tools") or None
        tools = json.loads(tools) if isinstance(tools, str) else tools
        render = self.renderer.chat
        wholes: list[Text] = (
            [] if self.want == "prompt" and start else [render(start + end, tools) for end in endings or [[]]]
        )
        return (render(start, tools, opens=True) if start and (answers or not wholes) else None), wholes
