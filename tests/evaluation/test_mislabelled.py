import shutil

import numpy as np
import pandas as pd

from tinyasc.evaluation.mislabelled import doubtful


def test_a_rooster_among_the_dogs_is_listed(shared, tmp_path, cli):
    for name in ("001 - Dog bark", "002 - Rain", "009 - Rooster"):
        (folder := tmp_path / name[6:]).mkdir()
        for path in (shared / "data/esc10" / name).glob("[123]-*-A.*"):
            shutil.copy(path, folder)
    planted = shutil.move(min((tmp_path / "Rooster").iterdir()), tmp_path / "Dog bark/planted.ogg")
    result = cli("data", "check", tmp_path, "--mislabelled", "--json").json
    listed = {each["kind"]: each["items"] for each in result["problems"]}["mislabelled"]
    assert listed[0] == f"Dog bark/{planted.name} sounds like 'Rooster'"
    assert len(listed) <= 3
    assert result["trainable"]


def test_small_classes_are_not_doubted_and_copies_do_not_vouch_for_each_other():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1, 2, 3], [200, 30, 5, 1])
    vectors = rng.random((4, 32))[truth] + rng.normal(0, 0.15, (len(truth), 32))
    labels, groups = truth.copy(), np.arange(len(truth))
    vectors[:8], labels[:8], groups[:8] = vectors[0], 1, 0
    rows, likelier = doubtful(vectors, np.eye(4, dtype=bool)[labels], pd.Series(groups))
    assert (sorted(rows), set(likelier)) == (list(range(8)), {0})
    lone = vectors[190:201]
    assert doubtful(lone, np.ones((11, 1), bool), pd.Series(range(11)))[0].tolist() == [10]
