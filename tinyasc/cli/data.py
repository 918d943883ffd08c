"""`tinyasc data list`, `download` and `check`."""

from pathlib import Path
from typing import Annotated

import typer

from tinyasc.cli import options
from tinyasc.cli.output import JsonOption, print_json, print_table
from tinyasc.results.data import DataCheck
from tinyasc.text import printable

_MOST_SHOWN = 10


def list_sets(as_json: JsonOption = False) -> None:
    """List the data sets that are known by name."""
    from tinyasc.data.catalogue import list_datasets

    result = list_datasets()
    if as_json:
        return print_json(result)
    rows = (
        (
            row["name"],
            row["title"],
            row["licence"],
            row["gigabytes"] or "",
            bool(row["folder"]) * "yes",
        )
        for row in result["datasets"]
    )
    print_table(("name", "data set", "licence", "GB", "here"), rows, left=3)


def download(
    name: Annotated[str, typer.Argument(help="A name from `tinyasc data list`.")],
    to: Annotated[Path | None, typer.Option(help="A new folder. [default: in the cache]")] = None,
    mirror: Annotated[str | None, typer.Option(help="Another address for the archives.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Fetch a data set, or resume fetching it, and print its folder."""
    from tinyasc.data import downloads

    result = downloads.download(name, to=to, mirror=mirror)
    if as_json:
        return print_json(result)
    print(result["folder"])


def check(
    data: Annotated[str, typer.Argument(help=options.DATA_HELP)] = "demo",
    model: Annotated[
        str | None, options.option("Check for this model's features. [default: train's]")
    ] = None,
    fold: options.FoldOption = None,
    seed: Annotated[int, typer.Option(min=0, help="As train's --split-seed.")] = 0,
    mislabelled: Annotated[
        bool,
        typer.Option("--mislabelled", help="Also list clips that do not sound like their label."),
    ] = False,
    sample_rate: options.SampleRate = None,
    bands: options.Bands = None,
    fmax: options.Fmax = None,
    as_json: JsonOption = False,
) -> None:
    """Count a data set and find its problem files. Exits with 1 if it cannot be trained on."""
    from tinyasc.evaluation.data_check import check_data

    settings = options.given(sample_rate=sample_rate, bands=bands, fmax=fmax)
    result = check_data(
        data, model=model, fold=fold, seed=seed, mislabelled=mislabelled, **settings
    )
    (print_json if as_json else _print_check)(result)
    if not result["trainable"]:
        raise typer.Exit(1)


def _print_check(result: DataCheck) -> None:
    kinds = ", synthetic" * result["synthetic"] + ", multi-label" * result["multi_label"]
    fold = f", test fold {result['test_fold']}" if result["test_fold"] else ""
    print(f"{result['data']}: {result['clips']:,} clips, {result['hours']:.3f} hours{kinds}{fold}")
    breakdowns = {
        "class": result["classes"],
        "split": result["splits"],
        "fold": result["folds"],
        "device": result["devices"],
        "negatives for": result["negatives"],
    }
    for heading, amounts in breakdowns.items():
        if parts := amounts.items():
            print()
            rows = ((name, f"{part['clips']:,}", f"{part['hours']:.3f}") for name, part in parts)
            print_table((heading, "clips", "hours"), rows)
    for problem in result["problems"]:
        print(
            f"\n{'stops training' if problem['stops_training'] else 'note'}: {problem['message']}"
        )
        items = problem["items"]
        shown = items if problem["kind"] in ("unreadable", "mislabelled") else items[:_MOST_SHOWN]
        for item in shown:
            print(f"  {printable(item)}")
        if len(shown) < len(items):
            print(f"  and {len(items) - len(shown):,} more; --json lists them all")
    print("\nReady for training." if result["trainable"] else "\nNot ready for training.")


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="List, fetch and check data sets.")
    group.command("list")(list_sets)
    group.command()(download)
    group.command()(check)
    app.add_typer(group, name="data")
