"""Write a drafted monitor as a commented config."""

import re
import textwrap
from collections.abc import Mapping
from typing import Any

import yaml
from pydantic import BaseModel

from furnacewatch.connectors.formats.settings import Format
from furnacewatch.daemon.config.descriptions import descriptions
from furnacewatch.daemon.config.loading import monitor_settings
from furnacewatch.daemon.connect.draft import Draft
from furnacewatch.daemon.connect.starter import offers
from furnacewatch.daemon.offline.inference import settings_type

SCHEMA_FILE = "furnacewatch.schema.json"
REGISTRY_PASSWORD = "REGISTRY_PASSWORD"  # the variable that stands in for it
_ORDER = ("kind", "topic", "format", "output", "time", "asset", "id", "channels", "categories")
_SECRET = re.compile(r"password|passphrase|secret|\.pem$|jaas|oauthbearer\.(config|extensions)")
_WIDTH = 100


def secret_variables(kafka: Mapping[str, str]) -> dict[str, str]:
    """The environment variable that stands in for each secret that was typed out."""
    return {
        name: "KAFKA_" + re.sub(r"\W", "_", name).upper()
        for name, value in kafka.items()
        if _SECRET.search(name) and not re.fullmatch(r"\$\{\w+\}", value)
    }


def lacks_on_blast_test(draft: Draft) -> bool:
    return settings_type(draft.fields).goes_off_blast and "running" not in draft.fields


def config_text(name: str, draft: Draft, kafka: Mapping[str, str]) -> str:
    hidden = {key: f"${{{variable}}}" for key, variable in secret_variables(kafka).items()}
    settings = settings_type(draft.fields)
    lines = [
        f"# yaml-language-server: $schema={SCHEMA_FILE}",
        *_comment("Try it with `furnacewatch check`, then start `furnacewatch run`.", 0),
        *(line for note in draft.notes for line in _comment(note, 0)),
        "",
        "# librdkafka properties, SASL and TLS included. ${NAME} is taken from the environment.",
        *_yaml({"kafka": {"group.id": "furnacewatch", **kafka, **hidden}}, 0, flow=False),
        "# Models and the inspection queue. Or postgresql://USER:PASSWORD@HOST/DATABASE.",
        "store: sqlite:///furnacewatch.db",
        "# The console, the API and /metrics.",
        "http: {host: 127.0.0.1, port: 8750}",
        "",
        "monitors:",
        *(line.removesuffix(" {}") for line in _yaml({name: {}}, 2, flow=False)),
        *_block(_monitor_fields(name, draft, settings), settings, 4),
        *(_on_blast_hint(draft) if lacks_on_blast_test(draft) else []),
        *(_starter_set(draft) if settings.goes_off_blast else []),
    ]
    return "\n".join(lines) + "\n"


def _monitor_fields(name: str, draft: Draft, settings: type[BaseModel]) -> dict[str, Any]:
    fields: dict[str, Any] = {"output": f"furnacewatch.{name}"} | _to_write(draft.fields)
    if "channels" in fields and not any(fields["channels"].values()):
        fields["channels"] = list(fields["channels"])
    return {key: fields[key] for key in (*_ORDER, *fields) if key in fields}


def _to_write(fields: dict[str, Any]) -> dict[str, Any]:
    """Without what is empty or secret."""
    kept = {}
    for key, value in fields.items():
        if key in ("format", "labels", "registry") and isinstance(value, dict):
            value = _to_write(value)
        elif key == "password":
            value = f"${{{REGISTRY_PASSWORD}}}"
        if value not in (None, [], {}) and (key, value) != ("preset", "json"):
            kept[key] = value
    return kept


def _block(fields: dict[str, Any], section: type[BaseModel], indent: int) -> list[str]:
    """Each setting under its own description."""
    lines = []
    for key, value in fields.items():
        lines += _comment(descriptions(section).get(key, ""), indent)
        if key == "format" and isinstance(value, dict):
            lines += [" " * indent + "format:", *_block(value, Format, indent + 2)]
        else:
            lines += _yaml(
                {key: value}, indent, flow=None if isinstance(value, dict | list) else False
            )
    return lines


def _on_blast_hint(draft: Draft) -> list[str]:
    channel, usual = draft.blast or ("blast_flow", 2000)
    seen = f" In the sample {channel} was usually {usual:.6g}." if draft.blast else ""
    advice = f"Set the on-blast test, so that a stop is neither learned nor flagged.{seen}"
    half = float(f"{usual / 2:.2g}")
    test = {"running": {"channel": channel, "above": int(half) if half.is_integer() else half}}
    return [*_comment(advice, 4), *(f"    # {line}" for line in _yaml(test, 0, flow=None))]


def _starter_set(draft: Draft) -> list[str]:
    # Beside a grid, the blast flow is read only through the on-blast test that is offered too.
    blast = {"running": {"channel": draft.blast[0], "above": 0}} if draft.blast else {}
    lines = []
    for name, entry in offers(monitor_settings(blast | draft.fields)).items():
        lines += _comment(entry.get("about", ""), 2)
        setting = {key: value for key, value in entry.items() if key != "about"}
        lines += _yaml({name: setting}, 2, flow=None)
    if not lines or draft.fields.get("derived"):
        return []
    advice = "These can be computed from your channels and the on-blast one. Check their inputs."
    return [*_comment(advice, 4), *(f"    # {line}" for line in ["derived:", *lines])]


def _comment(sentence: str, indent: int) -> list[str]:
    margin = " " * indent + "# "
    plain = "".join(letter if letter.isprintable() else " " for letter in sentence)
    return textwrap.wrap(plain, _WIDTH, initial_indent=margin, subsequent_indent=margin)


def _yaml(value: object, indent: int, *, flow: bool | None) -> list[str]:
    written = yaml.safe_dump(
        value, default_flow_style=flow, allow_unicode=True, sort_keys=False, width=_WIDTH - 20
    )
    return [" " * indent + line for line in written.splitlines()]
