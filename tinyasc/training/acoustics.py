"""A sound at another speed, in a room and in noise: what gains on mel bands cannot imitate.

All three are one step each on a stretch's spectrum, so an example costs one FFT each way.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.fft

from tinyasc.audio.logmel import log_mel
from tinyasc.settings.features import FeatureSettings
from tinyasc.training.sounds import Sounds

Random = np.random.Generator
_GENERATED = 128


class Conditions(NamedTuple):
    """How many windows get a room and noise, and how far below the sound that noise lies.

    A generated room's echo lies `echo_db` over its direct sound, dies in `decay_seconds`, is
    coloured by `colour_db`, and is followed for `echo_seconds`.
    """

    room_share: float
    noise_share: float
    noise_below_db: tuple[float, float]
    echo_db: tuple[float, float]
    decay_seconds: tuple[float, float]
    colour_db: float
    echo_seconds: float


MILD = Conditions(0.5, 0.6, (5, 40), (-15, 5), (0.15, 1.2), 0, 0.5)
# A detector hears its sounds from across a room.
HARSH = Conditions(0.75, 0.9, (0, 25), (-6, 20), (0.2, 2), 4, 0.75)


class Acoustics:
    """Makes windows of `frames` frames. Without `rooms` or `noise` it generates its own.

    A stretch has `size` samples: the window, and before it the time in which echoes build up.
    Half of the noise is cut from the sounds that `backgrounds` returns.
    """

    def __init__(
        self,
        features: FeatureSettings,
        frames: int,
        *,
        rooms: Sequence[np.ndarray] = (),
        noise: Sounds | None = None,
        conditions: Conditions = MILD,
        backgrounds: Callable[[], Sounds] | None = None,
    ) -> None:
        self._conditions, self._backgrounds = conditions, backgrounds
        self._features, self._frames, self._noise = features, frames, noise
        rate, random = features.sample_rate, np.random.default_rng(0)
        # Frames at the two ends would reach into zeros, and are dropped.
        self._margin = -(-features.window_length // (2 * features.hop_length))
        self.heard = (frames - 1 + 2 * self._margin) * features.hop_length
        echo = round(conditions.echo_seconds * rate)
        self.size = scipy.fft.next_fast_len(self.heard + echo, real=True)
        rooms = rooms or [
            _generated_room(echo, rate, conditions, random) for _ in range(_GENERATED)
        ]
        self._rooms = [scipy.fft.rfft(_from_onset(room, echo), self.size) for room in rooms]
        count = 0 if noise else _GENERATED
        self._hums = [_generated_noise(2 * self.size, rate, random) for _ in range(count)]

    def spectrum(self, sounds: Sounds, sound: int, centre: int, speed: float) -> np.ndarray:
        """The stretch whose window is centred on a sound's sample `centre`, played at `speed`."""
        length = scipy.fft.next_fast_len(round(self.size * speed), real=True)
        first = centre - round((self.size - self.heard / 2) * length / self.size)
        found = scipy.fft.rfft(sounds.cut(sound, first, length))[: self.size // 2 + 1]
        spectrum = np.zeros(self.size // 2 + 1, np.complex64)
        spectrum[: len(found)] = found
        return spectrum

    def dry(self, spectrum: np.ndarray) -> np.ndarray:
        """The `heard` samples of a stretch's window."""
        return scipy.fft.irfft(spectrum, self.size)[-self.heard :]

    def window(self, spectrum: np.ndarray, random: Random) -> np.ndarray:
        """Log-mel (frames, bands) of a stretch, at its level, perhaps in a room and in noise."""
        if random.random() < self._conditions.room_share:
            spectrum = spectrum * self._rooms[random.integers(len(self._rooms))]
        samples = self.dry(spectrum)
        if random.random() < self._conditions.noise_share:
            noise, below = self._some_noise(random), self._conditions.noise_below_db
            samples += noise * gain_below(samples, noise, random.uniform(*below))
        return log_mel(samples, self._features)[self._margin :][: self._frames]

    def _some_noise(self, random: Random) -> np.ndarray:
        if self._backgrounds and random.random() < 0.5:
            sounds = self._backgrounds()
            sound = random.choice(len(sounds), p=sounds.lengths / sounds.lengths.sum())
            return sounds.loop(sound, self.heard, random)
        if self._noise:
            return self._noise.loop(int(random.integers(len(self._noise))), self.heard, random)
        return self._hums[random.integers(_GENERATED)][random.integers(self.size) :][: self.heard]


def gain_below(signal: np.ndarray, other: np.ndarray, decibels: float) -> np.float32:
    """The factor that puts `other` so many decibels under `signal`; samples or spectra."""
    powers = [float(np.vdot(each, each).real) for each in (signal, other)]
    return np.float32(np.sqrt(powers[0] / (powers[1] + 1e-12)) * 10 ** (-decibels / 20))


def _from_onset(response: np.ndarray, length: int) -> np.ndarray:
    """`length` samples of a room's response from its direct sound on, fading, of unit energy."""
    onset = max(0, int(np.argmax(np.abs(response) > 0.3 * np.abs(response).max())) - 16)
    kept = response[onset : onset + length]
    kept = kept * np.linspace(4, 0, length)[: len(kept)].clip(max=1)
    return (kept / np.linalg.norm(kept)).astype(np.float32)


def _generated_room(length: int, rate: int, conditions: Conditions, random: Random) -> np.ndarray:
    """The direct sound, a few reflections, and noise that decays faster the higher it lies."""
    seconds, decay = (
        np.arange(length) / rate,
        np.exp(random.uniform(*np.log(conditions.decay_seconds))),
    )
    spectrum = scipy.fft.rfft(random.standard_normal(length))
    spectrum *= 10 ** (_bumps(length, rate, conditions.colour_db, random) / 20)
    treble = 1 / (1 + (random.uniform(800, 4000) / (1 + np.fft.rfftfreq(length, 1 / rate))) ** 2)
    low, high = (scipy.fft.irfft(spectrum * part, length) for part in (1 - treble, treble))
    fall = -np.log(1000) * seconds / decay
    response = low * np.exp(fall) + high * np.exp(fall * random.uniform(1, 2.5))
    response[: round(rate * random.uniform(0.002, 0.015))] = 0
    response *= 10 ** (random.uniform(*conditions.echo_db) / 20) / np.linalg.norm(response)
    response[random.integers(rate // 1000, rate // 30, 6)] += random.uniform(-0.3, 0.3, 6)
    response[0] = 1
    return response


def _bumps(length: int, rate: int, spread: float, random: Random) -> np.ndarray:
    """Decibels for each bin of a spectrum, through twelve random points."""
    octaves = np.log2(np.fft.rfftfreq(length, 1 / rate).clip(80))
    points = np.linspace(octaves[0], octaves[-1], 12)
    return np.interp(octaves, points, random.normal(0, spread, 12))


def _generated_noise(length: int, rate: int, random: Random) -> np.ndarray:
    """Hiss, rumble or anything between, with a few resonances and sometimes a machine's hum."""
    hertz = np.fft.rfftfreq(length, 1 / rate)
    octaves = np.log2(hertz.clip(80) / 80)
    bumps = _bumps(length, rate, 4, random)
    spectrum = scipy.fft.rfft(random.standard_normal(length))
    spectrum *= 10 ** ((bumps - random.uniform(0, 7) * octaves) / 20)
    if random.random() < 0.3:
        lines = np.searchsorted(hertz, random.uniform(50, 200) * np.arange(1, 12))
        spectrum[lines[lines < len(hertz)]] *= random.uniform(5, 60)
    return scipy.fft.irfft(spectrum, length).astype(np.float32)
