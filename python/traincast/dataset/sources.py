"""A data set's files, as Arrow tables from `datasets`, and the place of a row that is wrong."""

import codecs
import csv
import glob
import gzip
import io
import itertools
import json
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from traincast.dataset import Refusal

BUILDERS = {".jsonl": "json", ".ndjson": "json", ".json": "json", ".csv": "csv", ".tsv": "csv"}
BUILDERS |= {".parquet": "parquet", ".arrow": "arrow", ".txt": "text"}
MEDIA = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".wav", ".flac", ".mp3", ".ogg"}
NOT_SAMPLES = re.compile(r"(dataset_infos?|dataset_dict|state)\.json|cache-.*\.arrow|(README|LICENSE).*")
SPLITS = {"train": "train|training", "validation": "validation|valid|val|dev", "test": "test|testing|eval"}
CHUNK_BYTES = 4 << 20


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _named(path: Path, words: str) -> bool:
    return bool(re.search(rf"(^|[-._ /0-9])({words})[-._ /0-9]", path.as_posix()))


def list_files(name: str, split: str) -> tuple[list[Path], list[Path]]:
    """The split's files, by the names that `datasets` goes by, and the folders that were searched."""
    root = Path(name).expanduser()
    if root.is_file():
        return [root], []
    if not root.is_dir():
        raise Refusal(f"{name} is not on this machine; download it, or give samples and mean_seq_len instead")
    files, folders = [], []
    for folder, below, names in os.walk(root):
        below[:] = sorted(each for each in below if not each.startswith("."))
        folders.append(Path(folder))
        files += [Path(folder, each) for each in sorted(names) if not each.startswith(".")]
    tables = [each for each in files if suffix_of(each) in BUILDERS and not NOT_SAMPLES.fullmatch(each.name)]
    files = tables or [each for each in files if suffix_of(each) in MEDIA]
    chosen = [each for each in files if _named(each.relative_to(root), SPLITS.get(split, re.escape(split)))]
    if not chosen and split == "train":
        chosen = [each for each in files if not _named(each.relative_to(root), "|".join(SPLITS.values()))]
    if not chosen:
        raise Refusal(f"{name} has no JSONL, JSON, CSV, Parquet or Arrow files of the split {split}")
    return chosen, folders


def _open(path: Path) -> io.BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _array_items(path: Path) -> Iterator[tuple[int, Any]]:
    """Each item of a JSON array with its line, a piece at a time."""
    decoder, gap = json.JSONDecoder(), re.compile(r"[\s,]*")
    with io.TextIOWrapper(_open(path), encoding="utf-8-sig") as file:  # type: ignore[type-var]
        text = file.read(CHUNK_BYTES)
        at = text.index("[") + 1
        line, counted = 1, 0
        while True:
            at = gap.match(text, at).end()  # type: ignore[union-attr]
            line, counted = line + text.count("\n", counted, at), at
            if text.startswith("]", at):
                if text[at + 1 :].strip():
                    raise Refusal(f"{path}:{line}: more follows the array; keep one, or one object a line")
                return
            try:
                item, at = decoder.raw_decode(text, at)
                yield line, item
            except json.JSONDecodeError as error:
                cut_short = error.pos > len(text) - 16 or error.msg.startswith("Unterminated")
                more = file.read(max(CHUNK_BYTES, len(text) - at)) if cut_short else ""
                if not more:
                    line += text.count("\n", counted, error.pos)
                    raise Refusal(f"{path}:{line}: not JSON ({error.msg}); mend or remove that row") from None
                text, at, counted = text[at:] + more, 0, 0


class Source:
    """One file."""

    def __init__(self, path: Path, scratch: str) -> None:
        self.path = path
        self.builder = BUILDERS.get(suffix_of(path), "")
        if not self.builder:
            raise Refusal(f"{path}: a data set's name must end in one of {', '.join(BUILDERS)}")
        self._options: dict[str, Any] = {}
        self._array = False
        self._readable = path
        try:
            self._sniff(scratch)
            self._dataset = self._load(scratch)
            self.features = self._dataset.features
        except (Refusal, ModuleNotFoundError):
            raise
        except Exception as error:
            raise self._explain(error) from None

    def _sniff(self, scratch: str) -> None:
        with _open(self.path) as file:
            start = file.read(1 << 16).removeprefix(codecs.BOM_UTF8)
        if not start.strip():
            raise Refusal(f"{self.path} is empty")
        if start.startswith(b"version https://git-lfs"):
            raise Refusal(f"{self.path} is a Git LFS pointer; fetch the file with `git lfs pull`")
        if self.builder in ("json", "csv", "text") and b"\0" in start:
            raise Refusal(f"{self.path} is UTF-16 or not text; save it as UTF-8")
        if self.builder == "csv":
            header = start.splitlines()[0].decode(errors="replace")
            separator = max(",\t;", key=header.count)
            self._options = {"sep": separator, "keep_default_na": False, "index_col": False}
            self._find_fault()  # pandas drops surplus cells in silence
        elif self.builder == "json" and start.lstrip().startswith(b"["):
            # `datasets` would hold all of an array in memory, several times over.
            self._array = True
            with tempfile.NamedTemporaryFile("w", suffix=".jsonl", dir=scratch, delete=False) as lines:
                for _, item in _array_items(self.path):
                    lines.write(json.dumps(item if isinstance(item, dict) else {"text": item}) + "\n")
            self._readable = Path(lines.name)
            if not self._readable.stat().st_size:
                raise Refusal(f"{self.path} is empty")

    def _load(self, scratch: str) -> Any:
        import datasets

        datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # or it tells the hub of every local file
        datasets.disable_progress_bars()
        datasets.logging.set_verbosity(datasets.logging.CRITICAL)
        options = self._options | ({"batch_size": 2048} if self.builder == "parquet" else {})
        files = glob.escape(str(self._readable.absolute()))
        loaded = datasets.load_dataset(
            self.builder, data_files=files, split="train", streaming=True, cache_dir=scratch, **options
        )
        return loaded._resolve_features()

    def tables(self, columns: list[str]) -> Iterator[Any]:
        try:
            yield from self._dataset.select_columns(columns).with_format("arrow").iter(2048)
        except Exception as error:
            raise self._explain(error) from None

    def decode(self, cells: dict[str, Any]) -> dict[str, Any]:
        """Columns of mixed types are stored as JSON."""
        from datasets.features.features import decode_nested_example

        return {name: decode_nested_example(self.features[name], cell) for name, cell in cells.items()}

    def _lines(self) -> Iterator[tuple[int, str]]:
        with _open(self.path) as file:
            for number, line in enumerate((line for run in file for line in run.splitlines(True)), 1):
                try:
                    yield number, line.decode("utf-8-sig")
                except UnicodeDecodeError:
                    raise Refusal(f"{self.path}:{number}: not UTF-8; save the file as UTF-8") from None

    def _csv_rows(self) -> Iterator[tuple[int, list[str]]]:
        csv.field_size_limit(1 << 30)
        reader = csv.reader((line for _, line in self._lines()), delimiter=self._options["sep"], strict=True)
        start = 1
        try:
            for row in reader:
                if row:
                    yield start, row
                start = reader.line_num + 1
        except csv.Error as error:
            raise Refusal(f"{self.path}:{start}: not CSV ({error}); mend or remove that row") from None

    def _find_fault(self) -> None:
        if self.builder == "csv":
            rows = self._csv_rows()
            _, header = next(rows)
            first = next(rows, None)
            if not first:
                raise Refusal(f"{self.path} has a header and no rows")
            for number, row in itertools.chain([first], rows):
                if len(row) > len(header):
                    raise Refusal(f"{self.path}:{number}: {len(row)} cells under {len(header)} headings")
        for number, line in self._lines() if self.builder in ("json", "text") else ():
            if self.builder == "json" and not self._array and line.strip():
                try:
                    row = json.loads(line)
                except (json.JSONDecodeError, RecursionError) as error:
                    reason = (
                        getattr(error, "msg", "nested too deeply")
                        .removesuffix(" at")
                        .removesuffix(" starting")
                    )
                    raise Refusal(
                        f"{self.path}:{number}: not JSON ({reason}); mend or remove that row"
                    ) from None
                if not isinstance(row, dict):
                    raise Refusal(f"{self.path}:{number}: a row must be a JSON object; mend or remove it")

    def _explain(self, error: Exception) -> Refusal:
        """The libraries count rows within a block, so the file is read again for the line."""
        try:
            self._find_fault()
        except Refusal as refusal:
            return refusal
        except (OSError, EOFError) as failure:
            error = failure
        reason = " ".join(str(error.__cause__ or error).split())[:300]
        return Refusal(f"{self.path}: `datasets` cannot read it: {reason}")

    def place(self, row: int) -> str:
        """Of a row counted from 0."""
        starts: Iterator[tuple[int, Any]]
        if self._array:
            starts = _array_items(self.path)
        elif self.builder == "json":
            starts = (each for each in self._lines() if each[1].strip())
        elif self.builder == "csv":
            starts = itertools.islice(self._csv_rows(), 1, None)
        else:
            starts = iter(())
        found = next(itertools.islice(starts, row, None), None)
        return f"{self.path}:{found[0]}" if found else f"{self.path}: row {row + 1}"
