import numpy as np
import pytest
import soxr

from tinyasc.audio.resampling import resampled

RATES = (8000, 11025, 16000, 22050, 32000, 44100, 44101, 48000, 96000, 192000)


@pytest.mark.parametrize("wanted", [8000, 16000, 32000, 44100])
def test_a_clip_gets_the_samples_of_soxr_whole_or_in_blocks(wanted):
    random = np.random.default_rng(wanted)
    for rate in RATES:
        for length in (1, 2, 3, 6174, *random.integers(4000, 60_000, 4)):
            samples = random.uniform(-1, 1, length).astype(np.float32)
            # Between its stages, soxr drops what rings before the first sample.
            samples[: 128 * -(-rate // wanted)] = 0
            expected = soxr.resample(samples, rate, wanted)
            for count in (1, 3):
                blocks = ((block, rate) for block in np.array_split(samples, count))
                found = np.concatenate(list(resampled(blocks, wanted, live=False)))
                assert found.dtype == np.float32
                np.testing.assert_allclose(found, expected, atol=5e-6, err_msg=f"{rate} {length}")
