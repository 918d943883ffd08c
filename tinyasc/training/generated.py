"""Generated negatives for a detector: babble, calls, music, knocks, textures."""

from collections.abc import Callable

import numpy as np
import scipy.fft

Random = np.random.Generator
SECONDS = 4
_STEPS_A_SECOND = 100


def generated_sounds(count: int, rate: int) -> list[np.ndarray]:
    """`count` float32 sounds of `SECONDS`, the same in every call."""
    random, time = np.random.default_rng(0), np.arange(SECONDS * rate, dtype=np.float32) / rate
    kinds = (_babble, _music, _knocks, _call, _babble, _music, _texture, _knocks, _whistle)
    return [kinds[n % len(kinds)](time, random).astype(np.float32) for n in range(count)]


def _between(low: float, high: float, random: Random, size: int | None = None) -> np.ndarray:
    return np.exp(random.uniform(np.log(low), np.log(high), size))


def _wander(time: np.ndarray, turns_a_second: float, random: Random) -> np.ndarray:
    """A line through random points, with a spread of about 1."""
    count = 2 + round(SECONDS * turns_a_second)
    return np.interp(time, np.linspace(0, SECONDS, count), random.standard_normal(count))


def _phase(hertz: np.ndarray) -> np.ndarray:
    """From 0 to 1 in each period."""
    return (np.cumsum(hertz) * SECONDS / len(hertz) % 1).astype(np.float32)


def _pulses(hertz: np.ndarray) -> np.ndarray:
    """Equal harmonics up to half the sample rate, at a power of 1."""
    angle = np.float32(np.pi) * _phase(hertz) + np.float32(1e-4)
    odd = (2 * (len(hertz) / SECONDS / 2 // hertz) + 1).astype(np.float32)
    return (np.sin(odd * angle) / np.sin(angle) - 1) / np.sqrt(odd)


def _filtered(source: np.ndarray, gains_at: Callable[..., np.ndarray]) -> np.ndarray:
    """`source` through `gains_at(seconds (steps, 1), hertz (bins,))`, in decibels."""
    step = len(source) // (SECONDS * _STEPS_A_SECOND)
    halves = source[: len(source) // step * step].astype(np.float32).reshape(-1, step)
    window = np.sin(np.linspace(0, np.pi, 2 * step, endpoint=False, dtype=np.float32))
    spectra = scipy.fft.rfft(np.hstack([halves[:-1], halves[1:]]) * window)
    seconds = np.linspace(0, SECONDS, len(spectra))[:, None]
    hertz = np.linspace(20, len(source) / SECONDS / 2, step + 1)
    spectra *= 10 ** (gains_at(seconds, hertz).astype(np.float32) / 20)
    frames = scipy.fft.irfft(spectra) * window
    return np.resize(frames[1:, :step] + frames[:-1, step:], len(source))


def _colour(hertz: np.ndarray, random: Random) -> np.ndarray:
    """Decibels of a random tilt and a few resonances."""
    octaves = np.log2(hertz.clip(60) / 60)
    bumps = np.interp(octaves, np.linspace(0, 8, 14), random.normal(0, 7, 14))
    return bumps - random.uniform(-1, 7) * octaves


def _voice(time: np.ndarray, pitch: float, size: float, pace: float, random: Random) -> np.ndarray:
    """Vowels, nasals, hisses and pauses, `pace` seconds each, from a throat of relative `size`."""
    ends = np.cumsum(pace * _between(0.5, 2, random, count := round(2 * SECONDS / pace)))
    kinds = random.choice(4, count, p=[0.5, 0.15, 0.17, 0.18])
    points = np.stack(
        [ends - np.diff(ends, prepend=0) * share for share in (0.75, 0.15)], 1
    ).ravel()

    def held(values: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        return np.interp(seconds, points, np.repeat(values, 2))

    ranges = ((280, 850), (800, 2400), (2200, 3100), (3300, 4000), (4300, 5200))
    formants = [_between(*each, random, count) / size for each in ranges]
    formants[0][kinds == 1] = 250 / size
    hisses, tilt = _between(2000, 7000, random, count), random.uniform(2, 7)
    loudness = random.normal(0, 4, count)

    def voiced(seconds: np.ndarray, hertz: np.ndarray) -> np.ndarray:
        peaks = sum(
            1 / (1 + ((hertz - held(each, seconds)) / (50 + 25 * n)) ** 2) ** 1.5
            for n, each in enumerate(formants)
        )
        fall = held(tilt + 4 * (kinds == 1), seconds) * np.log2(1 + hertz * size / 400)
        level = held(loudness + np.choose(kinds, [0, -4, -40, -60]), seconds)
        return 10 * np.log10(peaks + 0.3 / (1 + (hertz / 250) ** 4) + 1e-3) - fall + level

    def hiss(seconds: np.ndarray, hertz: np.ndarray) -> np.ndarray:
        away = np.log2(hertz / held(hisses, seconds))
        return held(loudness + np.where(kinds == 2, -24, -70), seconds) - 9 * np.abs(away)

    melody = random.uniform(0.05, 0.25) * _wander(time, 0.4 / pace, random)
    source = _pulses(pitch * np.exp(melody + 0.01 * _wander(time, 80, random)))
    noise = random.standard_normal(len(time), np.float32)
    return _filtered(source + _between(0.05, 0.8, random) * noise, voiced) + _filtered(noise, hiss)


def _babble(time: np.ndarray, random: Random) -> np.ndarray:
    pitch = float(_between(85, 280, random))
    return _voice(time, pitch, (120 / pitch) ** 0.25, random.uniform(0.07, 0.13), random)


def _call(time: np.ndarray, random: Random) -> np.ndarray:
    pitch, size, pace = np.exp(random.uniform(*np.log([[60, 0.4, 0.08], [1200, 1.5, 0.7]])))
    return _voice(time, pitch, size, pace, random)


def _struck(time: np.ndarray, random: Random) -> np.ndarray:
    """A second of something hit: modes that ring, and a burst of noise."""
    time, modes = time[: len(time) // SECONDS], int(random.integers(1, 9))
    hertz = (_between(60, 3000, random) * _between(1, 5, random, modes)).clip(max=len(time) * 0.45)
    decays = _between(0.004, 0.3, random) * _between(0.4, 1, random, modes)
    angles, falls = (np.outer(x, time).astype(np.float32) for x in (2 * np.pi * hertz, 1 / decays))
    ring = random.random(modes) @ (np.sin(angles) * np.exp(-falls))
    spectrum = scipy.fft.rfft(random.standard_normal(len(time)))
    noise = scipy.fft.irfft(spectrum * 10 ** (_colour(np.arange(len(spectrum)), random) / 20))
    burst = np.resize(noise / noise.std(), len(time)) * np.exp(-time / _between(2e-3, 0.15, random))
    return ring + _between(0.05, 5, random) * burst


def _played(time: np.ndarray, notes: list[np.ndarray], onsets: np.ndarray) -> np.ndarray:
    """`notes` in turn at the `onsets` in seconds."""
    samples = np.zeros(len(time), np.float32)
    for n, first in enumerate(np.searchsorted(time, onsets[onsets < SECONDS])):
        note = notes[n % len(notes)][: len(time) - first]
        samples[first : first + len(note)] += note
    return samples / (samples.std() + 1e-9)


def _knocks(time: np.ndarray, random: Random) -> np.ndarray:
    gaps = _between(0.04, 1.5, random) * np.exp(random.normal(0, random.uniform(0, 0.8), 100))
    hits = [_struck(time, random) for _ in range(random.integers(1, 4))]
    notes = [hits[n % len(hits)] * _between(0.3, 1, random) for n in range(7)]
    return _played(time, notes, np.cumsum(gaps) - gaps[0] + 0.3)


def _music(time: np.ndarray, random: Random) -> np.ndarray:
    beat, root = _between(0.1, 0.35, random), _between(50, 110, random)
    samples = np.zeros(len(time), np.float32)
    for _ in range(random.integers(1, 5)):
        length = beat * 2 ** random.integers(4)
        count = int(SECONDS / length) + 1
        semitones = random.choice([0, 2, 4, 5, 7, 9, 12], count) + 12 * random.integers(5)
        vibrato = 1 + random.choice([0, 0.012]) * np.sin(35 * time)
        hertz = root * 2 ** (semitones / 12)[(time / length).astype(int)] * vibrato
        attack, decay, tilt = (
            _between(0.003, 0.2, random),
            _between(0.1, 3, random),
            random.random(),
        )

        def shape(seconds: np.ndarray, bins: np.ndarray) -> np.ndarray:
            age, octaves = seconds % length, np.log2(1 + bins / np.median(hertz))  # noqa: B023
            rise = 20 * np.log10((age + 0.005) / (age + attack))  # noqa: B023
            return rise - 6 * age / decay * (1 + octaves) - 14 * tilt * octaves  # noqa: B023

        part = _filtered(_pulses(hertz), lambda s, h: shape(s, h) + _colour(h, random) / 2)
        samples += part / (part.std() + 1e-9) * _between(0.3, 1, random)
    if random.random() < 0.6:
        drums = [_struck(time, random) for _ in range(2 * random.integers(1, 3))]
        samples += _played(time, drums, np.arange(0, SECONDS, float(beat))) * _between(
            0.3, 1.5, random
        )
    return samples


def _texture(time: np.ndarray, random: Random) -> np.ndarray:
    """Noise, a motor or crackle, whose colour and level drift."""
    noise = random.standard_normal(len(time), np.float32)
    motor = _pulses(_between(25, 500, random) * np.exp(0.03 * _wander(time, 2, random)))
    sources = (noise, motor + 0.3 * noise, noise * (random.random(len(time)) < 0.003))

    def drifting(seconds: np.ndarray, hertz: np.ndarray) -> np.ndarray:
        moves = (_wander(seconds, float(_between(1, 30, random)), random) for _ in range(2))
        level, colour = (each * _between(0.1, 1, random) for each in moves)
        return _colour(hertz, random) + 12 * level + colour * _colour(hertz, random)

    return _filtered(sources[random.integers(3)], drifting)


def _whistle(time: np.ndarray, random: Random) -> np.ndarray:
    """A beep, a chirp or a wail."""
    sweep = random.choice([0, 0.1, 0.3]) * _wander(time, float(_between(1, 40, random)), random)
    hertz = (_between(300, 5000, random) * np.exp(sweep)).clip(max=0.45 * len(time) / SECONDS)
    tone = np.sin(2 * np.pi * _phase(hertz)) + _between(0.003, 0.7, random) * _pulses(hertz)
    gate = _wander(time, float(_between(2, 25, random)), random) + random.uniform(-0.5, 1)
    return tone * (gate * _between(1, 20, random)).clip(0, 1)
