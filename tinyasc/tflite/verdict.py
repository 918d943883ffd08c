"""The verdict on any .tflite file: within the budget, integer throughout, fit for TFLite Micro."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from tinyasc.results.check import BudgetCounts, CheckResult, Counts, OperatorCounts
from tinyasc.results.streaming import StreamingReport
from tinyasc.settings.metadata import Metadata
from tinyasc.tflite import costs
from tinyasc.tflite.budget import Budget, budget_counts
from tinyasc.tflite.edges import int8_edges
from tinyasc.tflite.graph import Graph
from tinyasc.tflite.metadata import describe_rule, find_metadata
from tinyasc.tflite.micro_support import (
    CONVERSIONS,
    foreign_tensors,
    micro_obstacles,
    missing_operators,
)
from tinyasc.tflite.operands import Unsupported
from tinyasc.tflite.reader import read_graph
from tinyasc.tflite.streaming import find_streaming, report, windows_of
from tinyasc.tflite.variables import initialisers, state_bytes


def check(model: str | Path, *, budget: str | Budget | None = None) -> CheckResult:
    """Measure a .tflite file against `budget`, such as "params=200k,macs=50M"."""
    limits = Budget.parse_option(budget)
    return check_graph(read_graph(model), limits)


def check_graph(graph: Graph, budget: Budget | None = None) -> CheckResult:
    """As `check`. A graph without metadata is taken to run once a second."""
    budget = budget or Budget()
    metadata = find_metadata(graph, verify_weights=False)  # other tools may rework a file
    features = metadata.features if metadata else None
    operators = _operator_counts(graph)
    totals = Counts(
        parameters=sum(row["parameters"] for row in operators),
        macs=sum(row["macs"] for row in operators),
        nessi_parameters=sum(row["nessi_parameters"] for row in operators),
        nessi_macs=sum(row["nessi_macs"] for row in operators),
    )
    counted = budget_counts(totals, features, detector=bool(metadata and metadata.is_detector))
    inner = graph
    with suppress(Unsupported):
        inner = int8_edges(graph)
    foreign = {tensor: None for op in inner.operators for tensor in foreign_tensors(inner, op)}
    excess = _excess(graph, totals, counted, budget)
    problems = _type_problems(inner) + excess + micro_obstacles(graph)
    streaming = _streaming(graph, metadata)
    stride_seconds = features.stride * features.hop_seconds if features else 1.0
    return {
        "model": graph.name,
        "file_bytes": len(graph.content),
        **totals,
        "window_seconds": features.window_seconds if features else 1.0,
        "stride_seconds": stride_seconds,
        "streaming": streaming,
        "streamed_macs": round(
            (streaming["hop_macs"] if streaming else totals["macs"]) / stride_seconds
        ),
        "state_bytes": state_bytes(graph),
        "events": describe_rule(metadata) if metadata and metadata.is_detector else None,
        "counted": counted,
        "budget": {"parameters": budget.parameters, "macs": budget.macs},
        "within_budget": not excess,
        "int8_only": not foreign,
        "non_int8_tensors": [{"name": tensor.name, "type": tensor.dtype} for tensor in foreign],
        "missing_operators": missing_operators(graph),
        "peak_activation_bytes": max((row["activation_bytes"] for row in operators), default=0),
        "passes": not problems,
        "problems": problems,
        "operators": operators,
    }


def _streaming(graph: Graph, metadata: Metadata | None) -> StreamingReport | None:
    windows = windows_of(metadata)
    try:
        return report(find_streaming(graph, windows)) if windows else None
    except Unsupported:
        return None


def _operator_counts(graph: Graph) -> list[OperatorCounts]:
    parameters, alive = costs.operator_parameters(graph), costs.activation_bytes(graph)
    macs, nessi_macs = costs.operator_macs(graph), costs.operator_macs(graph, nessi=True)
    return [
        {
            "index": op.index,
            "name": op.name,
            "type": op.outputs[0].dtype if op.outputs else "",
            "output_shape": list(op.outputs[0].shape) if op.outputs else [],
            "parameters": parameters[op.index],
            "macs": macs[op.index],
            "nessi_parameters": sum(tensor.nbytes for tensor in op.constants),
            "nessi_macs": nessi_macs[op.index],
            "activation_bytes": alive[op.index],
        }
        for op in graph.operators
    ]


def _excess(graph: Graph, totals: Counts, counted: BudgetCounts, budget: Budget) -> list[str]:
    problems, limit = [], f"over the budget of {budget.parameters:,}"
    if totals["parameters"] > budget.parameters:
        problems.append(f"{totals['parameters']:,} parameters are {limit}")
    elif counted["parameters"] > budget.parameters:
        problems.append(
            f"NeSsi counts its {totals['parameters']:,} parameters as {counted['parameters']:,}, "
            f"{limit}, because {_why_nessi_counts_more(graph)}"
        )
    if counted["macs"] > budget.macs:
        runs = counted["macs"] / max(totals["macs"], totals["nessi_macs"])
        why = f", as the network runs {runs:.3g} times a second" * (runs > 1.01)
        problems.append(
            f"{counted['macs']:,} MACs a second are over the budget of {budget.macs:,}{why}"
        )
    if set(range(1, graph.subgraph_count)) - initialisers(graph):
        problems.append(f"it has {graph.subgraph_count} subgraphs, and only one can be counted")
    return problems


def _why_nessi_counts_more(graph: Graph) -> str:
    """The cause that adds the most."""
    added, seen = Counter[str](), set()
    for tensor in (tensor for operator in graph.operators for tensor in operator.constants):
        if tensor.storage in seen:
            added["it counts shared weights again at each use"] += tensor.nbytes
        else:
            added[f"it counts bytes, and some are {tensor.dtype}"] += tensor.nbytes - tensor.size
        seen.add(tensor.storage)
    return added.most_common(1)[0][0]


def _type_problems(graph: Graph) -> list[str]:
    found = [(op.name, t[0].dtype) for op in graph.operators if (t := foreign_tensors(graph, op))]
    if found and len(found) == len(graph.operators):
        return [f"it is not quantised to int8: every operator works in {found[-1][1]}"]
    # The conversions around a float operator are its symptom, not a cause of their own.
    causes = Counter([entry for entry in found if entry[0] not in CONVERSIONS] or found)
    listed = ", ".join(f"{count} {name} in {dtype}" for (name, dtype), count in causes.items())
    return [f"it is not int8 throughout: {listed}"] if causes else []
