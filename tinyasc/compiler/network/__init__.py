"""Compile an int8 graph to C that gives TFLite Micro's results to the bit.

lowering/ turns operators into layers, passes.py simplifies them, dsp/ gives convolutions their
assembly, schedule.py and arena.py order the rows and place them, and writing.py fills templates/.
"""

from tinyasc.compiler.network.compiling import GOALS, TARGETS, compile_network
from tinyasc.compiler.network.records import Edge, Layer, Network

__all__ = ["GOALS", "TARGETS", "Edge", "Layer", "Network", "compile_network"]
