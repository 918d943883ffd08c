"""A detector's rules, against a loop that follows the manual word for word."""

import math

import numpy as np
import pytest

from tests.tones import detector, tone_metadata
from tinyasc.decision.answers import answers
from tinyasc.decision.events import OpenEvents, Smoother, event_track, find_events, joined_tracks
from tinyasc.decision.votes import ClipVotes, weigh
from tinyasc.evaluation.verdicts import NO_LABEL, judge


def random_case(seed):
    random = np.random.default_rng(seed)
    count = random.choice([1, 2, 5, 200])
    point = {"thresholds": random.uniform(0.3, 0.99, 3).tolist()}
    point |= {"smoothing": int(random.integers(1, 5)), "pause": random.choice([0, 0.32, 1])}
    kind = {"multi_label": seed % 2 == 0, "background": "mid" if seed % 3 == 0 else None}
    logits = random.integers(-40, 40, (count, 3)) / 8
    return tone_metadata(**detector(**point), **kind), logits, random.random(count) < 0.2


def by_the_manual(logits, silent, metadata):
    """(first window, class, last window, peak) of each event."""
    point, recent, means = metadata.decision.events, [], []
    for row, quiet in zip(logits, silent, strict=True):
        recent = [] if quiet else [*recent, row][-point.smoothing :]
        means.append(sum(recent) / len(recent) if recent else None)
    events, latest = [], {}
    for index, mean in enumerate([*means, recent[-1] if recent else None]):
        for label in [] if mean is None else range(3) if metadata.multi_label else [mean.argmax()]:
            score = 1 / (1 + math.exp(-mean[label]))
            if score < point.thresholds[label] or metadata.labels[label] == metadata.background:
                continue
            event = latest.get(label)
            if not event or (index - event[2] - 1) * 160 >= max(1, point.pause * 1000):
                events.append(event := [index, label, index, score])
            event[2:], latest[label] = (index, max(score, event[3])), event
    return events


@pytest.mark.parametrize("seed", range(60))
def test_whole_and_piece_by_piece_equal_the_manual(seed):
    metadata, logits, silent = random_case(seed)
    events = find_events(event_track(logits, silent, metadata), metadata)
    found = events[["first", "label", "last", "score"]].tolist()
    np.testing.assert_allclose(found, by_the_manual(logits, silent, metadata))

    smoother, watch, fired, over = Smoother(metadata), OpenEvents(metadata), [], []
    cuts = np.sort(np.random.default_rng(seed).integers(0, len(logits), 80))
    batches = filter(len, np.split(np.arange(len(logits)), cuts))
    pieces = [smoother.add(8 * rows, logits[rows], silent[rows]) for rows in batches]
    for piece in [*pieces, last := smoother.finish(8 * (len(logits) - 1) * 0.02 + 1)]:
        new, ended = watch.add(piece, last=piece is last)
        fired += zip(piece.ticks[new["first"]], new["label"], strict=True)
        over += ended[["start", "label", "end", "score"]].tolist()
    assert fired == events[["first", "label"]].tolist()
    assert sorted(over) == sorted(events[["start", "label", "end", "score"]].tolist())


def test_no_pause_joins_events_of_two_recordings():
    metadata = tone_metadata(**detector(pause=600))
    loud, none = (event_track(np.full((4, 3), x), np.zeros(4, bool), metadata) for x in (5, -5))
    track = joined_tracks([loud, loud, none, loud])
    assert find_events(track, metadata)["recording"].tolist() == [0, 1, 3]
    assert not len(find_events(track, metadata, [0.999, 0, 0]))


def test_one_sure_window_names_a_file_and_none_leaves_it_unknown():
    metadata = tone_metadata(**detector())
    odds = np.array([[6, 2, 1], [0.03, 0.01, 0.01], [0.1, 0.3, 0.1], [99, 1, 1]])
    heard = weigh(np.log(odds), np.array([-20, -20, -20, -99]), metadata)
    votes, clips = ClipVotes(2, metadata), np.array([0, 0, 1, 1])
    votes.add(clips, heard)
    named, unknown = answers(votes.probabilities, votes.silent, metadata, clip=True)
    shares = odds[0] / 10 + odds[1] / 1.05
    assert named["label"] == "low"
    assert named["confidence"] == pytest.approx(0.9 * shares[0] / shares.sum())
    assert (unknown["label"], unknown["status"]) == (None, "unknown")
    assert unknown["confidence"] == pytest.approx(1 / 1.5)

    verdicts = judge([(clips, heard)], np.eye(3, dtype=bool)[:2], metadata)
    assert verdicts.clips.right.all()
    assert verdicts.clips.losses[1] == pytest.approx(-math.log(0.6))
    assert verdicts.answered.tops.tolist() == [0, NO_LABEL]
    assert verdicts.alarms.tolist() == [True, False, False, False]
