"""The settings in which a plant says what it knows: derived channels, rules and modes."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from furnacewatch.connectors.durations import Duration
from furnacewatch.connectors.items import Severity
from furnacewatch.daemon.config.limits import Limited
from furnacewatch.daemon.config.section import Section

NORMAL = "normal"  # the mode when no other holds
MAX_DERIVED, MAX_RULES, MAX_MODES = 500, 500, 20
Name = Annotated[str, StringConstraints(pattern=r"^[^;`\p{C}]{1,100}$")]
Formula = Annotated[str, BeforeValidator(lambda it: str(it) if isinstance(it, int | float) else it)]


class Derived(Limited):
    formula: Formula
    """How it is computed. To make it a model's input, also list its name under `channels`."""


class Rule(Section):
    model_config = ConfigDict(serialize_by_alias=True)

    when: Formula
    """The condition that opens an incident of kind `rule`."""
    lasts: Duration = Field(timedelta(), alias="for", le=timedelta(days=30))
    """How long the condition must hold without a break."""
    severity: Severity = "medium"
    """The item's severity."""
    clear: Formula | None = None
    """A condition that must hold too before the incident ends."""
    advice: str = Field("", max_length=1000)
    """What the operator should do. The item and its notifications show it."""
    only_running: bool = False
    """`true` lets the rule rest while the asset is stopped."""
    modes: list[str] = Field(default_factory=list)
    """The modes in which the rule holds. By default, all."""


class Mode(Section):
    when: Formula | None = None
    """The condition that sets the mode; the first that holds wins. Without it, operators do."""
    learn: bool = True
    """`false` keeps the mode's rows out of the model."""
    flag: bool = True
    """`false` makes the model rest as in a stop: it neither flags nor learns."""

    @model_validator(mode="after")
    def _learns_only_what_it_judges(self) -> Self:
        if not self.flag and self.learn and "learn" in self.model_fields_set:
            raise ValueError("a model that does not flag would learn faults: set learn to false")
        return self
