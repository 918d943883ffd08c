"""A whole C library: the network, and the front end where the file has feature settings."""

from dataclasses import dataclass

from tinyasc.compiler.frontend.sources import front_end_header, front_end_sources
from tinyasc.compiler.network import Network, compile_network
from tinyasc.compiler.target import find_target
from tinyasc.errors import InputError
from tinyasc.settings.metadata import Metadata
from tinyasc.settings.microphone import Microphone
from tinyasc.settings.targets import DEFAULT_TARGET
from tinyasc.tflite.graph import Graph
from tinyasc.tflite.metadata import find_metadata
from tinyasc.tflite.streaming import windows_of
from tinyasc.tflite.variables import require_stateless


@dataclass(frozen=True)
class Library:
    """`front_end` maps file names to text. It has only labels for a model trained on arrays, and
    nothing for a file without metadata."""

    graph: Graph
    metadata: Metadata | None
    network: Network
    front_end: dict[str, str]
    mic: Microphone

    @property
    def name(self) -> str:
        return self.network.name

    @property
    def files(self) -> dict[str, str]:
        return {**self.network.files, **self.front_end}

    @property
    def audio(self) -> Metadata | None:
        """The metadata, if the library takes audio."""
        metadata = self.metadata
        return metadata if metadata and metadata.features.source == "audio" else None


def compile_library(
    graph: Graph,
    *,
    name: str = "net",
    target: str = DEFAULT_TARGET,
    optimize: str = "speed",
    mic: Microphone | None = None,
    streamed: bool = True,
) -> Library:
    """If `streamed`, the network computes only what is new in each window, where that pays."""
    metadata = find_metadata(graph)
    if metadata:
        require_stateless(graph)
    mic, arithmetic = mic or Microphone(), find_target(target).front_end
    if mic != Microphone() and not (metadata and metadata.features.source == "audio"):
        raise InputError(f"--mic: {graph.name} has no front end to take a microphone's words")
    extra = (
        front_end_header(metadata, name=name, arithmetic=arithmetic, mic=mic) if metadata else ""
    )
    windows = windows_of(metadata) if streamed else None
    network = compile_network(
        graph, name=name, target=target, optimize=optimize, header_extra=extra, windows=windows
    )
    if metadata is None:
        return Library(graph, None, network, {}, mic)
    edge = network.input
    sources = front_end_sources(
        metadata,
        name=name,
        scale=edge.scale,
        zero_point=edge.zero_point,
        logits_scale=network.logits.scale,
        arithmetic=arithmetic,
        mic=mic,
    )
    return Library(graph, metadata, network, sources, mic)
