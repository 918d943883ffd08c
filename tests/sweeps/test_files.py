from pathlib import Path

import pytest

from tests import layouts
from tinyasc.errors import InputError
from tinyasc.sweeps.limits import Limits
from tinyasc.sweeps.points import expand
from tinyasc.sweeps.sweep import sweep
from tinyasc.sweeps.sweep_file import read_sweep


def listed(path, *keys, **options):
    points = sweep(path, dry_run=True, **options)["points"]
    return [tuple((point | point["settings"])[key] for key in keys) for point in points]


def test_a_list_is_an_axis_and_grids_are_joined(arrays, sweep_file):
    path = sweep_file(
        """
        data = "arrays"
        model = "convsep"
        seeds = [0, 1]
        [[grid]]
        filters = [8, "8-16"]
        [[grid]]
        Model = "Conv-Mixer"
        seed = 5
        fold = "all"
        """
    )
    assert listed(path, "row", "network", "fold", "seed") == [
        (1, "convsep-8-8", "3", 0),
        (1, "convsep-8-8", "3", 1),
        (2, "convsep-8-16", "3", 0),
        (2, "convsep-8-16", "3", 1),
        (3, "convmixer", "1", 5),
        (3, "convmixer", "2", 5),
        (3, "convmixer", "3", 5),
    ]
    assert not Path("runs").exists()


def test_two_spellings_are_one_point(arrays, sweep_file):
    path = sweep_file(
        'data = ["arrays", "arrays/"]\nfold = [1, "01"]\n'
        'simpf = ["max:0.5", "max:1/2", "none", "avg:1"]'
    )
    assert listed(path, "simpf") == [("max:1/2",), (None,)]


def test_paths_start_from_the_file_and_options_replace_its_values(arrays, sweep_file, monkeypatch):
    path = sweep_file('data = "arrays"\nseed = [1, 2]\n[features]\nframes = [11, 21]')
    monkeypatch.chdir(arrays)
    assert listed(path, "frames", "seed", seed=7) == [(11, 7), (21, 7)]


def test_other_data_runs_every_grid_and_a_named_set_only_its_own(tmp_path, arrays):
    copy = layouts.speech_commands(tmp_path / "words", words=("no", "yes"))
    assert len(listed("simpf-table3", "data", data=copy)) == 3
    assert len(listed("simpf-table3", "data", data=arrays, fold=1)) == 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("filtres = 8", "unknown setting 'filtres'; did you mean 'filters'"),
        ('flahs = "64k"', "did you mean 'flash'"),
        ("seed = 1\nseeds = [2]", "seed is set twice"),
        ("seed = []", "seed is an empty list"),
        ('model = ["convsep", "resnet"]', "model: expected one of"),
        ('simpf = ["max:0.5", "max:0.4"]', "k must be 1/n"),
        ("fold = [1, 9]", "fold 9: arrays has the folds 1, 2, 3"),
        ("epochs = [1, 0]", "epochs: should be greater"),
        ("grid = 3", r"under a line \[\[grid\]\]"),
        ('[[grid]]\nram = "64k"', "ram holds for the whole sweep"),
        ("[limits]\nepochs = 3", "epochs is not a limit"),
        ("ram = 64", "give a unit"),
        ('ram = ["32k", "64k"]', "ram: expected a number"),
        ("load = 50", 'such as "50%"'),
        ('clock = "fast"', "clock: expected"),
        ('metric = "map"', "map needs clips with several labels"),
        ("classes = 10", "needs costs_only"),
        (f"seed = {list(range(200))}\nepochs = {list(range(1, 99))}", "19,600 points"),
        ("model = convsep", "not valid TOML"),
        ('[published]\nsource = "A"\ncolumns = ["macs"]\nrows = [[1, 2]]', "each needs 1 values"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_file_is_refused_before_anything_is_written(arrays, sweep_file, text, message):
    path = sweep_file(f'data = "arrays"\n{text}')
    with pytest.raises(InputError, match=message) as refusal:
        sweep(path)
    assert str(refusal.value).startswith(f"{path}: ")
    assert not Path("runs").exists()


def test_an_empty_file_is_not_a_sweep_of_the_defaults(sweep_file):
    with pytest.raises(InputError, match="it sets nothing"):
        sweep(sweep_file(""))


def test_an_unknown_name_lists_the_papers_sweeps(cli):
    outcome = cli("sweep", "table9")
    assert outcome.status == 2
    assert "simpf-claims, simpf-table1" in outcome.err


def test_a_folder_of_the_users_is_left_alone(arrays, sweep_file):
    before = sorted(arrays.iterdir())
    with pytest.raises(InputError, match="is not a sweep's"):
        sweep(sweep_file('data = "arrays"'), out=arrays)
    assert sorted(arrays.iterdir()) == before


@pytest.mark.parametrize(
    ("name", "spellings", "value"),
    [
        ("ram", ["64k", "64 KB", "64kB", 64_000, "64000 bytes", "0.064M"], 64_000),
        ("flash", ["256KiB", "0.25 MiB"], 262_144),
        ("load", ["50%", "50 %", 0.5, ".5"], 0.5),
        ("macs", ["10M", 1e7, "10_000_000"], 10_000_000),
    ],
)
def test_limits_as_people_type_them(name, spellings, value):
    assert {Limits.parse({name: typed}).most[name] for typed in spellings} == {value}


def test_load_follows_the_clock():
    for clock in (80, "80", "80 MHz", "80M", 80e6, 80_000_000):
        assert Limits.parse({"clock": clock}).clock_mhz == 80
    cost = {"cycles_per_second": 40_000_000}
    assert Limits.parse({"load": "50%", "clock": 80}).excess(cost) == ""
    assert Limits.parse({"load": "50%"}).excess(cost) == "62.5% load, over 50.0%"


def test_a_limit_on_a_count_is_also_its_budget():
    assert Limits.parse({"macs": "50M"}).budget.model_dump() == {
        "parameters": 128_000,
        "macs": 50_000_000,
    }


def test_a_sweep_without_data_costs_each_model_on_its_own_features(sweep_file):
    path = sweep_file('costs_only = true\nclasses = 10\nmodel = ["dcase22", "ascnet-m"]')
    points = expand(read_sweep(path), {})
    assert [(p.features.sample_rate, p.features.bands) for p in points] == [
        (44100, 40),
        (32000, 64),
    ]
