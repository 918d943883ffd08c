"""One archive from a server to the disk, over a connection that may drop."""

import hashlib
import time
from collections.abc import Iterator
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tinyasc.errors import InputError
from tinyasc.progress import progress_bar

PAUSES = (0, 1, 3, 10)
"""Seconds before each try. A try that gets further starts the list again."""

_TIMEOUT_SECONDS = 60


class _Dropped(Exception):
    """A fault of the network, which another try may get past; unlike one of the disk."""


def fetch(url: str, path: Path, *, limit: int) -> None:
    """Download into `path`, after whatever it holds already, and at most `limit` bytes."""
    path.touch()
    furthest, failures = path.stat().st_size, 0
    while True:
        time.sleep(PAUSES[failures])
        try:
            return _fetch_rest(url, path, limit)
        except _Dropped as error:
            size = path.stat().st_size
            furthest, failures = (size, 0) if size > furthest else (furthest, failures + 1)
            if failures == len(PAUSES):
                raise InputError(f"{url}: {error}; run the command again to resume") from None


def has_checksum(path: Path, checksum: str) -> bool:
    algorithm, _, expected = checksum.partition(":")
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, algorithm).hexdigest() == expected


def _fetch_rest(url: str, path: Path, limit: int) -> None:
    size = path.stat().st_size
    try:
        response = urlopen(
            Request(url, headers={"Range": f"bytes={size}-"} if size else {}),
            timeout=_TIMEOUT_SECONDS,
        )
    except HTTPError as error:
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # it is all here
        if error.code >= 500 or error.code == HTTPStatus.TOO_MANY_REQUESTS:
            raise _Dropped(error) from None
        raise InputError(f"{url}: {error}") from None
    except (OSError, HTTPException) as error:
        raise _Dropped(getattr(error, "reason", error)) from None
    resumed = response.status == HTTPStatus.PARTIAL_CONTENT
    with response, path.open("ab" if resumed else "wb") as stream:
        total = None if response.length is None else stream.tell() + response.length
        with progress_bar(path.name, total) as advance:
            advance(stream.tell())
            for chunk in _chunks(response):
                advance(stream.write(chunk))
                if stream.tell() > limit:
                    stream.truncate(0)
                    raise InputError(f"{url}: far larger than the data set should be")
        if total is not None and stream.tell() < total:
            raise _Dropped("the connection dropped")


def _chunks(response: HTTPResponse) -> Iterator[bytes]:
    try:
        while chunk := response.read1(1 << 20):
            yield chunk
    except (OSError, HTTPException) as error:
        raise _Dropped(f"the connection dropped ({error})") from None
