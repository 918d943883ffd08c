"""`sweep` and `cross-validate` take the options of `train`."""

from pathlib import Path

import pytest

import tinyasc


class Called(Exception):
    pass


@pytest.mark.parametrize("command", ["train", "sweep grid.toml", "cross-validate"])
def test_only_typed_settings_are_passed_on(command, cli, monkeypatch):
    def stop(*_, **options):
        raise Called(options)

    verb = command.split()[0].replace("-", "_")
    monkeypatch.setitem(vars(tinyasc), verb, stop)
    typed = ["--model", "nets.mine:build", "--qat", "--teacher", "a", "--teacher", "b", "--seed", 0]
    for arguments, expected in (
        (typed, {"model": "nets.mine:build", "qat": True, "teacher": [Path("a"), Path("b")]}),
        (["--seed", 0, "--json"], {}),
    ):
        with pytest.raises(Called) as called:
            cli(*command.split(), *arguments)
        own = {"out", "config", "scheduler", "dry_run", "costs_only", "folds", "budget"}
        own |= {"tables_only", "record"}
        passed = {name: value for name, value in called.value.args[0].items() if name not in own}
        assert passed == expected | {"seed": 0}


def test_cross_validation_takes_no_fold(cli):
    assert "No such option" in cli("cross-validate", "--fold", 1).err
