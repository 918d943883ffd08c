import base64
import contextlib
import io
import shutil
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.image import imread

import tinyasc
from tests.tones import RATE, detector, tone, write, write_model
from tinyasc.reports.detection import detection
from tinyasc.reports.page import render_page
from tinyasc.reports.pictures import detection_curves
from tinyasc.tflite.reader import read_graph

LABELS = {"low": "<script>alert(1)</script>", "mid": '"><img src=x> &amp;', "high": "$é^{{ 1 }}$"}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.pictures = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.pictures += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text.strip())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    rows = ["filename\tlabel\tsplit\tdevice"]
    for number in range(15):
        name, split = list(LABELS)[number % 3], "train" if number < 12 else "test"
        write(folder / f"{number}.wav", tone(name, amplitude=0.1 + number / 50))
        label = LABELS[name].replace('"', '""')
        rows.append(f'{number}.wav\t"{label}"\t{split}\t<b>{number % 2}')
    write(folder / "<silent>.wav", tone())
    rows.append(f"<silent>.wav\t{LABELS['low']}\ttest\t")
    (folder / "list.tsv").write_text("\n".join(rows), encoding="utf-8")
    settings = {"model": "convsep", "filters": 4, "simpf": "max:0.5", "recipe": "paper"}
    features = {"sample_rate": RATE, "bands": 16}
    with contextlib.chdir(folder):
        tinyasc.train("list.tsv", out="<run>", epochs=2, **settings, **features)
    return folder / "<run>"


@pytest.fixture(scope="module")
def result(run):
    with contextlib.chdir(run.parent):
        return tinyasc.report(run)


@pytest.fixture(scope="module")
def written(run, result):
    return result["runs"][0], Page((run.parent / "report.html").read_text(encoding="utf-8"))


def test_the_page_stands_alone_and_labels_stay_text(written):
    _, page = written
    assert not {"script", "link", "b", "run", "silent"} & set(page.tags)
    assert {*LABELS.values(), "<run>", "<b>1", "<silent>.wav", "(no label)"} <= set(page.texts)
    assert all(address.startswith("data:image/") for address in page.pictures)


def test_the_figures_are_those_of_the_exported_file(run, written):
    figures, page = written
    model = tinyasc.export(run, output=run.parent / "model.tflite")["model"]
    scores = tinyasc.evaluate(model, run / "split.csv")
    assert figures["int8"]["log_loss"] == pytest.approx(scores["log_loss"])
    assert f"{scores['log_loss']:.3f}" in page.texts
    assert f"{tinyasc.check(model)['counted']['macs']:,}" in page.texts
    assert all(f"{layer['cycles']:,}" in page.texts for layer in figures["device"]["layers"])
    assert [layer["name"] for layer in figures["layer_errors"]].count("ELU") == 4


def test_the_spectrogram_before_and_after_pooling(written):
    pictures = [address.split(",")[1] for address in written[1].pictures if "/png" in address]
    shapes = [imread(io.BytesIO(base64.b64decode(picture))).shape[:2] for picture in pictures]
    assert shapes[-2:] == [(16, 51), (16, 25)]


def rendered(runs, standings, *, compared=False):
    pictures = [{"curves": "", "mistakes": [], "inputs": []}] * len(runs)
    return render_page({"runs": runs, "standings": standings, "compared": compared}, pictures)


def test_scores_mistakes_and_cost_lead_and_layers_fold_away(run, result):
    html = (run.parent / "report.html").read_text(encoding="utf-8")
    shown, folded = (Page(part).texts for part in html.split("<details>", 1))
    assert shown.index("Scores") < shown.index("Worst mistakes") < shown.index("Cost")
    assert "{low:.1%} to {high:.1%}".format(**result["standings"][0]["clip_accuracy"]) in shown
    assert {"Layer", "Own error"} <= set(folded) - set(shown)


@pytest.mark.parametrize("outcome", ["better", "unclear"])
def test_only_a_supported_difference_is_marked(result, outcome):
    first = result["standings"][0]
    other = first | {"difference": {"value": 0.1, "low": -0.02, "high": 0.2}, "outcome": outcome}
    texts = Page(rendered(2 * result["runs"], [first, other], compared=True)).texts
    assert "\N{MINUS SIGN}2.0 to +20.0" in texts
    assert ("better" in texts) == (outcome == "better")
    assert any("do not show" in text for text in texts) == (outcome == "unclear")


def test_runs_side_by_side_with_parts_missing(result):
    (figures,) = result["runs"]
    bare = {"name": "bare", "synthetic": True, "int8": None, "device": None, "no_device": "no cc"}
    page = Page(rendered([figures, figures | bare], [*result["standings"], None]))
    assert page.tags.count("article") == 2 * page.tags.count("details") == 16
    assert page.texts.count("synthetic data") == 9
    assert any("no cc" in text for text in page.texts)
    assert any("cannot be compared" in text for text in page.texts)


def test_many_classes_and_several_labels(written):
    figures, _ = written

    def texts(**scores):
        changed = figures | dict.fromkeys(("float", "int8"), figures["int8"] | scores)
        return [text for text in Page(rendered([changed], [None])).texts if text]

    counts = 9 * np.eye(70, 71, dtype=int)
    counts[4, 68] = 3
    listed = texts(labels=[f"c{number}" for number in range(70)], confusion=counts.tolist())
    assert listed[listed.index("c4") :][:3] == ["c4", "c68", "3"]
    assert "c5" not in listed
    by_class = {"a": figures["int8"] | {"average_precision": 0.123}}
    assert {"0.123", "0.456"} <= set(
        texts(multi_label=True, confusion=None, by_class=by_class, map=0.456)
    )


def test_a_detector_has_its_events_and_loses_them_in_noise(result, tmp_path):
    names = tuple(LABELS.values())
    model = write_model(tmp_path / "m.tflite", labels=("low", *names[1:]), **detector())
    clips = [write(tmp_path / f"data/low/{n}.wav", tone("low", amplitude=n / 9)) for n in (1, 2, 3)]
    write(tmp_path / "house.wav", tone("mid", seconds=2), tone(seconds=238))
    (tmp_path / "negatives.csv").write_text("filename,start,end\nhouse.wav,0,180")
    run = SimpleNamespace(
        folder=tmp_path,
        record=SimpleNamespace(settings=SimpleNamespace(data=tmp_path / "data")),
        clips=lambda _: {(str(path), 0, np.inf) for path in clips[:2]},
    )
    found = detection(run, read_graph(model))
    recalls = [level["recall"]["value"] for level in found["in_noise"]]
    assert (recalls[0], recalls[-1]) == (1, 0)
    pictures = {"curves": "", "mistakes": [], "inputs": [], "detection": detection_curves(found)}
    figures = {"runs": [result["runs"][0] | {"detection": found}], "standings": [None]}
    page = Page(render_page(figures | {"compared": False}, [pictures]))
    assert {"Events", "2 of 2", "19.8", *names[1:]} <= set(page.texts)
    assert pictures["detection"] in page.pictures


def test_only_a_report_is_replaced(run, written, tmp_path, cli):
    mine = tmp_path / "report.html"
    mine.write_text("<p>my own page")
    outcome = cli("report", run, "-o", mine)
    assert (outcome.status, mine.read_text()) == (2, "<p>my own page")
    shutil.copy(run.parent / "report.html", mine)
    assert cli("report", run, "-o", tmp_path).out == f"Wrote {mine}\n"
