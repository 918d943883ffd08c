"""One archive from a server to plain files in a folder, over a connection that may drop."""

import gzip
import hashlib
import io
import re
import tarfile
import time
import zipfile
import zlib
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path, PureWindowsPath

import requests
import soundfile
import urllib3

from tinyasc.errors import InputError
from tinyasc.progress import progress_bar

PAUSES = (0, 1, 3, 10)
"""Seconds before each try. A try that gets further starts the list again."""

_TIMEOUT_SECONDS = 60
_LONGEST_PAUSE = 600
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError)


class DamagedArchive(InputError):
    """The bytes are wrong, so fetching them again may help."""


def fetch(url: str, path: Path, *, limit: int) -> None:
    """Download at most `limit` bytes into `path`, after what it holds of the same version."""
    path.touch()
    furthest, failures, asked = path.stat().st_size, 0, 0.0
    while True:
        time.sleep(max(PAUSES[failures], asked))
        try:
            return _fetch_rest(url, path, limit)
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            response, size = getattr(error, "response", None), path.stat().st_size
            if response is not None and response.status_code < 500 and response.status_code != 429:
                raise InputError(f"{url}: {response.status_code} {response.reason}") from None
            furthest, failures = (size, 0) if size > furthest else (furthest, failures + 1)
            if (asked := _retry_after(response)) > _LONGEST_PAUSE or failures == len(PAUSES):
                when = f" in {asked / 60:.0f} minutes" if asked > 60 else ""
                raise InputError(f"{url}: {error}; run the command again{when} to resume") from None


def _retry_after(response: requests.Response | None) -> float:
    try:
        return 0 if response is None else urllib3.Retry().get_retry_after(response.raw) or 0
    except urllib3.exceptions.InvalidHeader:
        return 0


def _fetch_rest(url: str, path: Path, limit: int) -> None:
    size, version_file = path.stat().st_size, path.with_name(f"{path.name}.version")
    version = version_file.read_text("latin-1") if version_file.exists() else ""
    resuming = {"Range": f"bytes={size}-", "If-Range": version} if size else {}
    headers = {"Accept-Encoding": "identity"} | {
        key: text for key, text in resuming.items() if text
    }
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        tag, given = (response.headers.get(name, "") for name in ("ETag", "Content-Range"))
        # If-Range may not hold a weak tag.
        served = tag if tag.startswith('"') else response.headers.get("Last-Modified", "")
        past_end = response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and size
        if past_end and given == f"bytes */{size}":
            return
        part = re.fullmatch(rf"bytes {size}-\d+/(\d+|\*)", given)
        resumed = response.status_code == HTTPStatus.PARTIAL_CONTENT
        if past_end or (resumed and not (part and version in ("", served or version))):
            path.write_bytes(b"")
            raise requests.ConnectionError("the server sent another part than the one asked for")
        response.raise_for_status()
        with path.open("ab" if resumed else "wb") as stream:
            version_file.write_text(served or version * resumed, "latin-1")
            length = response.raw.length_remaining
            with progress_bar(path.name, length and stream.tell() + length) as advance:
                advance(stream.tell())
                while chunk := response.raw.read1(1 << 20):
                    advance(stream.write(chunk))
                    if stream.tell() > limit:
                        stream.truncate(0)
                        raise InputError(f"{url}: far larger than the data set should be")
            if part and part[1] not in ("*", str(stream.tell())):
                raise requests.ConnectionError("the server sent only a part")


def require_checksum(path: Path, checksum: str) -> None:
    """`checksum` is `algorithm:hex`."""
    algorithm, _, expected = checksum.partition(":")
    with path.open("rb") as stream:
        if hashlib.file_digest(stream, algorithm).hexdigest() != expected:
            raise DamagedArchive(f"{path.name}: the checksum is not {checksum}")


def unpack(
    archive: Path, folder: Path, *, limit: int, excerpts: Sequence[tuple[str, float]] = ()
) -> None:
    """Unpack a .zip or .tar.gz file of at most `limit` bytes of plain files into `folder`.

    `excerpts` lists the only folders to take from a tar file, with the seconds to keep of a WAV.
    """
    total = 0

    def check(name: str, size: int, plain: bool = True) -> None:
        nonlocal total
        # The Windows rules are the stricter: they know both slashes and drive letters.
        if not plain or PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
            raise InputError(f"{archive.name}: {name!r} is a link or leads out of the folder")
        if (total := total + size) > limit:
            raise InputError(f"{archive.name}: unpacks to far more than the data set should")

    try:
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                for entry in zipped.infolist():
                    check(entry.filename, entry.file_size)
                    zipped.extract(entry, folder)
        else:
            with tarfile.open(archive) as tarred:
                for member in tarred:
                    check(member.name, member.size, member.isfile() or member.isdir())
                    name = member.name.removeprefix("./")
                    kept = [seconds for top, seconds in excerpts if name.startswith(top)]
                    if kept or not excerpts:
                        tarred.extract(member, folder)
                    if kept and name.endswith(".wav"):
                        _keep_middle(folder / name, kept[0])
    except _DAMAGE as error:
        raise DamagedArchive(f"{archive.name}: damaged ({error})") from None


def _keep_middle(path: Path, seconds: float) -> None:
    about = soundfile.info(path)
    if (spare := about.frames - (frames := round(seconds * about.samplerate))) > 0:
        samples, rate = soundfile.read(path, frames, spare // 2, dtype="int16")
        encoded = io.BytesIO()  # so that a full disk raises OSError
        soundfile.write(encoded, samples, rate, format="WAV")
        path.write_bytes(encoded.getvalue())
