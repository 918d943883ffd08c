"""Whether a model fits a board, in time, RAM and flash, at the hop that it will run at."""

import logging
import math

from tinyasc.errors import InputError
from tinyasc.firmware.boards import BOARDS
from tinyasc.results.firmware import Fit
from tinyasc.results.footprint import Footprint
from tinyasc.settings.overrides import Overrides
from tinyasc.tflite.graph import Graph
from tinyasc.tflite.metadata import find_metadata, with_metadata
from tinyasc.tflite.reader import parse_graph

LONGEST_HOP = 60  # seconds, all of which the front end is emulated for

logger = logging.getLogger(__name__)


def with_hop(graph: Graph, hop: float | None) -> Graph:
    """`graph` with windows `hop` seconds apart, in whole frames, if it has feature settings."""
    if hop is None:
        return graph
    if not 0 < hop <= LONGEST_HOP:
        raise InputError(f"--hop: expected seconds up to {LONGEST_HOP}, such as 0.5, got {hop:g}")
    if (metadata := find_metadata(graph)) is None:
        return graph
    changed = Overrides.parse({"hop": hop}).applied(metadata)
    if metadata.is_detector and changed.features != metadata.features:
        logger.warning(
            "warning: the thresholds were set at another hop; for the same rate of false alarms, "
            "run `tinyasc tune --hop --negatives` first"
        )
    return parse_graph(with_metadata(graph.content, changed), graph.name)


def board_fit(cost: Footprint, name: str, *, frame_seconds: float) -> Fit:
    """`cost` against the board `name`. Hops are multiples of `frame_seconds`."""
    board, clock = BOARDS[name], cost["clock_mhz"] * 1e6
    ram = cost.get("two_tasks_ram_bytes", cost["ram_bytes"])
    flash = cost.get("total_flash_bytes", cost["flash_bytes"])
    free_cycles = clock - (cost["front_end"]["cycles_per_second"] if cost["front_end"] else 0)
    streams = cost["streaming"] and cost["streaming"]["used"]  # then a run's cost follows the hop
    frames = None
    if free_cycles > 0 and not streams:
        frames = math.ceil(cost["cycles"] / free_cycles / frame_seconds)
    shares = {
        "time": cost["load"],
        "RAM": ram / board.ram_bytes,
        "flash": flash / board.flash_bytes,
    }
    return {
        "board": name,
        "title": board.title,
        "fits": max(shares.values()) <= 1,
        "lacks": [what for what, share in shares.items() if share > 1],
        "load": cost["load"],
        "hop_seconds": 1 / cost["runs_per_second"],
        "shortest_hop_seconds": frames and frames * frame_seconds,
        "ram_bytes": ram,
        "board_ram_bytes": board.ram_bytes,
        "flash_bytes": flash,
        "board_flash_bytes": board.flash_bytes,
    }
