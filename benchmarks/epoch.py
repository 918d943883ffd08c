"""An epoch of Conv-Sep 48-48 with the report's recipe, against `model.fit` on the same windows.

    python benchmarks/epoch.py DATA [--clips 60] [--rounds 3]

The plain side is the network in stock layers, with its windows ready in memory, once in the Keras 2
that tinyasc uses and once in Keras 3. Each figure is the best of rounds that take turns, after one
that warms up. TF_NUM_INTRAOP_THREADS=1 TF_NUM_INTEROP_THREADS=1 keeps it to one core.
"""

import argparse
import time
from functools import partial

import numpy as np

from tinyasc.models.framework import keras, quietly, tf
from tinyasc.models.trained import new_model
from tinyasc.settings.training import TrainSettings
from tinyasc.training.augmentation import Augmentation
from tinyasc.training.batches import batches_of
from tinyasc.training.learner import Classification, Learner
from tinyasc.training.microphones import microphone_gains
from tinyasc.training.preparation import prepare


def plain_fit(library, inputs, targets):
    layers, stack = library.layers, [library.Input(inputs.shape[1:])]
    for frames in (4, 2):
        for conv in (layers.Conv2D, layers.SeparableConv2D):
            stack += [conv(48, 3, padding="same"), layers.BatchNormalization(), layers.ELU()]
        stack += [layers.MaxPool2D((1, frames)), layers.Dropout(0.3)]
    stack += [layers.GlobalAveragePooling2D(), layers.Dense(targets.shape[1], "softmax")]
    model = library.Sequential(stack)
    model.compile("adam", "categorical_crossentropy", metrics=["accuracy"])
    return partial(model.fit, inputs, targets, batch_size=32, verbose=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--clips", type=int, default=60)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with quietly():
        import keras as keras3

    prepared = prepare(TrainSettings(data=options.data, model="convsep", recipe="paper"))
    record, features, random = prepared.record, prepared.features.settings, np.random.default_rng(0)
    augmentation = Augmentation(record.recipe, features, microphone_gains(None, features))
    clips = random.permutation(prepared.split.train)[: options.clips]
    batches, model = batches_of(prepared, clips, augmentation, None, None), new_model(record)
    step = Learner(model, model.weights, record.recipe, Classification(record)).step
    inputs, targets = map(np.concatenate, zip(*batches(random), strict=True))
    epochs = {
        "tinyasc": lambda: [step(*map(tf.constant, (*b, 1e-3))).numpy() for b in batches(random)],
        "model.fit, Keras 2": plain_fit(keras, inputs, targets),
        "model.fit, Keras 3": plain_fit(keras3, inputs, targets),
    }
    times = np.zeros((options.rounds + 1, len(epochs), 2))
    for turn in times:
        for spent, epoch in zip(turn, epochs.values(), strict=True):
            start = time.perf_counter(), time.process_time()
            epoch()
            spent[:] = np.subtract((time.perf_counter(), time.process_time()), start)
    best = times[1:].min(axis=0)
    print(f"{f'{len(inputs):,} windows':20}{'seconds':>9}{'ratio':>7}{'CPU s':>9}{'ratio':>7}")
    for name, (wall, cpu), ratios in zip(epochs, best, best / best[0], strict=True):
        print(f"{name:20}{wall:9.2f}{ratios[0]:7.2f}{cpu:9.2f}{ratios[1]:7.2f}")


if __name__ == "__main__":
    main()
