"""The manual's commands run, and print what the manual shows."""

import pytest
from guides import pages, refreshed
from support import ROOT


@pytest.mark.parametrize("page", pages(), ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_shows_what_its_commands_print(page, tmp_path):
    assert refreshed(page, tmp_path) == page.read_text(), f"refresh it: python tests/guides.py {page}"


def test_a_stale_figure_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```console\n$ echo takes $((6 * 7)) s; echo done\ntakes 41 s\n...\ndone\n```\n")
    assert refreshed(page, tmp_path) == page.read_text().replace("41", "42")
