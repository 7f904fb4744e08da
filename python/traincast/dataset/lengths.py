"""Reads a data set twice: to size every row, and to tokenize all of them or, if they are many, a sample."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from traincast.dataset import Refusal
from traincast.dataset.layouts import Builder, Layout, Sample, find_layout
from traincast.dataset.sources import MEDIA, Source, list_files, suffix_of
from traincast.dataset.tokens import Renderer, count_tokens, find_tokenizer, load_tokenizer

# A core tokenizes about 2 MB a second. Up to these sizes every row is counted.
WHOLE_ROWS, WHOLE_BYTES = 100_000, 40e6
SAMPLE_ROWS, SAMPLE_BYTES, LEAST_SAMPLE_ROWS = 20_000, 12e6, 200
LONGEST_ROWS, LONGEST_BYTES = 1000, 2e6  # for each way of being long

# Rough tokens for each byte, in eighths: digits, marks, capitals and other scripts make more than words.
EIGHTHS = np.full(256, 6, np.uint8)
EIGHTHS[ord("a") : ord("z") + 1] = 1
EIGHTHS[ord(" ")] = 3
EIGHTHS[128:] = 4
MEDIA_COLUMNS = {"image", "images", "audio", "audios", "video", "videos"}

Progress = Callable[[str], None]
Array = np.ndarray[Any, Any]


def _sum_by(values: Array, offsets: Array) -> Array:
    """Of the runs between the offsets, which start at 0 and end at the last value."""
    filled = offsets[1:] > offsets[:-1]
    sums = np.zeros((len(filled), *values.shape[1:]), np.int64)
    if filled.any():
        sums[filled] = np.add.reduceat(values, offsets[:-1][filled], dtype=np.int64)
    return sums


def sizes_of(array: Any) -> Array:
    """For each row: its bytes, its rough tokens in eighths, and the strings or numbers in it."""
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    array = getattr(array, "storage", array)
    kind = array.type
    if pa.types.is_struct(kind):
        return sum((sizes_of(child) for child in array.flatten()), np.zeros((len(array), 3), np.int64))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        counts = pc.list_value_length(array).fill_null(0).to_numpy()
        return _sum_by(sizes_of(array.flatten()), np.concatenate(([0], np.cumsum(counts))))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind) or not len(array):
        return np.broadcast_to(np.array([1, 8, 1]), (len(array), 3))
    strings = array.cast(pa.large_string())
    _, starts, data = strings.buffers()
    offsets = np.frombuffer(starts, np.int64, len(strings) + 1, 8 * strings.offset)
    eighths = EIGHTHS[np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]]
    return np.stack(
        [np.diff(offsets), _sum_by(eighths, offsets - offsets[0]), np.ones(len(array), np.int64)], 1
    )


@dataclass
class Part:
    """The rows of one file that the job takes."""

    source: Source
    layout: Layout
    entry: dict[str, Any]
    first: int
    stop: int

    def tables(self) -> Iterator[tuple[int, Any]]:
        """Each with the number of its first row in the file."""
        at = 0
        for table in self.source.tables(self.layout.columns):
            skipped = max(0, self.first - at)
            if skipped < len(table) and at < self.stop:
                yield at + skipped, table.slice(skipped, self.stop - at - skipped)
            at += len(table)
            if at >= self.stop:
                return


def _size_part(part: Part, progress: Progress) -> Array:
    found = [np.zeros((0, 3), np.int32)]
    for at, table in part.tables():
        for column in part.layout.required.values():
            if table[column].null_count:
                row = at + pc.index(table[column].is_null(), True).as_py()
                raise Refusal(f"{part.source.place(row)}: the row has no {column}; mend or remove it")
        sizes = sum(sizes_of(table[column]) for column in table.column_names)
        found.append(np.minimum(sizes, np.iinfo(np.int32).max).astype(np.int32))
        if len(found) % 16 == 0:
            progress(f"reading {part.source.path.name}: {at:,} rows")
    sizes = np.concatenate(found)
    if len(sizes) and not sizes[:, 0].any():
        raise Refusal(f"{part.source.path}: {', '.join(part.layout.required.values())} is empty in every row")
    return sizes


def _slice_of(entry: dict[str, Any], rows: int) -> range:
    """`train[:10%]`, `train[100:200]`, and the entry's limit."""
    bounds = re.search(r"\[(-?[0-9]+%?)?:(-?[0-9]+%?)?\]$", entry.get("split") or "")
    if not bounds and re.search(r"[\[+]", entry.get("split") or ""):
        raise Refusal(
            f"the split {entry['split']} cannot be read; give a name, or a slice such as train[:10%]"
        )
    ends = [
        None if end is None else round(int(end[:-1]) * rows / 100) if "%" in end else int(end)
        for end in (bounds.groups() if bounds else (None, None))
    ]
    return range(rows)[slice(*ends)][: entry.get("limit") or None]


class Survey:
    """The first reading."""

    def __init__(self, request: dict[str, Any], scratch: str, progress: Progress) -> None:
        self.want, self.scratch, self.progress = request["want"], scratch, progress
        self.request = request
        self.tokenizer: tuple[Path, str] | None = None
        self.parts: list[Part] = []
        self.sizes: list[Array] = []
        self.files: list[Path] = []
        self.notes: list[str] = []
        self.rows = self.held_out = self.evaluated = 0
        for entry in request["entries"]:
            self._add(entry)

    def _open(self, path: Path, entry: dict[str, Any]) -> Part:
        source = Source(path, self.scratch)
        columns = list(source.features)
        if self.want == "count":
            return Part(source, Layout("rows", {}, {"any": columns[-1]}), entry, 0, 2**62)
        if MEDIA_COLUMNS & set(columns):
            self.notes.append("The data set's lengths count its text alone, without images or sound.")
        layout = find_layout(columns, entry, self.want, str(path))
        if layout.name != "tokens" and not self.tokenizer:  # before the long reading, in case it is missing
            self.tokenizer = find_tokenizer(self.request.get("tokenizer"), self.request.get("model"))
        return Part(source, layout, entry, 0, 2**62)

    def _add(self, entry: dict[str, Any]) -> None:
        files, folders = list_files(entry["path"], re.split(r"[\[+]", entry.get("split") or "train")[0])
        media = suffix_of(files[0]) in MEDIA and self.want == "count"
        self.files += folders if media else files + folders
        parts = [] if media else [self._open(path, entry) for path in files]
        if self.want == "count":
            sizes = [np.empty((sum(len(table) for _, table in part.tables()), 0)) for part in parts]
        else:
            sizes = [_size_part(part, self.progress) for part in parts]
        taken = _slice_of(entry, len(files) if media else sum(map(len, sizes)))
        if entry.get("evaluation"):
            self.evaluated += len(taken)
            return
        holdout = entry.get("holdout") or 0
        self.rows += len(taken)
        self.held_out += math.ceil(holdout * len(taken)) if holdout < 1 else int(holdout)
        before = 0
        for part, size in zip(parts, sizes, strict=True):
            part.first, part.stop = max(0, taken.start - before), max(0, min(len(size), taken.stop - before))
            before += len(size)
            if part.first < part.stop:
                self.parts.append(part)
                self.sizes.append(size[part.first : part.stop])


def choose_rows(sizes: Array) -> tuple[Array, Array]:
    """Masks: rows that stand for all, evenly spaced in order of size; and those that may be the longest."""
    rows, total = len(sizes), float(sizes[:, 0].sum())
    if rows <= WHOLE_ROWS and total <= WHOLE_BYTES:
        return np.ones(rows, bool), np.zeros(rows, bool)
    count = min(rows, SAMPLE_ROWS, max(LEAST_SAMPLE_ROWS, int(rows * SAMPLE_BYTES / total)))
    typical, longest = np.zeros(rows, bool), np.zeros(rows, bool)
    order = np.lexsort((np.random.default_rng(0).random(rows), sizes[:, 1]))
    typical[order[((np.arange(count) + 0.5) * rows / count).astype(int)]] = True
    for measure in sizes.T:
        largest = np.argsort(measure)[: -LONGEST_ROWS - 1 : -1]
        longest[largest[: max(3, int(np.searchsorted(np.cumsum(sizes[largest, 0]), LONGEST_BYTES)))]] = True
    return typical, longest


def _part_samples(part: Part, builder: Builder, chosen: Array) -> Iterator[list[tuple[int, Sample]]]:
    """In batches, each sample with its row's number among those of the part."""
    for at, table in part.tables():
        rows = np.flatnonzero(chosen[at - part.first : at - part.first + len(table)])
        batch = []
        for row, cells in zip(rows, table.take(rows).to_pylist(), strict=True):
            try:
                samples = builder.samples(part.source.decode(cells))
                batch += [(at - part.first + int(row), sample) for sample in samples]
            except Refusal:
                raise
            except Exception as error:  # a template may raise anything
                reason = " ".join(str(error).split())[:200]
                raise Refusal(
                    f"{part.source.place(at + int(row))}: {reason}; mend or remove that row"
                ) from None
        yield batch


def measure(request: dict[str, Any], scratch: str, progress: Progress) -> dict[str, Any]:
    survey = Survey(request, scratch, progress)
    if survey.rows <= survey.held_out:
        raise Refusal("the data set leaves no rows to train on")
    answer: dict[str, Any] = {"rows": survey.rows, "held_out": survey.held_out, "evaluated": survey.evaluated}
    if survey.want != "count":
        answer |= _tokenize(survey, request)
    return answer | {
        "notes": list(dict.fromkeys(survey.notes)),
        "files": [str(f.absolute()) for f in survey.files],
    }


def _tokenize(survey: Survey, request: dict[str, Any]) -> dict[str, Any]:
    tokenizer = name = None
    if survey.tokenizer:
        folder, name = survey.tokenizer
        tokenizer = load_tokenizer(folder)
        survey.files += [
            each for each in folder.iterdir() if re.search("token|vocab|merges|chat_t|piece", each.name)
        ]
    typical, longest = choose_rows(np.concatenate(survey.sizes))
    chosen = typical | longest
    lengths: dict[bool, list[int]] = {True: [], False: []}
    before = done = 0
    for part, sizes in zip(survey.parts, survey.sizes, strict=True):
        template = part.entry.get("chat_template") or request.get("chat_template")
        renderer = Renderer(tokenizer, template, request["ends_text"], survey.notes)
        survey.files += [renderer.file] if renderer.file else []
        for batch in _part_samples(part, Builder(part.layout, renderer, survey.want), chosen[before:]):
            counts = count_tokens(
                tokenizer, [text for _, s in batch for text in (s.prompt, s.first, s.second)]
            )
            for index, (row, _) in enumerate(batch):
                lengths[bool(typical[before + row])] += counts[3 * index : 3 * index + 3]
            done += len({row for row, _ in batch})
            survey.progress(f"tokenizing {part.source.path.name}: {done / chosen.sum():.0%}")
        before += len(sizes)
    return {
        "layout": ", ".join(dict.fromkeys(part.layout.name for part in survey.parts)),
        "tokenizer": name,
        "counted_rows": int(typical.sum()),
        # Three numbers for each sample, in one string, which is far quicker to parse than an array.
        "lengths": " ".join(map(str, lengths[True])),
        "longest": " ".join(map(str, lengths[False])),
    }
