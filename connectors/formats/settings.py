"""How a topic's records are written. Field docstrings become the configuration manual."""

import re
from datetime import timedelta
from functools import cache
from importlib.resources import files
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    model_validator,
)

from furnacewatch.connectors.durations import Duration
from furnacewatch.connectors.formats import limits
from furnacewatch.connectors.formats.patterns import compile_pattern, expand_range


@cache
def presets() -> dict[str, dict[str, Any]]:
    """The settings that each preset stands for."""
    return dict(yaml.safe_load((files(__package__) / "presets.yaml").read_text("utf-8")))


def _listed(value: object) -> object:
    return () if value is None else (value,) if isinstance(value, str) else value


def _check_path(path: str) -> str:
    if not path or path.count(".") >= limits.MAX_PATH_STEPS:
        raise ValueError(f"a path has 1 to {limits.MAX_PATH_STEPS} steps, with dots between")
    if path.startswith("$") and not re.fullmatch(r"\$(key|name|time|header\..+)", path):
        raise ValueError(f"{path!r} is none of $key, $name, $time and $header.NAME")
    return path


def _check_pattern(pattern: str) -> str:
    compile_pattern(pattern)
    return pattern


def _check_url(url: str) -> str:
    if not re.fullmatch(r"https?://[^@\s]+", url):
        raise ValueError(
            "it starts with http:// or https://; a login goes in `user` and `password`"
        )
    return url


Path = Annotated[str, AfterValidator(_check_path)]
Paths = Annotated[
    tuple[Path, ...], BeforeValidator(_listed, json_schema_input_type=str | list[str] | None)
]
Names = Annotated[
    tuple[str, ...], BeforeValidator(_listed, json_schema_input_type=str | list[str] | None)
]
Range = Annotated[
    tuple[str, ...], BeforeValidator(expand_range, json_schema_input_type=str | list[str | float])
]
Dialect = Literal["opcua", "opcda", "sparkplug", "ignition", "boolean"]


class _Block(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Grid(_Block):
    name: str
    """How a sensor is named, such as `R{level}_S{sector}`."""
    levels: Range
    """The levels from the bottom up: a list, or a range such as `01..10`."""
    sectors: Range
    """The sectors, evenly spaced from 0 degrees: a list, or a range such as `A..D`."""

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        count = len(self.levels) * len(self.sectors)
        if not 0 < count <= limits.MAX_GRID_CHANNELS:
            raise ValueError(f"a grid has 1 to {limits.MAX_GRID_CHANNELS} sensors, not {count}")
        if len(self.channels()) < count:
            raise ValueError(
                f"{self.name!r} gives sensors the same name: use {{level}}, {{sector}}"
            )
        return self

    def channels(self) -> dict[str, dict[str, float]]:
        """Each sensor's name, level and angle. Levels that are not numbers count from 1."""
        numeric = all(re.fullmatch(r"-?\d+(\.\d+)?", level) for level in self.levels)
        return {
            self.name.replace("{level}", level).replace("{sector}", sector): {
                "level": float(level if numeric else height),
                "angle": 360 * turn / len(self.sectors),
            }
            for height, level in enumerate(self.levels, start=1)
            for turn, sector in enumerate(self.sectors)
        }


class Registry(_Block):
    url: Annotated[str, AfterValidator(_check_url)]
    """The Schema Registry's address, without a password."""
    user: str | None = None
    """The name for basic authentication."""
    password: SecretStr | None = None
    """The password for basic authentication."""
    ca_file: str | None = None
    """A PEM file with the authority that signed the registry's certificate."""


class Format(_Block):
    """The default is one JSON object per record, with a field per channel."""

    preset: str | None = None
    """A known shape, such as `telegraf`, whose settings the others here override."""
    encoding: Literal["json", "connect", "avro", "influx", "sparkplug"] = "json"
    """How the bytes of a record are read."""
    each: Path | None = None
    """The path to the rows or readings in a record. By default the record itself."""
    tag: Paths = ()
    """The path to a reading's tag. With it, readings are assembled into frames."""
    value: Paths = ("value",)
    """The path to a reading's value."""
    time: Paths = ()
    """The path to the time, where the monitor's `time` finds none."""
    sent: Paths = ()
    """The path to the time of sending. An unchanged value with an old stamp counts from then."""
    siblings: bool = True
    """Whether an entry that `*` took may find its time or quality in the entries beside it."""
    quality: Paths = ()
    """The path to the quality code. A reading without one is good."""
    dialect: Dialect | None = None
    """What the quality codes mean."""
    doubtful: Paths = ()
    """The path to a flag that makes a reading uncertain."""
    state: Paths = ()
    """The path to a field, or `path=value`, that marks a value as a state and no measurement."""
    uncertain: Literal["missing", "use"] = "missing"
    """What becomes of a reading of uncertain quality."""
    heartbeat: Paths = ()
    """The path to a field, or `path=value`, that makes a record without readings no reject."""
    pattern: Annotated[str, AfterValidator(_check_pattern)] | None = None
    """Splits a tag, as in `{asset}.*.{channel}`. By default the whole tag is the channel."""
    grid: Grid | None = None
    """Adds a channel, with its level and angle, for each sensor of a regular wall."""
    every: Duration = Field(timedelta(minutes=1), ge=timedelta(milliseconds=1), le=timedelta(31))
    """The length of a frame."""
    hold: Duration = timedelta(minutes=15)
    """How long a tag keeps its last value when nothing new comes."""
    polled: bool = False
    """Whether a tag that has come at a steady interval is missing once it skips a turn."""
    lateness: Duration = timedelta(seconds=30)
    """How long a frame waits for readings that come out of order."""
    silence: Duration | None = None
    """A silence that closes the last frame. By default it closes once its time has run out."""
    registry: Annotated[
        Registry | None,
        BeforeValidator(
            lambda given: {"url": given} if isinstance(given, str) else given,
            json_schema_input_type=str | Registry | None,
        ),
    ] = None
    """The Schema Registry for Avro: its URL, or a block with credentials."""
    schemas: Names = ()
    """Avro schema files. One named like `42.avsc` also stands for that registry id."""
    mqtt_topic: Paths = ("$key",)
    """Where the bridge puts a Sparkplug message's MQTT topic: `$key` or `$header.NAME`."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        if isinstance(given, str):
            given = {"preset": given}
        if not isinstance(given, dict | Format):
            raise ValueError("it is the name of a preset, or a block of settings")
        if isinstance(given, Format) or given.get("preset") is None:
            return given
        name = str(given["preset"])
        if name not in presets():
            raise ValueError(f"{name!r} is not a preset: choose from {', '.join(presets())}")
        return {**presets()[name], **given}

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> Any:
        """Let editors accept a bare preset name too."""
        described = handler(schema)
        block = handler.resolve_ref_schema(described)
        if block.get("type") == "object":
            block["type"] = ["object", "string"]
            block["pattern"] = f"^({'|'.join(presets())})$"
        return described

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.quality and not self.dialect:
            raise ValueError(
                "`quality` needs a `dialect`, since 0 is good in some and bad in others"
            )
        if self.pattern and not self.tag:
            raise ValueError("`pattern` splits tags, so it needs `tag` or a preset of single tags")
        if self.encoding == "sparkplug" and not self.tag:
            raise ValueError("Sparkplug carries single tags: write `preset: sparkplug`")
        if self.encoding == "avro" and not (self.registry or self.schemas):
            raise ValueError("Avro needs a `registry` or `schemas`")
        if max(self.hold, self.lateness) > self.every * limits.MAX_HELD_FRAMES:
            raise ValueError(
                f"`hold` and `lateness` are at most {limits.MAX_HELD_FRAMES} times `every`"
            )
        return self

    @property
    def assembles(self) -> bool:
        """Whether records hold single tags, from which frames are built."""
        return bool(self.tag)

    def channels(self) -> dict[str, dict[str, float]]:
        """The channels that `grid` stands for, as under a monitor's `channels`."""
        return self.grid.channels() if self.grid else {}
