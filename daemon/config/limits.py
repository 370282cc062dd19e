"""The unit and the limits that a channel may have, whether it is measured or derived."""

from pydantic import Field

from furnacewatch.daemon.config.section import Section


class Limited(Section):
    unit: str | None = Field(None, max_length=20)
    """The unit that summaries quote readings in, such as `°C`."""
    low: float | None = None
    """A reading below this opens an incident, whatever else is going on."""
    high: float | None = None
    """A reading above this opens an incident, whatever else is going on."""
    rise: float | None = Field(None, gt=0)
    """With 10, a rise of over 10 a minute opens an incident. It is taken over a minute or more."""
    only_running: bool = False
    """`true` lets the limits rest while the asset is stopped, as a least blast pressure should."""
    modes: list[str] = Field(default_factory=list)
    """The modes in which the limits hold. By default, all."""

    @property
    def has_limit(self) -> bool:
        return (self.low, self.high, self.rise) != (None, None, None)
