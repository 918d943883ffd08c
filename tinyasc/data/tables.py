"""Delimited text as people and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from tinyasc.data.cells import plain_cell
from tinyasc.errors import InputError

MAX_BYTES = 1_000_000_000
_TITLE_LINES = 50
_LAST_LINE = "\0"  # comes out as a row of its own unless an open quote swallows it


class Table(NamedTuple):
    """The plain heading found for each column, the other headings as written, and the line
    number and cells by column of each row.
    """

    headings: dict[str, str]
    unused: list[str]
    rows: Iterator[tuple[int, dict[str, str]]]


def read_text(path: Path) -> str:
    """A UTF-8 file, with or without a byte-order mark."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"{path}: larger than the {MAX_BYTES // 10**9} GB that a list may have"
            )
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f'{path}: not UTF-8 text; save the list as "CSV UTF-8"') from None


def read_table(
    path: Path,
    columns: Mapping[str, Sequence[str]],
    required: Sequence[str],
    *,
    headed: bool = True,
) -> Table:
    """Read a delimited file. One that is not `headed` has the `required` columns, parted by tabs.

    `columns` gives the headings that each column may have, best first, in lower case without
    punctuation.
    """
    text = read_text(path)
    if "\0" in text:
        raise InputError(f'{path}: it holds NUL characters; save the list as "CSV UTF-8"')
    needed = {name: columns[name] for name in required}
    delimiter, line, header = _find_header(path, text, needed) if headed else ("\t", 0, [*required])
    places = _places(header, columns)
    headings = [_plain(cell) for cell in header]
    for place in places.values():
        if headings.count(headings[place]) > 1:
            raise InputError(f"{path}: two columns are named {header[place]!r}")
    unused = [cell for place, cell in enumerate(header) if cell and place not in places.values()]
    rows = _rows(path, text, delimiter, line, header, places)
    return Table({name: headings[place] for name, place in places.items()}, unused, rows)


def _plain(heading: str) -> str:
    """`Start time (s)` gives `starttime`."""
    return re.sub(r"[(\[]s(ec(ond)?s?)?[)\]]|[\W_]", "", heading.casefold())


def _places(header: Sequence[str], columns: Mapping[str, Sequence[str]]) -> dict[str, int]:
    headings = [_plain(cell) for cell in header]
    return {
        name: headings.index(found[0])
        for name, accepted in columns.items()
        if (found := [heading for heading in accepted if heading in headings])
    }


def _find_header(
    path: Path, text: str, required: Mapping[str, Sequence[str]]
) -> tuple[str, int, list[str]]:
    for number, line in enumerate(text[:100_000].split("\n")[:_TITLE_LINES], 1):
        for delimiter in ",\t;|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if len(_places(cells, required)) == len(required):
                return delimiter, number, [cell.strip() for cell in cells]
    start = text.lstrip().partition("\n")[0]
    raise InputError(
        f"{path}: no header with the columns {' and '.join(required)}; it starts {start!r:.80}"
    )


def _rows(
    path: Path, text: str, delimiter: str, skip: int, header: list[str], places: dict[str, int]
) -> Iterator[tuple[int, dict[str, str]]]:
    lines = chain(islice(io.StringIO(text), skip, None), [_LAST_LINE])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    width = max(place for place, cell in enumerate(header) if cell) + 1
    number = skip + 1
    try:
        for row in reader:
            if row == [_LAST_LINE]:
                return
            cells = [*map(str.strip, row), *[""] * (width - len(row))]
            if row and cells[len(row) - 1].endswith(_LAST_LINE):
                break
            if not skip and len(row) == 1 and cells[0]:
                raise InputError(
                    f"{path}, line {number}: expected {', '.join(header)} with tabs between"
                )
            if any(cells[width:]):
                raise InputError(
                    f"{path}, line {number}: more cells than the header has; "
                    f"put quotes around text that holds {delimiter!r}"
                )
            if any(cells) and cells[:width] != header[:width]:
                yield number, {name: plain_cell(cells[place]) for name, place in places.items()}
            number = skip + reader.line_num + 1
    except csv.Error:
        pass  # a cell of over 128 KB, which is what an open quote makes of a long list
    raise InputError(f"{path}, line {number}: a quote is never closed")
