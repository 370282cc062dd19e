"""The config file: its top-level settings, and errors that name the place."""

import os
import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import yaml
from pydantic import (
    BeforeValidator,
    Field,
    SecretStr,
    SerializeAsAny,
    StringConstraints,
    ValidationError,
    model_validator,
)

from furnacewatch.connectors.durations import Duration
from furnacewatch.connectors.errors import InputError
from furnacewatch.daemon.config.http import Http
from furnacewatch.daemon.config.kinds import KINDS, part
from furnacewatch.daemon.config.notify import Receivers
from furnacewatch.daemon.config.section import Section
from furnacewatch.daemon.config.settings import MonitorSettings

MAX_CONFIG_BYTES = 2_000_000
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_WORDS = re.compile(
    r"derived|rules|modes|advice|channels?|categories|levels|sectors|was|asset|monitor|user|password"
    r"|[\w.]+\.(password|secret|username|id)"
)
_OWN_PLACE = ("derived.", "rules.", "modes.", "channels.")  # causes that go on naming the place
_TEXT = "tag:yaml.org,2002:str"
AnySection = TypeVar("AnySection", bound=Section)


def _of_its_kind(settings: object) -> object:
    if not isinstance(settings, dict):
        return settings
    kind = settings.get("kind")
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}")
    return part(kind, "settings").Settings.model_validate(settings)


def _property_text(value: object) -> object:
    return str(value).lower() if isinstance(value, bool | int | float) else value


AnyMonitor = Annotated[SerializeAsAny[MonitorSettings], BeforeValidator(_of_its_kind)]
MonitorName = Annotated[str, StringConstraints(pattern=r"^[\w.-]{1,64}$")]


class Retention(Section):
    readings: Duration = timedelta(days=90)
    """How long each channel's readings are kept at one minute, with what was expected."""
    history: Duration = timedelta(days=400)
    """How long ten-minute means, quality measures and labels are kept."""
    incidents: Duration = timedelta(days=1825)
    """How long resolved items and events are kept. Other items and the audit trail stay."""
    versions: int = Field(50, ge=2)
    """Models per asset that can be rolled back to. Older versions keep their reason and figures."""
    rejects: int = Field(100, ge=1)
    """Samples of rejected records, per monitor and reason."""


class Config(Section):
    kafka: dict[str, Annotated[SecretStr, BeforeValidator(_property_text)]] = Field({})
    """librdkafka properties, such as `bootstrap.servers`, `group.id` and the SASL and TLS ones."""
    store: SecretStr = SecretStr("sqlite:///furnacewatch.db")
    """`sqlite:///PATH`, or `postgresql://USER:PASSWORD@HOST/DATABASE`."""
    http: Http = Http()
    """Where the console, the API and the metrics listen."""
    notify: Receivers = Field([])
    """Who is told of items, by mail, chat, SMS or webhook."""
    scale_out: bool = False
    """Share the work among several daemons, through PostgreSQL and a Kafka consumer group."""
    commit_interval: Duration = Field(timedelta(seconds=1), gt=timedelta())
    """How often incidents, events and history are stored."""
    snapshot_interval: Duration = Field(timedelta(seconds=45), gt=timedelta())
    """How often the models are stored. A restart reads Kafka again from the last snapshot."""
    stall_timeout: Duration = Field(timedelta(minutes=2), gt=timedelta())
    """`/healthz` fails when the daemon has hung for this long."""
    exported_sensors: int = Field(2500, ge=0, le=100_000)
    """The most sensors of which `/metrics` gives the reading and the deviation: two series each."""
    feeds: dict[str, list[str]] = Field({})
    """The casters that each furnace feeds, such as `{BF1: [CC1, CC2]}`. They share its timeline."""
    retention: Retention = Retention()
    """What the store keeps."""
    monitors: dict[MonitorName, AnyMonitor] = Field(min_length=1)
    """The jobs to run, by name."""

    def kafka_properties(self) -> dict[str, str]:
        return {name: value.get_secret_value() for name, value in self.kafka.items()}

    def require_streams(self) -> None:
        """Check what `run` needs beyond what `replay` does."""
        if "bootstrap.servers" not in self.kafka:
            raise InputError("kafka: bootstrap.servers is required")
        for name, monitor in self.monitors.items():
            for setting in ("topic", "channels"):
                if not getattr(monitor, setting):
                    raise InputError(f"monitors.{name}.{setting}: required")
            if monitor.labels and not monitor.labels.topic:
                raise InputError(f"monitors.{name}.labels.topic: required")
            if monitor.labels and monitor.labels.format.assembles:
                raise InputError(f"monitors.{name}.labels.format: a label is one record, not tags")

    def inputs(self) -> set[str]:
        monitors = self.monitors.values()
        return {
            name for it in monitors for name in (it.topic, it.labels and it.labels.topic) if name
        }

    def outputs(self) -> set[str]:
        return self.record_outputs() | set(self.incident_topics().values())

    def record_outputs(self) -> set[str]:
        """The topics of verdicts and dead letters."""
        monitors = self.monitors.values()
        return {topic for it in monitors for topic in (it.output, it.dead_letter) if topic}

    def incident_topics(self) -> dict[str, str]:
        """By monitor."""
        return {
            name: it.incidents.topic for name, it in self.monitors.items() if it.incidents.topic
        }

    def stale_after(self, monitor: str) -> timedelta:
        return self.http.stale_after.get(monitor, self.monitors[monitor].stale_after)

    @model_validator(mode="after")
    def _receivers_name_monitors(self) -> Self:
        if unknown := {name for it in self.notify for name in it.monitor} - self.monitors.keys():
            raise ValueError(f"notify: there is no monitor {min(unknown)}")
        return self

    @model_validator(mode="after")
    def _outputs_are_not_inputs(self) -> Self:
        if both := self.inputs() & self.outputs():
            raise ValueError(f"a monitor would write to {min(both)}, which is an input")
        return self


class _OneMonitor(Section):
    settings: AnyMonitor


class Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
            seen.add(str(key.value))
            if _WORDS.fullmatch(str(key.value)):
                _keep_as_written(value)
        return super().construct_mapping(node, deep)


def _keep_as_written(node: yaml.Node) -> None:
    """A word, a list of words, or a map's keys. YAML would read NO as false and 0101 as 65."""
    words = [node] if isinstance(node, yaml.ScalarNode) else node.value
    for word in (it[0] if isinstance(it, tuple) else it for it in words):
        if word.tag.endswith((":bool", ":int", ":float")):
            word.tag = _TEXT


def expand_variables(written: str) -> str:
    """Only `${NAME}` names a variable. A bare `$` may be part of a password."""
    try:
        return _VARIABLE.sub(lambda match: os.environ[match[1]], written)
    except KeyError as error:
        raise InputError(f"the environment variable {error.args[0]} is not set") from None


def _construct_text(loader: yaml.SafeLoader, node: yaml.ScalarNode) -> str:
    try:
        return expand_variables(loader.construct_scalar(node))
    except InputError as error:
        raise yaml.MarkedYAMLError(None, None, str(error), node.start_mark) from None


Loader.add_constructor(_TEXT, _construct_text)
Loader.add_constructor("tag:yaml.org,2002:timestamp", _construct_text)  # no setting is a date


def load_config(path: Path) -> Config:
    """Read a config file. `${NAME}` in any text is taken from the environment."""
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise InputError(f"{path}: larger than {MAX_CONFIG_BYTES:,} bytes")
        document = yaml.load(path.read_bytes(), Loader)
    except FileNotFoundError:
        advice = "name a config with --config, or write one with `furnacewatch init`"
        raise InputError(f"{path}: no such file: {advice}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        # PyYAML quotes what it could not read, which may be a password.
        problem = re.sub(
            r"(alias|tag|handle) '.*", r"\1: put the value in quotes", str(error.problem)
        )
        raise InputError(f"{path}{line}: {problem}") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: not UTF-8 text") from None
    except ValueError:
        raise InputError(f"{path}: a value is not of the type that its tag names") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply") from None
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected settings such as kafka: and monitors:")
    return validate(Config, document, prefix=f"{path}: ")


def monitor_settings(settings: dict[str, Any]) -> MonitorSettings:
    """One monitor's settings, of the class that its `kind` names."""
    return validate(_OneMonitor, {"settings": settings}, skip=1).settings


def validate(
    section: type[AnySection], document: dict[str, Any], prefix: str = "", skip: int = 0
) -> AnySection:
    try:
        return section.model_validate(document)
    except ValidationError as error:
        problems = error.errors(include_input=False)
        # A misspelt name also shows as a missing one, and the misspelling says more.
        first = min(problems, key=lambda problem: problem["type"] != "extra_forbidden")
        cause = {"extra_forbidden": "unknown setting", "missing": "required"}.get(
            first["type"], first["msg"].removeprefix("Value error, ")
        )
        place = ".".join(str(step) for step in first["loc"][skip:])
        if place and cause.startswith(_OWN_PLACE):
            raise InputError(f"{prefix}{place}.{cause}") from None
        raise InputError(f"{prefix}{place}: {cause}" if place else prefix + cause) from None
