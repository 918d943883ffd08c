import re
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import nbformat
import typer

import tinyasc
from tests.manual.pages import PAGES, ROOT, each, inline, tokens
from tinyasc.cli.main import app


def text_of(page):
    if page.suffix == ".ipynb":
        cells = nbformat.read(page, as_version=4).cells
        return "\n\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    return page.read_text("utf-8")


def anchors(page):
    """As GitHub makes them from headings."""
    pairs = pairwise(tokens(text_of(page)))
    headings = [text.content for start, text in pairs if start.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(group, prefix=""):
    """Each command under its whole name, such as "data check"."""
    found = {}
    for name, command in group.commands.items():
        nested = hasattr(command, "commands")
        found |= commands(command, f"{name} ") if nested else {prefix + name: command}
    return found


def code_in(page):
    return [token.content for token in inline(text_of(page), "code_inline")]


COMMANDS = commands(typer.main.get_command(app))
REFERENCE = code_in(ROOT / "docs" / "commands.md")


@each([*PAGES, *sorted(ROOT.glob("notebooks/*.ipynb")), *sorted(ROOT.glob("[!.]*/README.md"))])
def test_relative_links_and_anchors_resolve(page):
    text = text_of(page)
    addresses = [link.attrs["href"] for link in inline(text, "link_open")]
    addresses += [image.attrs["src"] for image in inline(text, "image")]
    for address in map(urlsplit, addresses):
        if not address.scheme:
            target = page.parent / unquote(address.path) if address.path else page
            assert target.exists(), address.geturl()
            assert not address.fragment or address.fragment in anchors(target), address.geturl()


def test_the_reference_names_every_command():
    for name in COMMANDS:
        assert any(f"{code} ".startswith(f"{name} ") for code in REFERENCE), name


def test_every_command_takes_json():
    for name, command in COMMANDS.items():
        assert any("--json" in parameter.opts for parameter in command.params), name


def test_the_reference_names_the_public_api_and_no_other_function():
    functions = {code.partition("(")[0] for code in REFERENCE if code.endswith(")")}
    errors = {name for name in tinyasc.__all__ if name[0].isupper()}
    assert functions == set(tinyasc.__all__) - errors
    assert errors <= set(REFERENCE)


def test_the_reference_names_every_make_target_and_variable():
    makefile = (ROOT / "Makefile").read_text()
    targets, variables = (
        re.search(f"^{start} (.*)", makefile, re.MULTILINE)[1].split()
        for start in (".PHONY:", "export")
    )
    assert {code[5:] for code in REFERENCE if code.startswith("make ")} == set(targets)
    assert set(variables) <= set(REFERENCE)
