import numpy as np
import pytest
import soundfile

import tinyasc

RATE = 8000
TONES = {"low": 400, "middle": 1100, "high": 2600}


@pytest.fixture(scope="session")
def tones(tmp_path_factory):
    """Three classes of noisy tones, ten half-second recordings of each."""
    folder, random = tmp_path_factory.mktemp("sounds") / "tones", np.random.default_rng(0)
    time = np.arange(RATE // 2) / RATE
    for label, hertz in TONES.items():
        (folder / label).mkdir(parents=True)
        for index in range(10):
            tone = np.sin(2 * np.pi * hertz * random.uniform(0.9, 1.1) * time)
            samples = 0.2 * tone + 0.02 * random.standard_normal(len(time))
            soundfile.write(folder / label / f"{label}{index}.wav", samples, RATE)
    return folder


@pytest.fixture(scope="session")
def small(tones):
    """Options of a run that takes a moment."""
    features = {"sample_rate": RATE, "bands": 16, "frames": 12}
    return {
        "data": tones,
        "task": "classify",
        "model": "dcase22",
        "filters": 8,
        "epochs": 12,
        "batch_size": 8,
        **features,
    }


@pytest.fixture(scope="session")
def run(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "first"
    tinyasc.train(out=folder, **small)
    return folder


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
