"""`train`: from settings to a finished run folder."""

from pathlib import Path
from typing import Any

from tinyasc import runs
from tinyasc.settings.toml import read_toml
from tinyasc.settings.training import TrainSettings, anchor_paths, plain_options
from tinyasc.training.preparation import prepare


def train(
    data: str | Path | None = None,
    *,
    out: str | Path | None = None,
    config: str | Path | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Train into the folder `out`, or a new one in runs/, and return the run's result.

    `options` are the command's, such as `model="convsep"` or `sample_rate=16000`, and win over
    those in the TOML file `config`. The same call resumes an interrupted run.
    """
    stored, stored_out = read_config(Path(config)) if config else ({}, None)
    typed = anchor_paths(plain_options({"data": data, **options}), Path())
    result = train_run(TrainSettings.from_options(stored | typed), Path(out) if out else stored_out)
    runs.mark_latest(Path(result["run"]))
    return result


def train_run(settings: TrainSettings, out: Path | None) -> dict[str, Any]:
    prepared = prepare(settings)
    # Bad data and settings have been refused by now, without the wait for TensorFlow.
    from tinyasc.training.session import train_prepared

    return train_prepared(prepared, out)


def read_config(path: Path) -> tuple[dict[str, Any], Path | None]:
    """A file's paths start from its own folder, or failing that from the working one."""
    content = read_toml(path)
    out = content.pop("out", None)
    options = plain_options(content, origin=path)
    options = anchor_paths(anchor_paths(options, path.parent), Path())
    TrainSettings.from_options(options, origin=path)
    return options, None if out is None else path.parent / Path(str(out)).expanduser()
