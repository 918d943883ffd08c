"""What the decoders yield."""

from collections.abc import Generator

import numpy as np

BLOCK_FRAMES = 1 << 16
SLACK_SECONDS = 0.1  # a whole compressed file may differ by a frame or two from its stated length

Block = tuple[np.ndarray, int]
"""Float32 samples (n, channels) and their rate in Hz."""

Decoder = Generator[Block, None, bool]
"""Yields blocks, then returns whether the file holds less than its header promises."""
