"""Detectors from a few recordings: the events that they find, and their false alarms.

    python benchmarks/detector.py ../shared/data --music TO_TRAIN TO_TEST
    python benchmarks/detector.py ../shared/data --music TO_TRAIN TO_TEST --offline

Test audio is what neither the pretrained weights nor the run has heard: ESC-50's fold 4, the
keywords' fold 1, four readers, the ambience, the rooms and the second folder of music. Defaults
are chosen on the tasks of --choosing, and the others are reported. All is kept in --out.
"""

import argparse
import math
import statistics
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.signal
import soundfile

import tinyasc
from tinyasc.audio.folders import find_audio
from tinyasc.audio.recordings import read_audio

RATE, READERS = 16000, ("669", "5789", "7312", "7859")
EVENTS = (
    "Can opening", "Car horn", "Cat", "Church bells", "Clapping", "Clock alarm", "Coughing", "Cow",
    "Crow", "Crying baby", "Dog", "Door - wood creaks", "Door knock", "Drinking - sipping",
    "Footsteps", "Frog", "Glass breaking", "Hen", "Keyboard typing", "Laughing", "Mouse click",
    "Pig", "Pouring water", "Rooster", "Sheep", "Siren", "Sneezing", "Snoring", "Toilet flush",
    "Water drops",
)  # fmt: skip
SETS = np.random.default_rng(0).permutation(EVENTS).reshape(-1, 3).tolist()
REPORTED, CHOOSING = [*SETS[:3], ["marvin"]], [*SETS[3:], ["house"]]
# Ambience that holds a class, and so is no negative for it.
HOLDS = {
    "Dog": ["dog-barking"], "Siren": ["ambulance-siren"], "Car horn": ["traffic"],
    "Water drops": ["droplets"], "Keyboard typing": ["office"], "Mouse click": ["office"],
    "Footsteps": ["walk-in-snow", "walk-on-leaves"], "Frog": ["jungle"],
}  # fmt: skip
STEADY = (
    "waves", "wind.", "laboratory", "library", "subway", "heavy-rain", "rain-on-window", "fan",
    "dryer", "airplane", "crowd", "highway",
)  # fmt: skip
EVENTS_A_TASK, OVER_BACKGROUND_DB, LEVELS_DBFS, MARGIN, RECOUNT = 96, 10, (-50, -20), 1.5, 5


@cache
def clips(data: Path) -> pd.DataFrame:
    """The sounds and the words: `path`, `label`, `group`, and whether it is for the `test`."""
    tables = []
    for name, fold in (("esc50", 4), ("keywords", 1)):
        table = pd.read_csv(data / name / "manifest.csv", dtype={"group": str})
        paths = [data / name / each for each in table["filename"]]
        tables.append(table.assign(path=paths, test=table["fold"] == fold, set=name))
    return pd.concat(tables, ignore_index=True)


@cache
def samples(path: Path) -> np.ndarray:
    return read_audio(path, RATE)


def loudest(sound: np.ndarray) -> float:
    """The root mean square of the loudest quarter second."""
    sums = np.cumsum(np.square(sound, dtype=float))
    return float(np.sqrt((sums[RATE // 4 :] - sums[: -RATE // 4]).max() / (RATE // 4))) + 1e-9


def placed(data: Path, path: Path, margin: float, random: np.random.Generator) -> np.ndarray:
    """A clip in a room and over a background, which goes on for `margin` seconds at each end."""
    rooms = sorted((data / "rooms").iterdir())
    steady = [p for p in sorted((data / "ambience").iterdir()) if any(s in p.name for s in STEADY)]
    room, noise = (samples(each[random.integers(len(each))]) for each in (rooms, steady))
    sound = np.pad(samples(path), round(margin * RATE))
    sound = scipy.signal.fftconvolve(sound, room)[: len(sound)]
    noise = np.resize(np.roll(noise, random.integers(len(noise))), len(sound))
    mixed = sound / loudest(sound) + noise / noise.std() * 10 ** (-OVER_BACKGROUND_DB / 20)
    return mixed * 10 ** (random.uniform(*LEVELS_DBFS) / 20)


def write(path: Path, sound: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, sound.clip(-1, 1), RATE, "PCM_16")


def link(folder: Path, paths: list[Path]) -> None:
    folder.mkdir(parents=True)
    for path in paths:
        (folder / f"{path.parent.name}-{path.name}").symlink_to(path.resolve())


def write_test_negatives(data: Path, music: Path, folder: Path) -> None:
    """Other classes are placed as the events are; long recordings only change their level."""
    random, table = np.random.default_rng(0), clips(data)
    for label, rows in table[table["test"]].groupby("label"):
        sounds = [placed(data, path, 0.25, random) for path in rows["path"][:60]]
        write(folder / f"class {label}.wav", np.concatenate(sounds))
    readers = [data / "speech" / f"reader-{number}.opus" for number in READERS]
    kinds = {
        "speech": readers,
        "ambience": find_audio(data / "ambience"),
        "music": find_audio(music),
    }
    for kind, paths in kinds.items():
        for path in map(Path, paths):
            sound, level = read_audio(path, RATE), 10 ** (random.uniform(*LEVELS_DBFS) / 20)
            write(folder / f"{kind} {path.stem}.wav", sound * level / loudest(sound))


def write_task(data: Path, music: Path, labels: list[str], folder: Path) -> None:
    """`train/` and `negatives/` for the run, and `events/` to find."""
    random, table = np.random.default_rng(1), clips(data).sample(frac=1, random_state=0)
    known, unseen = table[~table["test"]], table[table["test"]]
    for label in labels:
        own = known[known["label"] == label]
        link(folder / "train" / label, list(own["path"][: 10 if label in EVENTS else 50]))
        paths = np.resize(unseen["path"][unseen["label"] == label], EVENTS_A_TASK // len(labels))
        for number, path in enumerate(paths):
            write(folder / "events" / label / f"{number}.wav", placed(data, path, MARGIN, random))
    others = known[~known["label"].isin([*labels, "marvin"])]
    link(folder / "negatives" / "sounds", list(others["path"][others["set"] == "esc50"]))
    link(folder / "negatives" / "words", list(others["path"][others["set"] == "keywords"][:1000]))
    readers = [p for p in (data / "speech").iterdir() if p.stem.split("-")[1] not in READERS]
    link(folder / "negatives" / "speech", readers)
    link(folder / "negatives" / "music", list(map(Path, find_audio(music))))


def negatives_for(labels: list[str], folder: Path) -> list[Path]:
    own = {f"class {label}" for label in labels}
    held = tuple(name for label in labels for name in HOLDS.get(label, []))
    return [p for p in sorted(folder.iterdir()) if p.stem not in own and not p.stem.endswith(held)]


def events_in(paths: list[Path], model: Path) -> list[tuple[str, float, list]]:
    """Each file's folder, its seconds and its events."""
    results = tinyasc.predict(paths, model=model, timeline=True)["results"]
    return [
        (Path(r["file"]).parent.name, r["seconds"], [s for s in r["segments"] if s["label"]])
        for r in results
    ]


def measure(arguments: argparse.Namespace, labels: list[str]) -> list[float]:
    folder, options = arguments.out / labels[0], dict(each.split("=") for each in arguments.set)
    if not folder.exists():
        write_task(arguments.data, arguments.music[0], labels, folder)
    name = "-".join(["offline" if arguments.offline else "run", *arguments.set])
    negatives = [] if arguments.offline else [folder / "negatives"]
    started, model = time.monotonic(), folder / f"{name}.tflite"
    run = tinyasc.train(folder / "train", negatives=negatives, out=folder / name, **options)
    seconds = time.monotonic() - started
    if not model.exists():
        tinyasc.export(run["run"], output=model)
    found = [
        any(e["label"] == label and e["end"] > MARGIN and e["start"] < end - 1 for e in events)
        for label, end, events in events_in([folder / "events"], model)
    ]
    quiet = events_in(negatives_for(labels, arguments.out / "negatives"), model)
    alarms = sum(math.ceil((e["end"] - e["start"]) / RECOUNT) for *_, each in quiet for e in each)
    hours = sum(length for _, length, _ in quiet) / 3600
    return [100 * statistics.fmean(found), alarms / hours, hours, seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--music", type=Path, nargs=2, required=True, metavar="FOLDER")
    parser.add_argument("--offline", action="store_true", help="train without negatives")
    parser.add_argument("--choosing", action="store_true")
    parser.add_argument("--tasks", type=int, nargs="+", help="their places, from 0; default all")
    parser.add_argument("--set", nargs="+", default=[], metavar="OPTION=VALUE", help="for train")
    parser.add_argument("--out", type=Path, default=Path("runs/detector"))
    arguments = parser.parse_args()
    if not (arguments.out / "negatives").exists():
        write_test_negatives(arguments.data, arguments.music[1], arguments.out / "negatives")
    tasks, rows = CHOOSING if arguments.choosing else REPORTED, []
    print("Task | Events found, % | False alarms an hour | Hours | Training, s")
    for labels in [tasks[place] for place in arguments.tasks or range(len(tasks))]:
        rows.append(measure(arguments, labels))
        print(", ".join(labels), *(f"{value:.1f}" for value in rows[-1]), sep=" | ", flush=True)
    print("Mean", *(f"{value:.1f}" for value in np.mean(rows, axis=0)), sep=" | ")


if __name__ == "__main__":
    main()
