"""Miniatures of the layouts that data comes in. Each builder fills `folder` and returns it.

The audio is a tone in noise whose pitch follows the class, so a network can learn it, and no two
files are alike.
"""

import zlib
from itertools import product

import numpy as np
import soundfile

SCENES = ("airport", "bus", "park")
WORDS = ("backward", "no", "yes")
TAGS = {"/m/09x0r": "Speech", "/m/04rlf": "Music", "/m/0ytgt": "Child speech, kid speaking"}


def write_sound(path, *classes, seconds=1.0, rate=44100, channels=1, subtype=None):
    """A file with one tone for each class number, and noise that follows from its place."""
    random = np.random.default_rng(zlib.crc32("/".join(path.parts[-3:]).encode()))
    time = np.arange(round(seconds * rate)) / rate
    tones = sum(0.2 * np.sin(2 * np.pi * 400 * 1.8**number * time) for number in classes)
    samples = tones + random.normal(0, 0.02, (channels, len(time)))
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples.T, rate, subtype)
    return path


def write_lines(path, lines, end="\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(line + end for line in lines).encode())
    return path


def class_folders(folder, classes=("cat", "dog"), files=6, **sound):
    for (number, label), take in product(enumerate(classes), range(files)):
        write_sound(folder / label / f"{take}.wav", number, **sound)
    return folder


def _tau(folder, names_at, **sound):
    """Four locations a scene train, the fifth tests and the sixth is in neither list."""
    meta, train, test = [], [], []
    for (number, scene), place in product(enumerate(SCENES), range(6)):
        location = f"lyon-{10 * number + place}"
        for ending in names_at(place):
            name = f"audio/{scene}-{location}-{100 * number + place}-{ending}.wav"
            write_sound(folder / name, number, subtype="PCM_24", **sound)
            meta.append(f"{name}\t{scene}\t{location}\t{ending.rpartition('-')[2]}")
            {4: test, 5: []}.get(place, train).append(f"{name}\t{scene}")
    setup, header = folder / "evaluation_setup", "filename\tscene_label"
    write_lines(folder / "meta.csv", [f"{header}\tidentifier\tsource_label", *meta], "\r\n")
    write_lines(setup / "fold1_train.csv", [header, *train], "\r\n")
    write_lines(setup / "fold1_evaluate.csv", [header, *test], "\r\n")
    write_lines(setup / "fold1_test.csv", [row.split()[0] for row in (header, *test)], "\r\n")
    return folder


def tau2022(folder):
    """24 training clips from devices a and s1, and 9 test clips that add s4."""
    return _tau(folder, lambda place: ("0-a", "1-s1", "0-s4")[: 3 if place == 4 else 2])


def tau2019(folder):
    """12 training and 3 test clips, in stereo at 48 kHz."""
    return _tau(folder, lambda _: ("a",), seconds=2, rate=48000, channels=2)


def esc50(folder):
    """Three classes, two of them in ESC-10, with two takes of one recording in each of 5 folds."""
    rows = ["filename,fold,target,category,esc10,src_file,take"]
    for (target, label), fold, take in product(enumerate(("dog", "rain", "siren")), "12345", "AB"):
        name = f"{fold}-{fold}00{target}-{take}-{target}.wav"
        write_sound(folder / "audio" / name, target)
        rows.append(f"{name},{fold},{target},{label},{target < 2},{fold}00{target},{take}")
    write_lines(folder / "meta" / "esc50.csv", rows)
    return folder


def esc10(folder):
    """Two classes, with two takes of one recording in each of 5 folds."""
    for (number, label), fold, take in product(enumerate(("Dog bark", "Rain")), "12345", "AB"):
        name = f"00{number + 1} - {label}/{fold}-{fold}00{number}-{take}.ogg"
        write_sound(folder / name, number)
    return folder


def speech_commands(folder, words=WORDS):
    """Six speakers at 16 kHz: four train, one validates and one tests. v1 has no `backward`."""
    names = {speaker: [] for speaker in range(6)}
    for (number, word), speaker in product(enumerate(words), names):
        names[speaker].append(f"{word}/0a7c2a8{speaker}_nohash_0.wav")
        write_sound(folder / names[speaker][-1], number, rate=16000, seconds=1 - speaker / 20)
    write_sound(folder / "_background_noise_" / "white_noise.wav", rate=16000)
    write_lines(folder / "validation_list.txt", names[4])
    write_lines(folder / "testing_list.txt", names[5])
    return folder


def audioset(folder):
    """18 training and 6 test segments of one or two tags, and in each list one without audio.

    The first of each list is a whole video, and the others are already cut.
    """
    codes = list(TAGS)
    tags = [f'{index},{code},"{TAGS[code]}"' for index, code in enumerate(codes)]
    write_lines(folder / "class_labels_indices.csv", ["index,mid,display_name", *tags])
    for name, count in (("balanced_train", 18), ("eval", 6)):
        rows = [
            "# Segments csv",
            "# num_ytids=0",
            "# YTID, start_seconds, end_seconds, positive_labels",
        ]
        for number in range(count + 1):
            video, classes = f"-{name[:4]}_{number:05}", sorted({number % 3, number // 3 % 3})
            rows.append(f'{video}, 3.000, 4.000, "{",".join(codes[each] for each in classes)}"')
            if number < count:
                filename = (f"{video}.wav", f"Y{video}.flac", f"{video}_3.000_4.000.wav")[
                    number % 3
                ]
                write_sound(folder / "audio" / filename, *classes, seconds=1 if number else 5)
        write_lines(folder / f"{name}_segments.csv", rows)
    return folder


def arrays(folder, bands=20, frames=101):
    """A manifest.csv of .npy features: two classes of six clips in three folds."""
    random = np.random.default_rng(0)
    rows = ["filename,label,fold"]
    folder.mkdir(parents=True, exist_ok=True)
    for (number, label), take in product(enumerate(("beach", "cafe/restaurant")), range(6)):
        values = (
            random.normal(-5, 1, (bands, frames)) + 3 * (np.arange(bands) % 2 == number)[:, None]
        )
        np.save(folder / f"{number}-{take}.npy", values.astype(np.float16))
        rows.append(f"{number}-{take}.npy,{label},{take % 3 + 1}")
    write_lines(folder / "manifest.csv", rows)
    return folder
