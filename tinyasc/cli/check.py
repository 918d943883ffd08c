"""`tinyasc check`"""

from pathlib import Path
from typing import Annotated

import typer

import tinyasc
from tinyasc.cli.output import JsonOption, print_json, print_table
from tinyasc.cli.streaming import print_streaming
from tinyasc.cli.tune import print_rule
from tinyasc.errors import CheckFailed
from tinyasc.results.check import CheckResult, OperatorCounts

BudgetOption = Annotated[
    str | None,
    typer.Option(help="Other limits. [default: params=128k,macs=30M]", show_default=False),
]


def register(app: typer.Typer) -> None:
    app.command()(check)


def check(
    model: Annotated[Path, typer.Argument(help="Any .tflite file.")],
    budget: BudgetOption = None,
    json: JsonOption = False,
) -> None:
    """Count a file's parameters and MACs, and say whether it fits the budget in int8."""
    result = tinyasc.check(model, budget=budget)
    if json:
        print_json(result)
    else:
        _print_operators(result["operators"])
        print()
        print_totals(result)
        print_streaming(result["streaming"])
        if result["events"]:
            print()
            print_rule(result["events"])
            print()
        _print_verdict(result)
    if not result["passes"]:
        raise CheckFailed(f"{model} fails: {'; '.join(result['problems'])}")


def _print_operators(operators: list[OperatorCounts]) -> None:
    print_table(
        ("#", "Operator", "Type", "Output", "Parameters", "NeSsi", "MACs", "NeSsi", "Live bytes"),
        (
            (
                *(row["index"], row["name"], row["type"], "x".join(map(str, row["output_shape"]))),
                *(f"{row[key]:,}" for key in ("parameters", "nessi_parameters")),
                *(f"{row[key]:,}" for key in ("macs", "nessi_macs", "activation_bytes")),
            )
            for row in operators
        ),
        left=4,
    )


def print_totals(result: CheckResult) -> None:
    """The counts of `check_graph` beside their limits."""
    budget, counted = result["budget"], result["counted"]
    lines = {
        "Parameters": (result["parameters"], result["nessi_parameters"], budget["parameters"]),
        "MACs": (result["macs"], result["nessi_macs"], budget["macs"]),
    }
    used = (counted["parameters"] / budget["parameters"], counted["macs"] / budget["macs"])
    print_table(
        ("", "Exact", "NeSsi", "Budget", "Used"),
        (
            (title, *(f"{count:,}" for count in counts), f"{share:.0%}")
            for (title, counts), share in zip(lines.items(), used, strict=True)
        ),
    )
    if counted["macs"] != max(result["macs"], result["nessi_macs"]):
        print(
            f"A window of {result['window_seconds']:.3g} s starts every "
            f"{result['stride_seconds']:.3g} s, so the budget counts "
            f"{counted['macs']:,} MACs a second."
        )
    if result["streaming"] and result["streaming"]["used"]:
        print(f"Streamed, it takes {result['streamed_macs']:,} MACs a second.")
    if result["state_bytes"]:
        print(f"It keeps {result['state_bytes']:,} bytes of state; the MACs are those of one step.")


def _print_verdict(result: CheckResult) -> None:
    print(f"Peak activation memory in an interpreter: {result['peak_activation_bytes']:,} bytes")
    for tensor in result["non_int8_tensors"]:
        print(f"{tensor['type']} tensor: {tensor['name']!r:.90}")
    if result["passes"]:
        print("Passes: within the budget, int8 throughout, every operator in TFLite Micro.")
