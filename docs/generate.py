"""Write docs/configuration.md and docs/metrics.md from the code: `python -m docs.generate`."""

import typing
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo

from furnacewatch.connectors.durations import written
from furnacewatch.connectors.formats.settings import Format
from furnacewatch.daemon.config.descriptions import descriptions
from furnacewatch.daemon.config.kinds import KINDS, part
from furnacewatch.daemon.config.loading import Config
from furnacewatch.daemon.config.settings import MonitorSettings
from furnacewatch.daemon.engine.watcher import watcher_type
from furnacewatch.daemon.live.metrics import HELP, PREFIX

NOTICE = "<!-- Written by `python -m docs.generate`. Edit the source, not this page. -->"
CONFIGURATION = """\
# Configuration

Start from `furnacewatch init`, or from the commented [config.yaml](../config.yaml). Most plants
need little more than this:

```yaml
kafka: {bootstrap.servers: "kafka.plant:9092"}
http: {timezone: Europe/Berlin}
monitors:
  wall:
    kind: profile
    topic: plant.staves
    time: ts
    asset: furnace
    running: {channel: blast_flow, above: 2000}
    channels:
      L06_A: {level: 6, angle: 0, unit: °C, high: 150}
      L06_B: {level: 6, angle: 180, unit: °C, high: 150}
```

- A dot in a setting's name stands for a block: `http.port` is written `http: {port: 8750}`.
- Durations are written `500ms`, `30s`, `60m`, `12h` or `7d`.
- `${NAME}` in any text is read from the environment.
- An unknown setting is an error. `furnacewatch schema` prints a JSON Schema for editors.
- `replay` takes any monitor setting on the command line: `--set drift.window=200`.

[Architecture](architecture.md#words) explains words such as asset, verdict and challenger.
"""
METRICS = f"""\
# Metrics

`/metrics` serves these for Prometheus, beside the usual `process_*` ones. Each name has the prefix
`{PREFIX}`, and the labels `monitor` and `asset` where they apply:

    {PREFIX}score{{monitor="wall",asset="BF1"}} 0.42

A value that is undefined is absent, never 0. Counters start at zero with the process. Rows that a
restart reads again are counted again. Under `scale_out`, only the worker that owns an asset serves
its series. The supplied [alerts](alerts.md) and [dashboards](deploy.md) use these metrics.
"""


def pages() -> dict[str, str]:
    return {"configuration.md": _configuration(), "metrics.md": _metrics()}


def _configuration() -> str:
    common = dict(_settings(MonitorSettings))
    sections = {
        "Top level": dict(_settings(Config)),
        "Every monitor": common,
        "`format` and `labels.format`": dict(_settings(Format)),
    }
    for kind in KINDS:
        own = _settings(part(kind, "settings").Settings)
        sections[f"`kind: {kind}`"] = {
            name: (default, meaning or common[name][1])
            for name, (default, meaning) in own
            if name not in common or default != common[name][0]
        }
    tables = {
        title: [(f"`{name}`", *about) for name, about in settings.items()]
        for title, settings in sections.items()
    }
    return _page(CONFIGURATION, ("Setting", "Default", "Meaning"), tables)


def _metrics() -> str:
    sections = {"The daemon": HELP} | {f"`kind: {it}`": watcher_type(it).metrics for it in KINDS}
    tables = {
        title: [(f"`{name}`", meaning) for name, meaning in metrics.items()]
        for title, metrics in sections.items()
    }
    return _page(METRICS, ("Metric", "Meaning"), tables)


def _settings(
    section: type[BaseModel], prefix: str = "", defaults: BaseModel | None = None
) -> Iterator[tuple[str, tuple[str, str]]]:
    """Each setting's dotted name, with its default and its meaning."""
    for name, field in section.model_fields.items():
        default = getattr(defaults, name) if defaults else _default_of(field)
        name = field.alias or name
        meaning = " ".join(descriptions(section).get(name, "").split())
        block = _block_in(field.annotation)
        if not isinstance(default, BaseModel) or block is Format:
            yield prefix + name, ("required" if field.is_required() else _written(default), meaning)
        if block and block not in (Format, MonitorSettings):
            step = ".NAME." if typing.get_origin(field.annotation) is dict else "."
            inner = default if isinstance(default, BaseModel) else None
            yield from _settings(block, prefix + name + step, inner)


def _default_of(field: FieldInfo) -> object:
    return None if field.is_required() else field.get_default(call_default_factory=True)


def _block_in(annotation: object) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_block_in, typing.get_args(annotation))), None)


def _written(value: object) -> str:
    match value:
        case None | "" | BaseModel() | [] | dict():
            return ""
        case timedelta():
            return f"`{written(value)}`"
        case SecretStr():
            return f"`{value.get_secret_value()}`"
        case [*items]:
            return f"`[{', '.join(map(str, items))}]`"
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def _page(opening: str, header: tuple[str, ...], tables: dict[str, list[tuple[str, ...]]]) -> str:
    lines = [NOTICE, "", opening.rstrip()]
    for title, rows in tables.items():
        lines += ["", f"## {title}", ""]
        for row in (header, ("---",) * len(header), *rows):
            lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for page, text in pages().items():
        Path(__file__).with_name(page).write_text(text, encoding="utf-8")
