"""What Sparkplug's birth messages have declared: each device's aliases and datatypes."""

from dataclasses import dataclass, field

from furnacewatch.connectors.formats.base import BadRecordError
from furnacewatch.connectors.formats.encodings.sparkplug import Metrics, Topic
from furnacewatch.connectors.formats.limits import MAX_ALIASES, MAX_NAME_LENGTH


@dataclass(slots=True)
class Birth:
    stamp: int
    session: float | None = None  # the node's bdSeq, which its death repeats
    names: dict[int, bytes] = field(default_factory=dict)  # by alias
    datatypes: dict[bytes, int] = field(default_factory=dict)

    @classmethod
    def of(cls, stamp: int, metrics: Metrics) -> "Birth":
        declared = zip(metrics["name"], metrics["datatype"], strict=True)
        datatypes = {name: kind for name, kind in declared if 0 < len(name) <= MAX_NAME_LENGTH}
        names = {alias: name for alias, name in metrics.by_alias().items() if name in datatypes}
        return cls(stamp, _session(metrics), names, datatypes)

    def names_of(self, metrics: Metrics) -> list[bytes | None]:
        """None for an alias that this birth did not declare."""
        aliased = map(self.names.get, metrics["alias"])
        if "name" not in metrics:
            return list(aliased)
        return [own or name for own, name in zip(metrics["name"], aliased, strict=True)]


class Births:
    def __init__(self, nodes: dict[str, dict[str, Birth]]) -> None:
        self.nodes = nodes  # by node, then by device
        self._declared = sum(map(_size, nodes.values()))

    def before(self, topic: Topic, stamp: int) -> Birth:
        """The device's birth, or a blank one. A later birth has other aliases than this data."""
        birth = self.nodes.get(_node(topic), {}).get(topic.device)
        return birth if birth and birth.stamp <= stamp else Birth(0)

    def add(self, topic: Topic, stamp: int, metrics: Metrics) -> None:
        """A birth replaces the device's aliases. A node's also ends its devices' older ones."""
        birth, before = Birth.of(stamp, metrics), self.nodes.pop(_node(topic), {})
        node = {
            device: known
            for device, known in before.items()
            if known.stamp >= stamp or topic.device not in ("", device)
        }
        others = self._declared - _size(before)
        fits = others + _size(node | {topic.device: birth}) <= MAX_ALIASES
        if fits and node.get(topic.device, birth).stamp <= stamp:
            node[topic.device] = birth
        self._declared = others + _size(node)
        if node:
            self.nodes[_node(topic)] = node
        if not fits:
            raise BadRecordError("oversized", f"births declare over {MAX_ALIASES} metrics")

    def ended_by(self, death: Topic, metrics: Metrics) -> list[tuple[str, bytes]]:
        """The source and name of each metric that the device or node had declared."""
        node = self.nodes.get(_node(death), {})
        sessions = {_session(metrics), node[""].session if "" in node else None} - {None}
        if death.kind == "NDEATH" and len(sessions) > 1:  # the death of an earlier connection
            return []
        return [
            (death._replace(device=device).source, name)
            for device, birth in node.items()
            if death.device in ("", device)
            for name in birth.datatypes
        ]


def _node(topic: Topic) -> str:
    return f"{topic.group}/{topic.node}"


def _session(metrics: Metrics) -> float | None:
    if b"bdSeq" not in (names := metrics["name"]):
        return None
    place = names.index(b"bdSeq")
    return float(metrics["long_value"][place] or metrics["int_value"][place])


def _size(node: dict[str, Birth]) -> int:
    return sum(1 + max(len(birth.names), len(birth.datatypes)) for birth in node.values())
