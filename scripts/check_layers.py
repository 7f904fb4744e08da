#!/usr/bin/env python3
"""Checks that each folder of src includes only what the table in docs/architecture.md lets it use."""

import re
import sys
from pathlib import Path

ROW = re.compile(r"^\| `src/(\w+)` \|[^|]*\|([^|]*)\|$", re.MULTILINE)
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]')


def allowed_folders(table: str) -> dict[str, set[str]]:
    """A folder may use itself, those in its row, and what they may use. Rows name only earlier rows."""
    allowed: dict[str, set[str]] = {}
    for folder, uses in ROW.findall(table):
        allowed[folder] = {folder}.union(*(allowed[used] for used in re.findall(r"`(\w+)`", uses)))
    return allowed


def faults(root: Path) -> list[str]:
    allowed = allowed_folders((root / "docs/architecture.md").read_text())
    source = root / "src"
    found = [f"src/{path.name}: has no row" for path in source.iterdir() if path.name not in allowed]
    for path in sorted(source.rglob("*.[ch]")):
        folder = path.relative_to(source).parts[0]
        for number, line in enumerate(path.read_text().splitlines(), 1):
            include = INCLUDE.match(line)
            places = [(start / include[1]).resolve() for start in (path.parent, source)] if include else []
            header = next(
                (place for place in places if place.is_file() and place.is_relative_to(source)), None
            )
            used = header.relative_to(source).parts[0] if header else folder
            if used not in allowed.get(folder, {used}):
                found.append(f"{path.relative_to(root)}:{number}: {folder} may not use {used}")
    return found


if __name__ == "__main__":
    problems = faults(Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parent.parent).resolve())
    sys.exit("\n".join([*problems, "See the table in docs/architecture.md."]) if problems else 0)
