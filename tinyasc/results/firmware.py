"""What `compile` returns, and `benchmark` for an NPU."""

from typing import TypedDict

from tinyasc.results.streaming import StreamingReport
from tinyasc.results.tune import EventRule


class Fit(TypedDict):
    """A library, run as two tasks, against a board. The SDK and the application are not counted."""

    board: str
    title: str
    fits: bool
    lacks: list[str]  # of "time", "RAM" and "flash"
    load: float
    hop_seconds: float
    shortest_hop_seconds: float | None  # None if no hop would do, or if the network streams
    ram_bytes: int
    board_ram_bytes: int
    flash_bytes: int
    board_flash_bytes: int


class NpuCost(TypedDict):
    """Vela's estimate for one run on Arm's reference `system`. It leaves out `cpu_operators`."""

    npu: str
    system: str
    clock_mhz: float
    cycles: int
    milliseconds: float
    ram_bytes: int
    flash_bytes: int
    cpu_operators: list[str]  # those that the NPU cannot run


class CompileResult(TypedDict):
    """The options that were used, what was written, and the library's sizes."""

    model: str
    out: str
    name: str
    target: str
    optimize: str
    package: str | None
    files: list[str]  # relative to `out`
    input_size: int  # int8 elements
    output_size: int
    arena_bytes: int
    state_bytes: int  # of a model with state, which has `name`_step in place of `name`_invoke
    streaming: StreamingReport | None
    events: EventRule | None
    chip_arena_bytes: dict[str, int]  # with `package="tflm"`, for the chips that need more
    labels: list[str] | None  # None for a file without metadata
    sample_rate: int | None  # Hz; None for a library without a front end
    mic: dict[str, int | float | str | bool | None] | None  # the fields of `--mic`
    fit: Fit | None  # with a `board`, unless TFLite Micro is to run the network
    npu: NpuCost | None
