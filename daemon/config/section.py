"""The base of every block of settings."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A block of the config, in which an unknown name is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
