import numpy as np
import pandas as pd
import pytest

from tests.tones import tone_metadata
from tinyasc.decision.answers import answers, named_classes
from tinyasc.decision.timeline import Timeline
from tinyasc.decision.votes import Heard

ROWS = np.array([[0.7, 0.2, 0.1], [0.3, 0.35, 0.35], [0.5, 0.1, 0.9], [0.9, 0.05, 0.05]])
SILENT = np.array([False, False, False, True])


@pytest.mark.parametrize(
    ("multi_label", "clip", "expected"),
    [
        (False, True, [[0], [1], [2], []]),
        (False, False, [[0], [], [2], []]),
        (True, True, [[0], [], [0, 2], []]),
        (True, False, [[0], [], [0, 2], []]),
    ],
)
def test_which_classes_are_named(multi_label, clip, expected):
    named = named_classes(ROWS, SILENT, tone_metadata(multi_label=multi_label), clip=clip)
    assert [np.flatnonzero(row).tolist() for row in named] == expected


def test_answers_in_words():
    words = answers(ROWS, SILENT, tone_metadata(multi_label=True), clip=True)
    assert [(w["status"], w["label"], w["labels"], w["confidence"]) for w in words] == [
        ("labelled", "low", ["low"], 0.7),
        ("unsure", None, [], 0.35),
        ("labelled", "high", ["high", "low"], 0.9),
        ("silent", None, [], None),
    ]


def test_smoothing_is_an_exponential_mean_that_silence_restarts():
    rows, weights = np.random.default_rng(0).dirichlet([1, 1, 1], 20), np.ones(20)
    weights[8] = 0
    timeline, windows = Timeline(tone_metadata(decision={"alpha": 0.3})), []
    for batch in np.split(np.arange(20), [1, 5, 9]):
        windows += timeline.add(50 * batch, Heard(np.log(rows[batch]), rows[batch], weights[batch]))
    assert (windows[8]["status"], windows[8]["start"], windows[8]["end"]) == ("silent", 8, 9)
    for run in (slice(0, 8), slice(9, 20)):
        expected = pd.DataFrame(rows[run]).ewm(alpha=0.3, adjust=False).mean()
        found = [list(window["probabilities"].values()) for window in windows[run]]
        np.testing.assert_allclose(found, expected)
