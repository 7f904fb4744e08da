"""The manual stays short, its links lead somewhere, and it names every job key."""

import re

import pytest
from support import ROOT

MOST_WORDS = 24_000
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
OTHER_PAGES = [
    ROOT / "CHANGELOG.md",
    *(
        page
        for folder in ("data", "examples", "tests")
        for page in sorted(ROOT.glob(f"{folder}/**/README.md"))
    ),
]
FENCE = re.compile(r"^ *```.*?^ *```$", re.MULTILINE | re.DOTALL)


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def relative_links(page):
    """Yields each link as written, with its file and its anchor."""
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        yield link, (page.parent / path).resolve() if path else page, anchor


def broken_links(page):
    return [
        link
        for link, target, anchor in relative_links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


def test_the_manual_is_short():
    assert sum(len(page.read_bytes().split()) for page in MANUAL) <= MOST_WORDS


@pytest.mark.parametrize("page", MANUAL + OTHER_PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# Does `it` fit?\n```sh\n# comment [code](gone.md)\n```\n"
        "[a](#does-it-fit) [b](page.md#comment-codegonemd) [`c`](gone.md) [d](https://example.org/)\n"
    )
    assert broken_links(page) == ["page.md#comment-codegonemd", "gone.md"]


def test_the_readme_links_every_page():
    linked = {target for _, target, _ in relative_links(MANUAL[0])}
    assert set(MANUAL[1:]) - linked == set()


def test_every_job_key_is_described():
    rows = "".join(table.read_text() for table in ROOT.glob("src/job/keys/*.def"))
    keys = re.findall(r"^TC_(?:(?:KEY|CHOICE)\([^,]+, |\w+\()(\w+)", rows, re.MULTILINE)
    assert "optimizer" in keys and "seq_len" in keys
    page = prose(ROOT / "docs/jobs.md")
    assert [key for key in keys if f"`{key}`" not in page] == []
