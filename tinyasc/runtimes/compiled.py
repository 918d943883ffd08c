"""The generated C as a runtime: to the bit what a device computes."""

from tinyasc.graph.ir import Graph
from tinyasc.runtimes.interpreters import Invoke
from tinyasc.targets.host import HostNetwork


def open_compiled(graph: Graph) -> Invoke:
    """A function with its own arena. The build is cached, and needs no compiler but pip's."""
    return HostNetwork(graph).output
