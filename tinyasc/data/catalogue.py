"""The data sets known by name, and where they come from."""

from dataclasses import dataclass
from pathlib import Path

from tinyasc.files import cache_folder
from tinyasc.results.data import DatasetList

UNFINISHED = ".tinyasc-unfinished"
"""A folder inside a download that holds its working files, and is removed last."""
NEGATIVES = "negatives"


@dataclass(frozen=True)
class Archive:
    """`checksum` is `algorithm:hex`, or None where the publisher's archive has no stable one."""

    url: str
    checksum: str | None = None


@dataclass(frozen=True)
class Dataset:
    """`gigabytes` is an estimate of the room that it takes unpacked.

    With `excerpts`, only these folders are unpacked from an archive of `archive_gigabytes`, and
    only so many seconds of each recording in them.
    """

    title: str
    licence: str
    gigabytes: float = 0.0
    archives: tuple[Archive, ...] = ()
    excerpts: tuple[tuple[str, float], ...] = ()
    archive_gigabytes: float = 0.0


_TAU_2022 = {
    "doc": "9c4f610bdb5d3e3e72a17d393a26452a",
    "meta": "419b6ff6570f1030730352dc80cd8d15",
    "audio.1": "8be14bdbd844481dce059ab31fbd2239",
    "audio.2": "e821abda49b069248bb75eab39df7575",
    "audio.3": "9c7897f78bb42ca0008936daddf3f8f3",
    "audio.4": "53ec3e37c0fc0be75f53c5abbc5300b8",
    "audio.5": "528422c33c5d10263203d2c61cb1f3be",
    "audio.6": "4759a9465c903e13e57d5e82e791fc28",
    "audio.7": "6d545fc83a55a17856a9ccc1ac9aff6b",
    "audio.8": "3a2916a9b5d3f43cc7a22a62b180b0d9",
    "audio.9": "071f664c86639ad730f7be4e3c39d886",
    "audio.10": "e0839d019e9b77ecbcbb0eff85965530",
    "audio.11": "fc60f1c83726be3963ae14fbcb95eeb4",
    "audio.12": "02246547f86c0a814dc63ec65d7033bb",
    "audio.13": "88ae9ef884665140d1572d8061725e00",
    "audio.14": "c3f400d74ae90e5190dc518cde43de47",
    "audio.15": "85594c6fe4f91c10aa2a410f748103b8",
    "audio.16": "6e2df8438c69f6789414aeba8cbad9d8",
}
_TAU_2019 = {
    "doc": "1f6879544e80da70099a191613e7e51f",
    "meta": "09782f2097e4735687af73c44919329c",
    "audio.1": "aca4ebfd9ed03d5f747d6ba8c24bc728",
    "audio.2": "c4f170408ce77c8c70c532bf268d7be0",
    "audio.3": "c7214a07211f10f3250290d05e72c37e",
    "audio.4": "a6a62110f6699cf4432072acb1dffda6",
    "audio.5": "091a0b6d3c84b8e60e46940aa7d4a8a0",
    "audio.6": "114f4ca13e074391b98a1cfd8140de65",
    "audio.7": "5951dd2968f7a514e2afbe279c4f060d",
    "audio.8": "b0b63dc95b327e1509857c8d8a663cc3",
    "audio.9": "3c32a693a6b111ffb957be3c1dd22e9b",
    "audio.10": "0ffbf60006da520cc761fb74c878b98b",
    "audio.11": "599055d93b4c11057c29be2df54538d4",
    "audio.12": "98b8d162ff3665695c4c910e6c372cc8",
    "audio.13": "a356c08b1a5a21d433eba37ef87587f4",
    "audio.14": "f8969771e7faf7dd471d1cf78b0cf011",
    "audio.15": "4758c4b0fb7484faa632266e78850820",
    "audio.16": "a18acad9ede8ea76574216feb887f0bc",
    "audio.17": "1af7703484632f340da5c33662dc9632",
    "audio.18": "b67402bf3e08f4da394a7c18756c0fd2",
    "audio.19": "035db315f19106eb848b6f9b32bcc47c",
    "audio.20": "9cb28c74911bf8a3eadcf53f50a5b5d6",
    "audio.21": "0e44ed85c88ec036a9725b4dd1dfaea0",
}


def _tau(record: int, edition: str, parts: dict[str, str]) -> tuple[Archive, ...]:
    base = f"https://zenodo.org/record/{record}/files/TAU-urban-acoustic-scenes-{edition}"
    return tuple(
        Archive(f"{base}-development.{part}.zip", f"md5:{md5}") for part, md5 in parts.items()
    )


def _speech_commands(version: int, gigabytes: float, sha256: str) -> Dataset:
    url = f"http://download.tensorflow.org/data/speech_commands_v0.0{version}.tar.gz"
    title = f"Speech Commands v{version} (Warden, 2018)"
    return Dataset(title, "CC BY 4.0", gigabytes, (Archive(url, f"sha256:{sha256}"),))


_ESC = "https://github.com/karolpiczak"
_TAU_LICENCE = "non-commercial use only (Tampere University)"

DATASETS = {
    "demo": Dataset("Synthetic sounds, generated on first use", "Apache-2.0", 0.03),
    "esc10": Dataset(
        "ESC-10 (Piczak, 2015)",
        "CC BY 3.0",
        0.05,
        (Archive(f"{_ESC}/ESC-10/archive/553c8f1743b9dba6b282e1323c3ca8fa76923448.zip"),),
    ),
    "esc50": Dataset(
        "ESC-50 (Piczak, 2015)",
        "CC BY-NC 3.0",
        0.9,
        (Archive(f"{_ESC}/ESC-50/archive/master.zip"),),
    ),
    "tau2019": Dataset(
        "TAU Urban Acoustic Scenes 2019", _TAU_LICENCE, 41.5, _tau(2589280, "2019", _TAU_2019)
    ),
    "tau2022": Dataset(
        "TAU Urban Acoustic Scenes 2022 Mobile",
        _TAU_LICENCE,
        31.2,
        _tau(6337421, "2022-mobile", _TAU_2022),
    ),
    "speech-commands-v1": _speech_commands(
        1, 2.2, "743935421bb51cccdb6bdd152e04c5c70274e935c82119ad7faeec31780d811d"
    ),
    "speech-commands-v2": _speech_commands(
        2, 3.5, "af14739ee7dc311471de98f5f9d2c9191b18aedfe957f4a6ff791c709868ff58"
    ),
    NEGATIVES: Dataset(
        "Speech, music and everyday sound, cut from MUSAN's 11 GB (Snyder, Chen and Povey, 2015)",
        "CC BY 4.0",
        0.8,
        (
            Archive(
                "https://www.openslr.org/resources/17/musan.tar.gz",
                "md5:0c472d4fc0c5141eca47ad1ffeb2a7df",
            ),
        ),
        # The other folders of music have share-alike tracks.
        excerpts=(("musan/speech/", 15), ("musan/music/rfm/", 30), ("musan/noise/", 15)),
        archive_gigabytes=11.1,
    ),
    "audioset": Dataset("AudioSet lists over your own audio (Google, 2017)", "lists: CC BY 4.0"),
}


def dataset_folder(name: str) -> Path:
    """Where a known data set is kept unless the user names another place."""
    return cache_folder() / "datasets" / name


def is_downloaded(folder: Path) -> bool:
    return any(folder.glob("[!.]*")) and not (folder / UNFINISHED).exists()


def list_datasets() -> DatasetList:
    """The known data sets, each with its `folder` if it is in the cache."""
    return {
        "datasets": [
            {
                "name": name,
                "title": dataset.title,
                "licence": dataset.licence,
                "gigabytes": dataset.gigabytes or None,
                "folder": str(folder) if is_downloaded(folder := dataset_folder(name)) else None,
            }
            for name, dataset in DATASETS.items()
        ]
    }
