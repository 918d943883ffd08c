from dataclasses import replace

import numpy as np
import pytest

from tests import layouts
from tinyasc.data.layouts.table import load_manifest
from tinyasc.models.pooling import pool
from tinyasc.settings.model import ModelSettings
from tinyasc.sweeps.jobs import Network
from tinyasc.sweeps.points import expand
from tinyasc.sweeps.sweep import sweep
from tinyasc.sweeps.sweep_file import Sweep, as_grid, find_sweep, read_sweep, shipped_sweeps
from tinyasc.training.preparation import prepare

ROWS = {
    "dcase22-table3": 9,
    "simpf-table1": 16 + 11 + 11,
    "simpf-table2": 11,
    "simpf-table3": 7 + 5 + 3,
    "simpf-table4": 5,
    "simpf-table5": 5,
}
BASELINES = {
    "report-claims": "convsep-48-48",
    "simpf-claims": "convsep-48-48",
    "equal-cycles": "convsep-48-48-avg2",
    "default-pooling": "ascnet-m",
}


@pytest.mark.parametrize("name", ROWS)
def test_each_row_of_a_table_is_a_row_of_its_sweep(name):
    published = read_sweep(find_sweep(name)).heading.published
    rows = sweep(name, dry_run=True)["rows"]
    assert len(rows) == len(published.rows) == ROWS[name]
    assert {(row["data"], row["network"]) for row in rows} == published._by_network().keys()


def test_the_claims_start_with_their_baselines_and_share_its_runs(tmp_path):
    data = {"data": [layouts.esc50(tmp_path / "esc")]}
    claims = {name: expand(read_sweep(find_sweep(name)), data) for name in BASELINES}
    assert shipped_sweeps().keys() == ROWS.keys() | BASELINES.keys()
    for name, points in claims.items():
        assert points[0].settings.network_name == BASELINES[name]
        assert {point.settings.task for point in points} == {"classify"}
    assert claims["report-claims"][0].options == claims["simpf-claims"][0].options


@pytest.mark.parametrize("factor", [2, 4])
def test_uniform_pooling_extracts_only_the_frames_that_the_layer_would_keep(tmp_path, factor):
    options = {"data": layouts.esc50(tmp_path / "esc"), "fold": 2, "simpf": f"uniform:1/{factor}"}
    plan = Sweep("here", [as_grid(options | {"model": "convsep", "recipe": "paper"}, tmp_path)])
    (point,) = expand(plan, {})
    every, fewer = (prepare(point.settings.changed(simpf=k)) for k in (None, options["simpf"]))
    assert fewer.record.settings.simpf is None
    assert fewer.features.settings == Network.of(point).features
    whole, kept = (each.features.gather(each.features.starts[:1])[0].T for each in (every, fewer))
    np.testing.assert_allclose(kept, pool(whole, options["simpf"]), atol=1e-3)


def test_published_figures_need_the_papers_data_set(tmp_path):
    published = read_sweep(find_sweep("simpf-table1")).heading.published
    network = ModelSettings(model="cnn10", simpf="max:0.5")
    miniature = load_manifest(layouts.esc50(tmp_path / "esc"))
    whole = miniature.select(np.arange(2000) % len(miniature))
    assert published.figures(whole, network) == {"float_window_accuracy": 0.853}
    assert published.figures(whole, network.changed(filters=2)) == {}
    assert published.figures(miniature, network) == {}
    assert published.figures(replace(whole, official=False), network) == {}
    assert published.figures(replace(whole, name="esc10"), network) == {}


@pytest.mark.parametrize(
    ("name", "layout", "data", "point"),
    [
        ("dcase22-table3", layouts.tau2022, "tau2022", {"model": "convsep", "simpf": "none"}),
        ("simpf-table1", layouts.tau2019, "tau2019", {}),
        ("simpf-table3", layouts.esc50, "esc50", {"fold": 2}),
        ("simpf-table4", layouts.audioset, "audioset", {}),
        (
            "simpf-table5",
            layouts.audioset,
            "audioset",
            {"model": "cnn10"},
        ),  # as MobileNetV2 is slow
    ],
    ids=lambda value: value if "table" in str(value) else "",
)
def test_a_shrunken_point_runs_on_a_miniature(tmp_path, jobs_run, name, layout, data, point):
    # At their real size the SimPF paper's networks are over the budget, so here they are too.
    path = tmp_path / "copy.toml"
    budget = 'budget = "params=500"\n' if name.startswith("simpf") else ""
    path.write_text(budget + find_sweep(name).read_text())
    shrunken = {"filters": 1, "epochs": 1, "bands": 8, "simpf": "spectral:0.25"} | point
    result = sweep(path, data=layout(tmp_path / "data"), **shrunken)
    (row,) = result["rows"]
    assert (row["data"], row["status"]) == (data, "over budget" if budget else "done"), row["note"]
    assert result["metric"] == ("map" if data == "audioset" else "window_accuracy")
    assert 0 <= row[f"{'float' if budget else 'int8'}_{result['metric']}"] <= 1
    assert result["published_left_out"][0].startswith(f"this copy of {data} has")


def test_a_cost_stands_beside_the_published_one(jobs_run, cli):
    outcome = cli("sweep", "simpf-table2", "--model", "cnn10", "--simpf", "avg:0.25")
    header, row = (line.split() for line in outcome.out.splitlines()[:2])
    cells = dict(zip(header, row, strict=True))
    assert cells["Published"] == "4,850,000,000"
    assert int(cells["MACs"].replace(",", "")) == pytest.approx(4.85e9, rel=0.005)


def weighted_sums(model):
    """MACs of the convolutions and dense layers, without the minutes that converting takes."""
    return sum(
        np.prod(layer.output_shape[1:-1], dtype=int) * np.prod(layer.weights[0].shape, dtype=int)
        for layer in model.layers
        if layer.weights and layer.weights[0].shape.rank > 1
    )


@pytest.mark.parametrize("model", ["mobilenetv2", "cnn10", "cnn14"])
def test_costs_fall_with_k_as_in_table_2(model, monkeypatch):
    from tinyasc.models.architectures import build_model
    from tinyasc.models.framework import keras, tf

    # Only shapes matter here, and CNN14 has 80 million weights to draw.
    monkeypatch.setattr(
        keras.initializers.GlorotUniform, "__call__", lambda _, shape, **__: tf.zeros(shape)
    )
    plan = read_sweep(find_sweep("simpf-table2"))
    points = expand(plan, {"model": [model], "simpf": ["none", "avg:0.5", "avg:0.25"]})
    ours = np.array([weighted_sums(build_model(p.settings, p.features, 10)) for p in points])
    theirs = np.array([plan.heading.published.figures(None, p.settings)["macs"] for p in points])
    np.testing.assert_allclose(ours / ours[0], theirs / theirs[0], rtol=0.01)
    np.testing.assert_allclose(ours, theirs, rtol=0.05)
