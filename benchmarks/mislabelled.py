"""How many planted wrong labels `data check --mislabelled` lists, and how many right ones.

python benchmarks/mislabelled.py DATA --folds 1 2 3
"""

import argparse

import numpy as np

from tinyasc.data.layouts.table import load_manifest
from tinyasc.evaluation.mislabelled import doubtful, embeddings

DRAWS, SHARE, FEW = 200, 0.05, 10

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("--folds", nargs="+", required=True)
options = parser.parse_args()
data = load_manifest(options.data)
data = data.select(np.flatnonzero(data.clips["fold"].isin(options.folds)))
vectors, truth, rng = embeddings(data), data.targets.argmax(axis=1), np.random.default_rng(0)

for title, count in (("All clips", len(data.classes)), ("Three classes", 3), ("One class", 1)):
    listed, planted = [], []
    for _ in range(DRAWS):
        classes = rng.permutation(len(data.classes))[:count]
        most = None if count == len(data.classes) else FEW
        members = [rng.permutation(np.flatnonzero(truth == each))[:most] for each in classes]
        rows, labels = np.concatenate(members), np.repeat(range(count), [*map(len, members)])
        wrong = rng.random(len(rows)) < SHARE
        if count == 1:  # another sound takes the clip's place
            rows[wrong] = rng.choice(np.flatnonzero(truth != classes[0]), wrong.sum())
        else:
            labels[wrong] = (labels[wrong] + rng.integers(1, count, wrong.sum())) % count
        targets = np.eye(count, dtype=bool)[labels]
        found, _ = doubtful(vectors[rows], targets, data.clips["group"].iloc[rows])
        listed += np.isin(range(len(rows)), found).tolist()
        planted += wrong.tolist()
    shares = (np.mean(listed, where=np.equal(planted, side)) for side in (True, False))
    print("{}: {:.1%} of wrong labels listed, and {:.1%} of right ones".format(title, *shares))
