"""How long a model takes: in the interpreters here, or on an emulated core."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from tinyasc.errors import InputError
from tinyasc.inference.runtime import Runtime, load_runtime, quantise
from tinyasc.results.firmware import NpuCost
from tinyasc.results.footprint import Footprint
from tinyasc.results.latency import HostBenchmark, Timing
from tinyasc.settings.features import FeatureSettings
from tinyasc.settings.microphone import Microphone
from tinyasc.tflite.graph import Graph
from tinyasc.tflite.metadata import find_metadata
from tinyasc.tflite.reader import read_graph
from tinyasc.tflite.work import require_bounded

_DEFAULT_SECONDS = 2.0
_DEFAULT_RUNS = 1000
_MOST_SECONDS = 600


def benchmark(
    model: str | Path,
    *,
    target: str | None = None,
    board: str | None = None,
    npu: str | None = None,
    hop: float | None = None,
    runtime: str | None = None,
    runs: int | None = None,
    warmup: int = 5,
    threads: int = 1,
    mic: Microphone | dict[str, object] | str | None = None,
    clock: float | None = None,
    flash: str | None = None,
    cc: str | None = None,
    optimize: str | None = None,
) -> HostBenchmark | Footprint | NpuCost:
    """Time one window of any .tflite classifier.

    On the host, `runtime`, or LiteRT and TFLite Micro, and the log-mel front end are each timed
    `runs` times, or for about two seconds. A `target` or a `board` is emulated, at `clock` MHz,
    with the wait states of `flash`, the words of `mic` and a window every `hop` seconds. For an
    `npu`, Vela estimates.
    """
    graph = read_graph(model)
    options: dict[str, Any] = {"board": board, "hop": hop, "clock": clock, "flash": flash}
    options |= {"cc": cc, "optimize": optimize, "mic": mic}
    given = {name: value for name, value in options.items() if value is not None}
    if npu:
        from tinyasc.firmware.npu import compile_for_npu

        if other := "target" if target else next(iter(given), None):
            raise InputError(f"--{other} is for an emulated core, and not for --npu")
        require_bounded(graph)
        return compile_for_npu(graph, npu)[1]
    if board or target not in (None, "host"):
        return benchmark_on_target(graph, target, **given)
    if given:
        raise InputError(f"--{next(iter(given))} needs a --board, or a --target such as cortex-m4")
    for name, value, least, most in (
        ("runs", 1 if runs is None else runs, 1, 10**7),
        ("warmup", warmup, 0, 10**7),
        ("threads", threads, 1, 256),
    ):
        if not least <= value <= most:
            raise InputError(f"--{name} must be from {least} to {most:,}, got {value}")
    metadata = find_metadata(graph)
    timings, unavailable = {}, {}
    for kind in [runtime] if runtime else ["litert", "tflm"]:
        try:
            loaded = _load(graph, kind, threads)
        except InputError as error:
            if runtime or kind == "litert":
                raise
            unavailable[kind] = str(error)
            continue
        values = np.random.default_rng(0).standard_normal(loaded.input.shape, np.float32)
        run = partial(loaded.invoke, quantise(values, loaded.input))
        timings[kind] = _timing(run, runs, warmup)
        timings[kind]["threads"] = threads if kind == "litert" else 1
    settings = metadata.features if metadata and metadata.features.source == "audio" else None
    return HostBenchmark(
        model=graph.name,
        target="host",
        warmup=warmup,
        runtimes=timings,
        unavailable=unavailable,
        features=_timing(_front_end(settings), runs, warmup) if settings else None,
    )


def benchmark_on_target(graph: Graph, target: str | None, **options: Any) -> Footprint:
    """Cycles, RAM and flash on an emulated core, whose output is checked against TFLite Micro."""
    from tinyasc.firmware.footprint import benchmark_target

    try:
        reference = _load(graph, "tflm").outputs
    except InputError:
        reference = None  # the emulated core is then checked against the portable C
    return benchmark_target(graph, target=target, reference=reference, **options)


def _load(graph: Graph, kind: str, threads: int = 1) -> Runtime:
    require_bounded(graph)
    return load_runtime(graph, kind, threads=threads, whole=True)


def _front_end(settings: FeatureSettings) -> Callable[[], object]:
    from tinyasc.audio.logmel import log_mel

    count = round(settings.window_seconds * settings.sample_rate)
    noise = np.random.default_rng(0).standard_normal(count, np.float32) / 10
    return partial(log_mel, noise, settings)


def _timing(call: Callable[[], object], runs: int | None, warmup: int) -> Timing:
    """Time `runs` calls, or two seconds of them, after `warmup` calls."""
    planned, times, spent = warmup + (runs or 1), [], 0.0
    for done in range(1, warmup + (runs or _DEFAULT_RUNS) + 1):
        before = perf_counter()
        call()
        spent += (seconds := perf_counter() - before)
        if spent > _DEFAULT_SECONDS and spent / done * planned > _MOST_SECONDS:
            raise InputError(
                f"{planned:,} calls would take over {_MOST_SECONDS // 60} minutes; "
                "lower --runs or --warmup"
            )
        if done > warmup:
            times.append(seconds * 1000)
            if runs is None and sum(times) > _DEFAULT_SECONDS * 1000:
                break
    p50, p90, p99 = np.percentile(times, (50, 90, 99)).tolist()
    mean = sum(times) / len(times)
    return Timing(
        runs=len(times), mean_ms=mean, min_ms=min(times), p50_ms=p50, p90_ms=p90, p99_ms=p99
    )
