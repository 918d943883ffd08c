import numpy as np
import pandas as pd
import pytest
from psds_eval import PSDSEval
from scipy import stats

import tinyasc
from tests import layouts
from tests.tones import detector, tone, write, write_model
from tinyasc.decision.events import EVENT
from tinyasc.errors import InputError
from tinyasc.evaluation import leaks
from tinyasc.evaluation.intervals import rate_interval, share_interval
from tinyasc.evaluation.matching import STRETCH, TOLERANCE, Truth, absent_hours, match
from tinyasc.feature_cache.clips import file_id
from tinyasc.results.events import EventResult


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model") / "tones.tflite", **detector())


def recording(path, seconds, sounds, marks=None):
    """`sounds` and `marks` are rows of start, end and label: what is there, and what is noted."""
    pieces, reached = [], 0
    for start, end, label in sounds:
        pieces += [tone(seconds=start - reached), tone(label, seconds=end - start)]
        reached = end
    write(path, *pieces, tone(seconds=seconds - reached))
    if marks is not None:
        layouts.write_lines(path.with_suffix(".txt"), ["\t".join(map(str, row)) for row in marks])
    return path


def scattered(rng, dtype, count, longest, apart):
    """Stretches in three recordings of 400 s, at least `apart` from each other."""
    stretches = np.zeros((3, count), dtype)
    lengths = rng.uniform(0.1, longest, stretches.shape)
    ends = np.cumsum(lengths + apart + rng.uniform(0, 300 / count - apart, lengths.shape), axis=1)
    stretches["recording"] = np.arange(3)[:, None]
    stretches["start"], stretches["end"] = ends - lengths, ends
    return stretches.ravel()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(3))
def test_the_counts_are_those_of_dcases_scorer(seed):
    rng = np.random.default_rng(seed)
    events, alarms = scattered(rng, STRETCH, 15, 6, 2.1), scattered(rng, EVENT, 30, 5, 0.2)
    whole = np.array([(index, 0, np.inf) for index in range(3)], STRETCH)
    ours = match(alarms, Truth(np.full(3, 400.0), events, events[:0], whole))

    def table(rows, margin):
        names, times = rows["recording"].astype(str), (rows["start"] - margin, rows["end"] + margin)
        return pd.DataFrame({"filename": names, "onset": times[0], "offset": times[1]}).assign(
            event_label="bell"
        )

    lengths = pd.DataFrame({"filename": [*"012"], "duration": 400.0})
    scorer = PSDSEval(1e-9, 1e-9, 1e-9, ground_truth=table(events, TOLERANCE), metadata=lengths)
    scorer.add_operating_point(table(alarms, 0))
    found, false = scorer.operating_points["counts"].iloc[0][0]
    assert (ours.found.sum(), len(ours.false)) == (found, false)
    assert 0 < found < len(events) and 0 < false < len(alarms)


def test_an_alarm_that_never_ends_finds_the_event_and_is_false_every_five_seconds():
    event, absent = np.array([(0, 21, 23)], STRETCH), np.array([(0, 0, 50), (0, 40, 60)], STRETCH)
    truth = Truth(np.array([100.0]), event, event[:0], absent)
    found = match(np.array([(0, 0, 0, 0, 0, 100, 1)], EVENT), truth)
    assert found.found.all()
    assert found.false["start"].tolist() == [0, 5, 10, 15, 25, 30, 35, 40, 45, 50, 55]
    assert absent_hours(truth) * 3600 == pytest.approx([56])


def test_scores_by_hand(model, tmp_path, cli):
    sounds = [(3, 5, "low"), (10, 12, "low"), (16, 18, "low"), (25, 27, "high"), (33, 35, "mid")]
    marks = [(3, 5, "low"), (10, 18, "low"), (25, 27, "mid"), (33, 35, ""), (38, 39, "cat")]
    recording(tmp_path / "data/day.wav", 40, sounds, marks)
    other = recording(tmp_path / "other.wav", 200, [(100, 108, "high")])
    arguments = ("evaluate", model, "--events", "--data", tmp_path / "data")
    short = cli(*arguments, "--json").json
    assert set(short) == EventResult.__required_keys__
    assert (short["false_alarms"], short["false_alarms_per_hour"]) == (1, None)
    result = tinyasc.evaluate(model, tmp_path / "data", negatives=other)
    keys = ("events", "found", "repeats", "false_alarms")
    counts = {name: [row[key] for key in keys] for name, row in result["by_class"].items()}
    assert counts == {"low": [2, 2, 1, 0], "mid": [1, 0, 0, 0], "high": [0, 0, 0, 3]}
    seconds = [row["hours"] * 3600 for row in result["by_class"].values()]
    assert seconds == pytest.approx([238 - 14, 238 - 4, 238])
    assert result["false_alarms_per_hour"]["value"] == pytest.approx(3 / 232 * 3600)
    assert (result["recall"]["value"], result["precision"]["value"]) == (2 / 3, 2 / 5)
    assert result["missed"] == [{"file": "day.wav", "start": 25, "end": 27, "label": "mid"}]
    assert {"shift": 0, "found": 2, "false_alarms": 3} in result["curve"]
    deaf = write_model(tmp_path / "deaf.tflite", gain=0.3, **detector(thresholds=[0.999] * 3))
    curve = tinyasc.evaluate(deaf, tmp_path / "data", events=True)["curve"]
    assert [curve[place]["found"] for place in (0, len(curve) // 2)] == [2, 0]
    assert "67% (9% to 99%)" in cli(*arguments, "--negatives", other).out


def test_negatives_alone_and_those_that_the_model_learnt_from(tmp_path, notes, cli):
    path = recording(tmp_path / "heard.wav", 9, [(4, 6, "mid")])
    learnt = leaks.pack(leaks.stretch_table(np.array([file_id(str(path))]), 2, 3))
    model = write_model(tmp_path / "m.tflite", provenance={"negative_audio": learnt}, **detector())
    result = tinyasc.evaluate(model, negatives=[path])
    assert (result["recall"], result["precision"], result["false_alarms"]) == (None, None, 1)
    assert result["includes_training_data"] and "fitted to some of the negatives" in notes.text
    assert "needs 3 minutes" in cli("evaluate", model, "--negatives", path).out


def test_only_the_test_recordings_and_their_gaps_are_scored(model, tmp_path):
    for side in ("train", "test"):
        sounds = [(2, 4, "low"), (8, 10, "mid" if side == "test" else "high")]
        recording(tmp_path / side / "a.wav", 12, sounds, sounds[:1])
        recording(tmp_path / side / "b.wav", 4, [(1, 3, "mid")], [])
    result = tinyasc.evaluate(model, tmp_path, events=True)
    assert (result["events"], result["recordings"]) == (1, 2)
    assert [row["false_alarms"] for row in result["by_class"].values()] == [0, 2, 0]


@pytest.mark.parametrize(
    ("mark", "cause"),
    [((1, 2, "Low"), "spells 'Low' 'low'"), ((1, 2, "cat"), "none of"), ((7, 8, "low"), "after")],
)
def test_annotations_that_cannot_be_meant_are_refused(model, tmp_path, mark, cause):
    recording(tmp_path / "a.wav", 3, [], [mark])
    with pytest.raises(InputError, match=cause):
        tinyasc.evaluate(model, tmp_path, events=True)


def test_intervals_are_the_exact_ones_for_one_recording():
    share, exact = share_interval([7], ["a"], [20]), stats.binomtest(7, 20).proportion_ci()
    assert (share["low"], share["high"]) == pytest.approx(exact)
    rate = rate_interval([4], ["a"], [2])
    assert stats.poisson.sf(3, 2 * rate["low"]) == pytest.approx(0.025)
    assert stats.poisson.cdf(4, 2 * rate["high"]) == pytest.approx(0.025)


def test_intervals_cover_where_recordings_differ():
    rng, groups = np.random.default_rng(0), np.arange(30)
    rates = [rate_interval(rng.poisson(rng.gamma(0.5, 6, 30)), groups, 1) for _ in range(300)]
    shares = [share_interval(rng.binomial(20, rng.beta(2, 1, 30)), groups, 20) for _ in range(300)]
    for found, true in ((rates, 3), (shares, 2 / 3)):
        assert 0.9 < np.mean([each["low"] <= true <= each["high"] for each in found]) < 0.995
