"""The config file: its top-level settings, and errors that name the place."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    BeforeValidator,
    ByteSize,
    Field,
    SecretStr,
    SerializeAsAny,
    StringConstraints,
    ValidationError,
    model_validator,
)

from furnacewatch.connectors.durations import Duration
from furnacewatch.connectors.errors import InputError
from furnacewatch.daemon.config.documents import (
    ExpandingLoader,
    Loader,
    expand_variables,
    read_document,
)
from furnacewatch.daemon.config.http import Http
from furnacewatch.daemon.config.kinds import KINDS, part
from furnacewatch.daemon.config.notify import Receivers
from furnacewatch.daemon.config.section import Section
from furnacewatch.daemon.config.settings import MonitorSettings

_OWN_PLACE = ("derived.", "rules.", "modes.", "channels.")  # causes that go on naming the place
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
    unsent: ByteSize | None = None
    """The most to keep of the output that Kafka has refused, such as `2GB`. Unset: all of it."""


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
    def _named_monitors_exist(self) -> Self:
        notified = {name for it in self.notify for name in it.monitor}
        for place, names in (("notify", notified), ("http.stale_after", self.http.stale_after)):
            if unknown := set(names) - self.monitors.keys():
                raise ValueError(f"{place}: there is no monitor {min(unknown)}")
        return self

    @model_validator(mode="after")
    def _outputs_are_not_inputs(self) -> Self:
        if both := self.inputs() & self.outputs():
            raise ValueError(f"a monitor would write to {min(both)}, which is an input")
        return self


class _OneMonitor(Section):
    settings: AnyMonitor


def load_config(path: Path) -> Config:
    """Read a config file. `${NAME}` in any text is taken from the environment."""
    return validate(Config, read_document(path, ExpandingLoader), prefix=f"{path}: ")


def console_url(path: Path) -> str:
    """Where a config's daemon listens. The rest may be faulty, or need secrets that are not set."""
    given = read_document(path, Loader).get("http")
    given = given if isinstance(given, dict) else {}
    address = {it: expand_variables(str(given[it])) for it in ("host", "port") if it in given}
    http = validate(Http, address | {"tls": given.get("tls")}, prefix=f"{path}: http.")
    return http.url(http.port)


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
