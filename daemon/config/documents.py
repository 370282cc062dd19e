"""Read YAML as a config means it, with errors that name the line and quote no value."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from furnacewatch.connectors.errors import InputError

MAX_CONFIG_BYTES = 2_000_000
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_WORDS = re.compile(
    r"derived|rules|modes|advice|channels?|categories|levels|sectors|was|asset|monitor|user|password"
    r"|[\w.]+\.(password|secret|username|id)"
)
_TEXT, _DATE = "tag:yaml.org,2002:str", "tag:yaml.org,2002:timestamp"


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


Loader.add_constructor(_DATE, lambda _, node: str(node.value))  # the setting's own type reads it


class ExpandingLoader(Loader):
    """Takes `${NAME}` from the environment, so it must not read what the console is sent."""


ExpandingLoader.add_constructor(_TEXT, _construct_text)


def read_document(path: Path, loader: type[Loader]) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise InputError(f"{path}: larger than {MAX_CONFIG_BYTES:,} bytes")
        document = yaml.load(path.read_bytes(), loader)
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
    return document
