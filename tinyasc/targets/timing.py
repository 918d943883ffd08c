"""Cycles of Thumb code, by the instruction tables of the Cortex-M4 Technical Reference Manual.

Memory has no wait states, a division takes its average time, and a conditional instruction costs
the same whether or not it is skipped.
"""

import re
from functools import cache

import capstone

TAKEN_BRANCH = 2  # the manual's pipeline refill P, from 1 to 3

_CONSTANT_TIMES = (
    (re.compile(r"vdiv|vsqrt"), 14),
    (re.compile(r"[su]div"), 7),
    (re.compile(r"ldrd|strd|vn?ml[as]|vfn?m[as]|v(ldr|str)\S* d\d"), 3),
    (re.compile(r"tb[bh]|vmov\S* \w+, \w+, "), 2),
)
_REGISTER_LIST = re.compile(r"v?(?:ldm|stm|push|pop).*\{(.*)\}")
_SINGLE_TRANSFER = re.compile(r"v?(ldr|str)\S* (\w+), .*?\[(\w+)(?:, (\w+))?")


def straight_cycles(code: bytes) -> tuple[int, int]:
    """(cycles, instructions) of running through `code` without taking a branch."""
    decoder = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)
    cycles = count = decoded = 0
    arriving = None
    for _, size, mnemonic, operands in decoder.disasm_lite(code, 0):
        cost, arriving = _instruction_cycles(f"{mnemonic} {operands}", arriving)
        cycles, count, decoded = cycles + cost, count + 1, decoded + size
    if decoded != len(code):
        raise ValueError(f"not a Cortex-M4 instruction: {code[decoded : decoded + 4].hex()}")
    return cycles, count


@cache
def _instruction_cycles(text: str, arriving: str | None) -> tuple[int, str | None]:
    """Cycles, and the register being loaded. `arriving` is that of the instruction before."""
    for pattern, cycles in _CONSTANT_TIMES:
        if pattern.match(text):
            return cycles, (text.split()[1].rstrip(",") if text.startswith("vldr") else None)
    if listed := _REGISTER_LIST.match(text):
        registers = listed[1].split(", ")
        return 1 + len(registers) * (2 if registers[0].startswith("d") else 1), None
    if transfer := _SINGLE_TRANSFER.match(text):
        kind, register, base, index = transfer.groups()
        if kind == "str":
            return (2 if index and not arriving else 1), None
        # A load overlaps the one before it, unless it needs that one's result as its address.
        overlaps = arriving is not None and arriving not in (base, index)
        return (1 if overlaps else 2), register
    return 1, None
