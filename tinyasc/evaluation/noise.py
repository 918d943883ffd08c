"""How many of its events a detector still finds as noise rises."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from tinyasc.audio.recordings import read_audio
from tinyasc.data.manifest import Manifest
from tinyasc.decision.events import find_events
from tinyasc.evaluation.intervals import share_interval
from tinyasc.evaluation.verdicts import background_only, model_targets
from tinyasc.inference.classifier import Classifier
from tinyasc.results.events import NoiseLevel

LEVELS_DB = (30, 20, 15, 10, 5, 0, -5)
_MOST_CLIPS, _LONGEST_SECONDS = 200, 10
_AROUND_SECONDS, _LOUDEST_SECONDS = 1.5, 0.25
_LOWEST_HZ = 50  # pink noise would otherwise spend its power below hearing


def recall_in_noise(classifier: Classifier, clips: Manifest) -> list[NoiseLevel]:
    """For each of `LEVELS_DB`: the clips' loudest quarter second that far above pink noise."""
    metadata, random = classifier.metadata, np.random.default_rng(0)
    targets, rate = model_targets(clips, metadata), classifier.sample_rate
    rows = random.permutation(np.flatnonzero(~background_only(targets, metadata)))[:_MOST_CLIPS]
    found = np.zeros((len(LEVELS_DB), len(rows)))
    for column, row in enumerate(rows):
        path, start, end = clips.clips[["path", "start", "end"]].iloc[row]
        sound = read_audio(path, rate, start=start, end=min(end, start + _LONGEST_SECONDS))
        sound = np.pad(sound, round(_AROUND_SECONDS * rate))
        power = uniform_filter1d(np.square(sound, dtype=float), round(_LOUDEST_SECONDS * rate))
        noise = np.sqrt(power.max()) * _pink(len(sound), rate, random)
        for place, level in enumerate(LEVELS_DB):
            track = classifier.track(sound + noise / 10 ** (level / 20))
            found[place, column] = targets[row, find_events(track, metadata)["label"]].any()
    groups = clips.clips["group"].iloc[rows]
    return [
        NoiseLevel(decibels=level, recall=recall)
        for level, hits in zip(LEVELS_DB, found, strict=True)
        if (recall := share_interval(hits, groups, 1))
    ]


def _pink(count: int, rate: int, random: np.random.Generator) -> np.ndarray:
    """With a power of 1."""
    hertz = np.fft.rfftfreq(count, 1 / rate).clip(_LOWEST_HZ)
    noise = np.fft.irfft(np.fft.rfft(random.normal(size=count)) / np.sqrt(hertz), count)
    return noise / noise.std()
