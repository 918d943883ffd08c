"""A front end around a stand-in network, whose logits are a few of its inputs."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest

from benchmarks.listener import Listener
from tinyasc.compiler.frontend.sources import front_end_header, front_end_sources
from tinyasc.settings.metadata import Metadata
from tinyasc.settings.microphone import Microphone

SCALE, ZERO_POINT, LOGITS_SCALE, LOGITS_ZERO_POINT = 0.025, 5, 0.0625, -9


@dataclass
class FrontEnd:
    metadata: Metadata
    files: dict

    def listener(self):
        return Listener(self.files, self.metadata)

    def quantise(self, windows):
        steps = np.rint(self.metadata.normalisation.apply(windows)[..., 0] / SCALE)
        return (steps + ZERO_POINT).clip(-128, 127).astype(int)

    def logits(self, inputs):
        picked = np.reshape(inputs, (len(inputs), -1))[:, 3::7][:, : len(self.metadata.labels)]
        return (picked.astype(float) - LOGITS_ZERO_POINT) * LOGITS_SCALE


@cache
def _generate(metadata, name, arithmetic, mic):
    chosen = {"name": name, "arithmetic": arithmetic, "mic": mic}
    prefix, features = name.upper(), metadata.features
    header = f"""#include <stdint.h>
#define {prefix}_INPUT_SIZE {features.bands * features.frames}
#define {prefix}_ARENA_SIZE 0
#define {prefix}_LOGITS_SCALE {LOGITS_SCALE}f
#define {prefix}_LOGITS_ZERO_POINT ({LOGITS_ZERO_POINT})
void {name}_invoke_logits(const int8_t *input, int8_t *logits, void *arena);
{front_end_header(metadata, **chosen)}"""
    network = f"""#include "{name}.h"
void {name}_invoke_logits(const int8_t *input, int8_t *logits, void *arena) {{
    (void)arena;
    for (int i = 0; i < {prefix}_CLASSES; i++) logits[i] = input[3 + 7 * i];
}}
"""
    sources = front_end_sources(
        metadata, scale=SCALE, zero_point=ZERO_POINT, logits_scale=LOGITS_SCALE, **chosen
    )
    return FrontEnd(metadata, {f"{name}.h": header, f"{name}.c": network, **sources})


@pytest.fixture(scope="session")
def front_end():
    """Generate a front end from feature settings and further metadata."""

    def generate(features, *, name="net", arithmetic="float", mic=None, **more):
        bands = features.get("bands", 64)
        # Wide enough that neither the floor nor full scale is clipped, which would hide errors.
        spread = {"mean": np.linspace(-4, -6, bands).tolist(), "std": [4.6] * bands}
        given = {"labels": list("abcd"), "features": features, "normalisation": spread}
        return _generate(Metadata.parse(given | more), name, arithmetic, Microphone.given(mic))

    return generate
