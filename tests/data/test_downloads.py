import errno
import hashlib
import io
import shutil
import tarfile
import threading
import time
import zipfile
from dataclasses import replace
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from tinyasc.data import archives, catalogue
from tinyasc.data.catalogue import Archive, Dataset
from tinyasc.data.downloads import download
from tinyasc.data.layouts.table import load_manifest
from tinyasc.data.negatives import load_negatives, standard_negatives
from tinyasc.errors import InputError

CONTENT = np.random.default_rng(0).bytes(20_000)


def zipped(name, data=CONTENT):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(name, data)
    return content.getvalue()


def tarred(name, link=None):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        member = tarfile.TarInfo(name)
        if link:
            member.type, member.linkname = tarfile.SYMTYPE, link
        else:
            member.size = len(CONTENT)
        archive.addfile(member, io.BytesIO(CONTENT))
    return content.getvalue()


def tag(content):
    return {"ETag": f'"{hashlib.md5(content).hexdigest()}"'}


def date_and_weak_tag(content):
    return {"ETag": 'W/"same"', "Last-Modified": formatdate(sum(content), usegmt=True)}


class Handler(BaseHTTPRequestHandler):
    """Each request takes the next of the server's `faults`."""

    def do_GET(self):
        name, offset = self.path[1:], int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.requests.append((name, offset))
        fault = self.server.faults.pop(0) if self.server.faults else None
        content = self.server.files[name]
        version = self.server.version(content)
        if isinstance(fault, int):
            return self.answer(fault, self.server.refusal)
        if offset >= len(content):
            return self.answer(416, {"Content-Range": f"bytes */{len(content)}"})
        if fault == "wrong bytes":
            content = content[:9000] + b"wrong" + content[9005:]
        changed = self.headers.get("If-Range") not in (None, *version.values())
        if fault == "no ranges" or (changed and fault != "no If-Range"):
            offset = 0
        offset -= 1000 * (fault == "wrong range")
        body = content[offset : offset + 3000 if fault == "short range" else None]
        part = {"Content-Range": f"bytes {offset}-{offset + len(body) - 1}/{len(content)}"}
        self.answer(206 if offset else 200, version | (part if offset else {}), len(body))
        self.wfile.write(body[: 3000 if fault == "drop" else None])

    def answer(self, status, headers, length=0):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": length}).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    """A loopback server, and the data set `toy` of two archives on it."""
    monkeypatch.setenv("TINYASC_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(archives, "PAUSES", (0, 0, 0))

    def publish(files, *, gigabytes=0.001, checksums=True):
        http.files = files
        listed = tuple(
            Archive(f"{http.url}/{name}", f"md5:{hashlib.md5(data).hexdigest()}" * checksums)
            for name, data in files.items()
        )
        monkeypatch.setitem(catalogue.DATASETS, "toy", Dataset("Toy", "CC0", gigabytes, listed))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        http.url = f"http://127.0.0.1:{http.server_port}"
        http.requests, http.faults, http.publish = [], [], publish
        http.version, http.refusal = tag, {}
        publish({"1.zip": zipped("toy/cat/a.wav"), "2.tar.gz": tarred("./toy/dog/b.wav")})
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield http
        http.shutdown()


def assert_whole():
    manifest = load_manifest("toy")
    assert manifest.classes == ("cat", "dog")
    assert [path.read_bytes() for path in manifest.folder.parent.rglob("*.wav")] == [CONTENT] * 2


def assert_unfinished():
    with pytest.raises(InputError, match="not downloaded"):
        load_manifest("toy")
    with pytest.raises(InputError, match="unfinished"):
        load_manifest(catalogue.dataset_folder("toy"))


def test_a_download_shows_the_licence_and_happens_once(server, cli, caplog):
    with caplog.at_level("INFO"):
        folder = cli("data", "download", "toy").out.strip()
    assert "Licence: CC0" in caplog.text
    assert_whole()
    assert cli("data", "list", "--json").json["datasets"][-1]["folder"] == folder
    assert download("toy")["folder"] == folder
    assert server.requests == [("1.zip", 0), ("2.tar.gz", 0)]


def test_a_dropped_connection_resumes_where_it_stopped(server):
    server.faults += ["drop", 503, "drop", "drop", "drop"]
    download("toy")
    assert [offset for _, offset in server.requests] == [0, 3000, 3000, 6000, 9000, 12000, 0]
    assert_whole()


def test_a_server_without_ranges_starts_again(server):
    server.faults += ["drop", "no ranges"]
    download("toy")
    assert len(server.requests) == 3
    assert_whole()


@pytest.mark.parametrize(
    ("fault", "offsets"), [("wrong range", [0, 3000, 0, 0]), ("short range", [0, 3000, 6000, 0])]
)
def test_only_the_range_that_continues_the_file_is_kept(server, monkeypatch, fault, offsets):
    monkeypatch.setattr("tinyasc.data.downloads.DamagedArchive", ())  # no second chance
    server.faults += ["drop", fault]
    download("toy")
    assert [offset for _, offset in server.requests] == offsets
    assert_whole()


@pytest.mark.parametrize(
    ("version", "fault", "new"),
    [
        (tag, None, CONTENT[::-1]),
        (date_and_weak_tag, None, CONTENT[1:]),
        (tag, "no If-Range", CONTENT[::-1]),
        (tag, None, b"shorter than the part"),
    ],
    ids=["tag", "date", "ignored", "shrunk"],
)
def test_two_versions_of_a_file_are_never_joined(server, tmp_path, version, fault, new):
    server.version, server.files = version, {"a": CONTENT}
    server.faults += ["drop", 404, fault]
    with pytest.raises(InputError, match="404"):
        archives.fetch(f"{server.url}/a", tmp_path / "a", limit=10**6)
    server.files["a"] = new
    archives.fetch(f"{server.url}/a", tmp_path / "a", limit=10**6)
    assert (tmp_path / "a").read_bytes() == new


@pytest.mark.parametrize(
    ("status", "form", "pause"), [(429, "s", 40), (503, "date", 40), (503, "", 0)]
)
def test_a_server_is_left_alone_as_long_as_it_asks(server, monkeypatch, status, form, pause):
    pauses = []
    monkeypatch.setattr(archives, "time", SimpleNamespace(sleep=pauses.append))
    forms = {"s": "40", "date": formatdate(time.time() + 40, usegmt=True), "": "soon"}
    server.faults, server.refusal = [status], {"Retry-After": forms[form]}
    download("toy")
    assert pauses == pytest.approx([0, pause, 0], abs=15)


def test_a_long_wait_is_left_to_the_user(server):
    server.faults, server.refusal = [429], {"Retry-After": "3600"}
    with pytest.raises(InputError, match="again in 60 minutes"):
        download("toy")
    assert len(server.requests) == 1


def test_a_rerun_continues(server):
    server.faults += [None, "drop", 503, 503, 503]
    with pytest.raises(InputError, match="run the command again"):
        download("toy")
    assert_unfinished()
    server.requests.clear()
    download("toy")
    assert server.requests == [("2.tar.gz", 3000)]
    assert_whole()


@pytest.mark.parametrize(("checksums", "message"), [(True, "checksum is not"), (False, "damaged")])
def test_wrong_bytes_are_never_kept(server, checksums, message):
    server.publish(server.files, checksums=checksums)
    server.faults += ["wrong bytes"] * 3
    with pytest.raises(InputError, match=f"1.zip: .*{message}"):
        download("toy")
    assert_unfinished()
    download("toy")
    assert_whole()


def test_a_full_disk_leaves_a_download_that_resumes(server, monkeypatch):
    def fill(source, target, *_):
        target.write(source.read(10))
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfileobj", fill)
        with pytest.raises(InputError, match="No space left"):
            download("toy")
    assert_unfinished()
    download("toy")
    assert server.requests[1] == ("1.zip", len(server.files["1.zip"]))
    assert_whole()


def test_too_little_room_is_found_before_any_request(server):
    server.publish(server.files, gigabytes=1e9)
    with pytest.raises(InputError, match="GB free"):
        download("toy")
    assert server.requests == []


def test_a_missing_archive_is_not_asked_for_again(server):
    server.faults += [404]
    with pytest.raises(InputError, match="404"):
        download("toy")
    assert len(server.requests) == 1


@pytest.mark.parametrize("kind", ["parent", "backslash", "absolute", "link"])
def test_nothing_is_unpacked_outside_the_folder(server, tmp_path, kind):
    published = {
        "parent": {"a.zip": zipped("../../../escaped")},
        "backslash": {"a.zip": zipped("..\\..\\..\\escaped")},
        "absolute": {"a.tar.gz": tarred(str(tmp_path / "escaped"))},
        "link": {"a.tar.gz": tarred("escaped", link=str(tmp_path))},
    }
    server.publish(published[kind])
    with pytest.raises(InputError, match="a link or leads out"):
        download("toy")
    assert not list(tmp_path.rglob("*escaped"))


def test_a_users_folder_is_left_alone(server, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="not empty"):
        download("toy", to=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_mirror_serves_the_same_names(server, tmp_path):
    server.files.update({f"copy/{name}": content for name, content in server.files.items()})
    download("toy", to=tmp_path / "mine", mirror=f"{server.url}/copy/")
    assert server.requests == [("copy/1.zip", 0), ("copy/2.tar.gz", 0)]
    assert len(load_manifest(tmp_path / "mine")) == 2


def test_the_standard_negatives_are_excerpts_of_the_folders_that_may_ship(server, monkeypatch):
    ramp, content = np.arange(40_000).astype(np.int16), io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name in ("speech/us-gov/a", "music/rfm/b", "music/fma/c", "noise/free-sound/d"):
            soundfile.write(sound := io.BytesIO(), ramp, 1000, format="WAV")
            member = tarfile.TarInfo(f"musan/{name}.wav")
            member.size = len(sound.getvalue())
            archive.addfile(member, io.BytesIO(sound.getvalue()))
    server.publish({"musan.tar.gz": content.getvalue()})
    local = {"archives": catalogue.DATASETS["toy"].archives, "archive_gigabytes": 0.001}
    small = replace(catalogue.DATASETS["negatives"], gigabytes=0.001, **local)
    monkeypatch.setitem(catalogue.DATASETS, "negatives", small)
    assert standard_negatives() is None
    download("negatives")
    paths = load_negatives([standard_negatives()]).clips["path"]
    kept = {path[-5]: soundfile.read(path, dtype="int16")[0].tolist() for path in paths}
    short, long = ramp[12_500:27_500].tolist(), ramp[5000:35_000].tolist()
    assert kept == {"a": short, "b": long, "d": short}
