"""The settings that every monitor kind has. Field docstrings become the configuration manual."""

from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    model_validator,
)

from furnacewatch.connectors.batch import Layout
from furnacewatch.connectors.durations import Duration
from furnacewatch.connectors.formats.settings import Format
from furnacewatch.daemon.config import knowledge
from furnacewatch.daemon.config.hearth import Hearth, OutlookSettings
from furnacewatch.daemon.config.limits import Limited
from furnacewatch.daemon.config.section import Section

if TYPE_CHECKING:
    from furnacewatch.daemon.config.formulas import Program

MAX_CHANNELS = 2000


def _check_timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone such as Europe/Berlin") from None
    return name


def _list_to_map(channels: object) -> object:
    if isinstance(channels, list):
        return {str(name): {} for name in channels}
    if isinstance(channels, dict):
        return {str(name): details or {} for name, details in channels.items()}
    return channels


class Channel(Limited):
    level: float | None = None
    """Stave row or height, rising up the furnace."""
    angle: float | None = None
    """Degrees around the furnace."""
    tolerance: float | None = Field(None, gt=0)
    """A smaller deviation opens no learned incident: with 5, a stave expected at 60 may read 65."""
    priority: Literal["low", "normal", "high"] = "normal"
    """`low` or `high` lowers or raises the severity of the channel's learned incidents."""
    role: Literal["watched", "context"] = "watched"
    """A `context` channel helps to explain the others, and opens no learned incident."""
    valid: tuple[float, float] | None = None
    """What the sensor can measure, such as `[0, 500]`. A reading outside it is a sensor fault."""
    was: str | None = None
    """The channel's earlier name, so that a rename keeps what was learned."""


class Labels(Section):
    topic: str | None = None
    """The topic of late results: assays, defect labels or KPIs."""
    target: str | list[str]
    """The field that holds the result, or a list of KPI fields."""
    time: str | None = None
    """The field that holds the sample time. By default the monitor's `time`."""
    asset: str | None = None
    """The field that names the asset. By default the monitor's `asset`."""
    id: str | None = None
    """The field that names the slab or coil. By default the monitor's `id`."""
    format: Format = Format()
    """How the topic's records are written."""

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.target,) if isinstance(self.target, str) else tuple(self.target)


class Running(Section):
    channel: str
    """The channel that tells whether the asset is running, such as the blast flow."""
    above: float
    """The asset runs while that channel is above this value."""


class Drift(Section):
    window: int = Field(500, ge=10)
    """Rows between checks of the model's quality. Unset, a `profile` also waits 8 hours."""
    patience: int = Field(3, ge=1)
    """Windows in a row that must be worse before a retrain starts."""
    handover: int = Field(100, ge=1)
    """Rows between the start of a retrain and the challenger's takeover."""
    cooldown: int = Field(1, ge=0)
    """Windows after a retrain in which no other starts."""


class Incidents(Section):
    debounce: int = Field(2, ge=1)
    """Outliers in a row that open an incident."""
    deadband: float = Field(0.2, ge=0, lt=1)
    """How far below 1 the score of a calm row is. With 0.2, a row is calm below 0.8."""
    clear: int = Field(10, ge=1)
    """Calm rows that end an incident. Where rows come faster than one a minute, calm minutes."""
    topic: str | None = None
    """A topic that gets each change of an item, operators' actions included, keyed by its id."""


class MonitorSettings(Section):
    # What a kind tells the commands that read files and draft configs.
    has_pieces: ClassVar[bool] = False  # each row is a slab or a coil, and not a moment
    goes_off_blast: ClassVar[bool] = False  # so its config should have a `running` test
    has_wall: ClassVar[bool] = False  # its channels may have a level and an angle
    always_writes: ClassVar[dict[str, list[str]]] = {}  # the columns of series, even when empty
    # What a kind tells the console of itself.
    stale_after: ClassVar[timedelta] = timedelta(minutes=30)  # unless `http` says otherwise
    draws_latest: ClassVar[bool] = False  # whether its `figures` module has `latest`
    lends: ClassVar[tuple[str, ...]] = ()  # series that other monitors of the asset may draw
    borrows: ClassVar[tuple[str, ...]] = ()
    # What it tells the alarms.
    piece: ClassVar[str] = "Record"  # what `id` names
    zero_is_fault: ClassVar[bool] = False  # its sources send 0 for a missing reading
    outcomes: ClassVar[dict[str, dict[str, str]]] = {}  # what each does, by its own kinds of item
    outcome_names: ClassVar[dict[str, dict[str, str]]] = {}  # and what its button is called
    typed_by_hand: ClassVar[bool] = False  # people enter some of its readings

    kind: str
    """`profile`, `silicon`, `caster`, `strip` or `fleet`."""
    topic: str | None = None
    """The topic to read."""
    format: Format = Format()
    """How the topic's records are written."""
    output: str | None = None
    """A topic that gets one JSON verdict per record."""
    dead_letter: str | None = None
    """A topic that gets each rejected record, with the reason in its headers."""
    time: str | None = None
    """The field that holds the time. Without it, the Kafka timestamp is used."""
    time_format: str | None = None
    """A strftime pattern such as `%d-%m-%y %H:%M`, or an epoch unit: `s`, `ms`, `us`, `ns`."""
    timezone: Annotated[str, AfterValidator(_check_timezone)] = "UTC"
    """The zone of times that name none."""
    asset: str | None = None
    """The field that names the asset. Without it there is one asset, `default`."""
    id: str | None = None
    """The field that names the slab or coil."""
    channels: Annotated[
        dict[str, Channel],
        BeforeValidator(_list_to_map, json_schema_input_type=list[str] | dict[str, Channel | None]),
    ] = Field({}, max_length=MAX_CHANNELS)
    """The numeric fields to watch: a list, or a map that adds position and limits."""
    derived: dict[knowledge.Name, knowledge.Derived] = Field({}, max_length=knowledge.MAX_DERIVED)
    """Channels that are computed from others. See [rules](rules.md)."""
    rules: dict[knowledge.Name, knowledge.Rule] = Field({}, max_length=knowledge.MAX_RULES)
    """Conditions that open an incident, whatever the model says."""
    modes: dict[knowledge.Name, knowledge.Mode] = Field({}, max_length=knowledge.MAX_MODES)
    """Named ways of running, such as reduced wind. Outside them the mode is `normal`."""
    categories: list[str] = Field([])
    """The text fields to learn from."""
    labels: Labels | None = None
    """Where late results come from."""
    label_delay: Duration = timedelta()
    """How long a result takes to be known. With `40m`, a sample of 08:00 is used from 08:40."""
    running: Running | None = None
    """The on-blast test. Off blast nothing is learned, but limits and rules still hold."""
    warmup: int = Field(1000, ge=2)
    """Usable rows before the first model. Unset, a `profile` waits for 16 to 46 hours of them."""
    sensitivity: float = Field(1.0, ge=0.1, le=10)
    """More finds smaller faults, and queues more: 1.25 narrows the learned limits by a fifth."""
    lasting: Duration = Field(timedelta(days=1), gt=timedelta())
    """A small change becomes normal after so long. On a stave, a score of 3 takes 9 times that."""
    hold: Duration = Field(timedelta(days=14), gt=timedelta())
    """Any change becomes normal after so long. A sensor marked as faulty is then used again."""
    settle: Duration = timedelta()
    """For at most so long after a stop, channels that are returning to normal open no item."""
    silence: Duration = Field(timedelta(minutes=30), gt=timedelta())
    """An asset that sends nothing for so long gets an item. A slow one is given ten usual gaps."""
    learn: bool = True
    """`false` freezes the model after the warm-up."""
    seed: int = Field(0, ge=0, lt=2**31)
    """The seed of every fit's random choices."""
    fit_timeout: Duration = timedelta(minutes=10)
    """A fit that runs longer is killed, and the serving model stays."""
    drift: Drift = Drift()
    """When to retrain."""
    incidents: Incidents = Incidents()
    """How outliers become incidents."""
    outlook: OutlookSettings = OutlookSettings()
    """When to warn of a limit that lies ahead."""
    hearth: Hearth | None = None
    """Pairs of thermocouples that give the remaining lining. See [the hearth](hearth.md)."""

    @model_validator(mode="before")
    @classmethod
    def _add_grid(cls, given: Any) -> Any:
        """A channel that is also listed keeps its place in the grid, and adds its own settings."""
        wire = given.get("format") if isinstance(given, dict) else None
        if not isinstance(wire, dict) or not wire.get("grid"):
            return given
        try:
            grid = Format.model_validate(wire).channels()
            listed: Any = _list_to_map(given.get("channels") or {})
            merged = {name: grid.get(name, {}) | details for name, details in listed.items()}
        except (ValueError, TypeError, AttributeError):
            return given  # the field's own validation names the place
        return given | {"channels": grid | merged}

    @model_validator(mode="before")
    @classmethod
    def _add_derived(cls, given: Any) -> Any:
        """A derived channel that is also listed brings its unit and limits along."""
        if not isinstance(given, dict) or not given.get("derived"):
            return given
        try:
            listed: Any = _list_to_map(given.get("channels") or {})
            for name in listed.keys() & given["derived"].keys():
                own = knowledge.Derived.model_validate(given["derived"][name])
                listed[name] = listed[name] | own.model_dump(
                    exclude_unset=True, exclude={"formula"}
                )
        except (ValueError, TypeError, AttributeError):
            return given  # the field's own validation names the place
        return given | {"channels": listed}

    @model_validator(mode="after")
    def _formulas_and_modes_are_sound(self) -> Self:
        if knowledge.NORMAL in self.modes:
            raise ValueError(f"modes.{knowledge.NORMAL}: that is the mode when no other holds")
        if taken := self.derived.keys() & {"time", "asset"}:
            raise ValueError(f"derived.{min(taken)}: tables use that name, so choose another")
        for block in ("derived", "rules", "channels"):
            for name, it in getattr(self, block).items():
                if unknown := set(it.modes) - {knowledge.NORMAL, *self.modes}:
                    raise ValueError(f"{block}.{name}.modes: there is no mode {min(unknown)!r}")
        if self.channels and self.has_knowledge:  # without channels, a file will give them
            self.program()
        return self

    @model_validator(mode="after")
    def _fields_have_one_role(self) -> Self:
        for name in (self.time, self.asset, self.id, *self.categories):
            if name in self.channels or name in self.derived:
                raise ValueError(
                    f"{name!r} is a channel, and also the time, asset, id or a category"
                )
        if self.hearth and self.channels:  # without channels, a file will give them
            self.hearth.require(self.channels)
        return self

    def text_fields(self) -> tuple[str, ...]:
        """The columns of `Rows.texts`: the categories, then the id. A kind may add more."""
        return tuple(dict.fromkeys([*self.categories, *([self.id] if self.id else [])]))

    @property
    def has_knowledge(self) -> bool:
        return bool(self.derived or self.rules or self.modes)

    def sensors(self) -> tuple[str, ...]:
        """The watched channels, and then an on-blast channel that is not watched."""
        blast = [self.running.channel] if self.running else []
        return tuple(dict.fromkeys([*self.channels, *blast]))

    def columns(self) -> tuple[str, ...]:
        """Of a judged batch: the sensors, and then the other derived channels."""
        return tuple(dict.fromkeys([*self.sensors(), *self.derived]))

    def conditions(self) -> dict[str, str]:
        """Those of the rules and the modes, by their place in the config."""
        found = {f"modes.{name}.when": it.when for name, it in self.modes.items()}
        for name, rule in self.rules.items():
            found |= {f"rules.{name}.when": rule.when, f"rules.{name}.clear": rule.clear}
        return {place: formula for place, formula in found.items() if formula is not None}

    def program(self) -> "Program":
        from furnacewatch.daemon.config.formulas import compile_formulas  # it loads numba

        levels = {name: it.level for name, it in self.channels.items() if name not in self.derived}
        derived = {name: it.formula for name, it in self.derived.items()}
        return compile_formulas(self.columns(), levels, derived, self.conditions())

    def layout(self) -> Layout:
        """The fields to read: the sensors that are not derived."""
        channels = tuple(name for name in self.sensors() if name not in self.derived)
        return self._layout(self.time, self.asset, channels, self.text_fields())

    def label_layout(self) -> Layout:
        """The fields to read from a label: its targets and, where there is one, its id."""
        assert self.labels is not None
        labels, item = self.labels, self.labels.id or self.id
        texts = (item,) if item else ()
        return self._layout(
            labels.time or self.time, labels.asset or self.asset, labels.targets, texts
        )

    def _layout(self, *fields: Any) -> Layout:
        time, asset, channels, texts = fields
        return Layout(time, asset, channels, texts, self.time_format, self.timezone)
