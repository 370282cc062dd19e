"""The config's JSON Schema, with each monitor kind's own settings."""

import functools
import operator
import re
from typing import Annotated, Any, Literal

from pydantic import Field, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from furnacewatch.daemon.config.descriptions import descriptions
from furnacewatch.daemon.config.kinds import KINDS, part
from furnacewatch.daemon.config.loading import Config, MonitorName


class _AsWritten(GenerateJsonSchema):
    def model_schema(self, schema: Any) -> JsonSchemaValue:
        described = super().model_schema(schema)
        for name, words in descriptions(schema["cls"]).items():
            described["properties"][name]["description"] = words
        return described

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        """Leave out the defaults that pydantic writes in a form which a config does not take."""
        described = super().default_schema(schema)
        default = described.get("default")
        if isinstance(default, dict) or re.fullmatch(r"PT?\d.*|\*+", str(default)):
            del described["default"]
        return described


def config_schema() -> dict[str, Any]:
    any_kind: Any = functools.reduce(operator.or_, map(_settings_of, KINDS))
    monitor: Any = Annotated[any_kind, Field(discriminator="kind")]
    config = create_model(
        "furnacewatch",
        __base__=Config,
        kafka=(dict[str, str | float | bool], Field({})),
        monitors=(dict[MonitorName, monitor], Field(min_length=1)),
    )
    return {"$schema": _AsWritten.schema_dialect} | config.model_json_schema(
        schema_generator=_AsWritten
    )


def _settings_of(kind: str) -> Any:
    only: Any = Literal[kind]
    return create_model(kind, __base__=part(kind, "settings").Settings, kind=(only, ...))
