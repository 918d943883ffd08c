"""What the report says about a detector: its events, and how they stand up to noise."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tinyasc.data.layouts.table import load_manifest
from tinyasc.errors import InputError
from tinyasc.evaluation.events import negatives_beside, score_events
from tinyasc.evaluation.held_out import clip_keys
from tinyasc.evaluation.noise import recall_in_noise
from tinyasc.inference.classifier import Classifier
from tinyasc.results.events import Detection
from tinyasc.runs import Run
from tinyasc.runs.folder import NEGATIVES
from tinyasc.tflite.graph import Graph

logger = logging.getLogger(__name__)


def detection(run: Run, graph: Graph) -> Detection | None:
    """Of the int8 `graph`, on the run's test clips and the negatives that set its thresholds."""
    with TemporaryDirectory() as folder:
        (path := Path(folder, "model.tflite")).write_bytes(graph.content)
        classifier = Classifier(path)
    data, tested = load_manifest(run.record.settings.data), run.clips("test")
    rows = np.flatnonzero([key in tested for key in clip_keys(data)])
    try:
        negatives = negatives_beside(data, rows, run.folder.glob(NEGATIVES))
        events = score_events(classifier, data, rows, negatives)
    except InputError as error:
        logger.warning("warning: %s has no event scores: %s", run.name, error)
        return None
    in_noise = [] if data.has_arrays else recall_in_noise(classifier, data.select(rows))
    return Detection(events=events, in_noise=in_noise)
