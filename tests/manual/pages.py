"""The manual's code blocks, code spans and links, each with its place."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


class Excerpt(NamedTuple):
    page: Path
    line: int
    text: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    @property
    def words(self):
        return shlex.split(self.text, comments=True)


def blocks(*languages):
    """An indented block has the language ""."""
    return [
        Excerpt(page, token.map[0] + 1 + (token.type == "fence"), token.content)
        for page in PAGES
        for token in _tokens(page)
        if token.type in ("fence", "code_block") and token.info in languages
    ]


def shell_lines():
    """Each line of the blocks that may hold commands, joined with its continuations."""
    return [
        Excerpt(page, line + text.count("\n", 0, found.start()), found[0].replace("\\\n", " "))
        for page, line, text in blocks("sh", "")
        for found in re.finditer(r"(?:\\\n|.)+", text)
    ]


def spans():
    return _inline(lambda token: token.type == "code_inline" and token.content)


def links():
    return _inline(lambda token: token.attrGet("href") or token.attrGet("src"))


def anchors(page):
    """The headings, as GitHub names them in addresses."""
    tokens = _tokens(page)
    titles = [tokens[at + 1].content for at, it in enumerate(tokens) if it.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def _inline(text_of):
    return [
        Excerpt(page, token.map[0] + 1, text)
        for page in PAGES
        for token in _tokens(page)
        for child in token.children or ()
        if (text := text_of(child))
    ]


def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
