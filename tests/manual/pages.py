"""The manual's pages, as Markdown tokens."""

from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def each(paths):
    return pytest.mark.parametrize("page", paths, ids=lambda path: str(path.relative_to(ROOT)))


def tokens(text):
    return MarkdownIt().enable("table").parse(text)


def inline(text, kind):
    """The tokens of one kind, such as `code_inline`, within all paragraphs and tables."""
    return [child for token in tokens(text) for child in token.children or () if child.type == kind]


def blocks(page):
    """The language and text of each fenced block."""
    fences = (token for token in tokens(page.read_text("utf-8")) if token.type == "fence")
    return [(fence.info, fence.content) for fence in fences]
