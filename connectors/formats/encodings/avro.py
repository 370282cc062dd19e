"""Avro records, with their schemas from local files or a Schema Registry."""

import json
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from io import BytesIO
from itertools import repeat
from operator import methodcaller
from pathlib import Path
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS
from fastavro.schema import fingerprint, to_parsing_canonical_form

from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.formats.base import BadRecordError, RetryLaterError
from furnacewatch.connectors.formats.columns import Objects
from furnacewatch.connectors.formats.encodings.avro_columns import FlatSchema
from furnacewatch.connectors.formats.encodings.connect import WALL_CLOCK_TIMES
from furnacewatch.connectors.formats.limits import MAX_PATH_STEPS, MAX_SCHEMAS
from furnacewatch.connectors.formats.paths import header
from furnacewatch.connectors.formats.settings import Format, Registry
from furnacewatch.connectors.formats.values import Memo

_CONFLUENT_ID, _CONFLUENT_GUID, _SINGLE_OBJECT = b"\x00", b"\x01", b"\xc3\x01"
_SCHEMA_NOT_FOUND = (40401, 40402, 40403)  # the registry's own codes; a bare 404 is a wrong URL
_ID_HEADER = "__value_schema_id"
_SHIPPED = ("iba", "iba-grouped")
_TIMEOUT_SECONDS = 3
_UNKNOWN_SECONDS = 60  # how long an id that the registry lacks is not asked for again


class AvroParser:
    def __init__(self, format: Format) -> None:
        self._registry = _Registry(format.registry) if format.registry else None
        self._local: dict[str, Any] = {}  # by file name and by fingerprint
        for name in format.schemas:
            schema = load_schema(name)
            self._local[Path(name).stem] = schema
            self._local[fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")] = schema
        # Libraries fingerprint a logical type differently, and ibaPDA's way is not confirmed.
        self._any_fingerprint = next(
            (self._local[n] for n in _SHIPPED if n in format.schemas), None
        )
        self._flat: Memo[bytes, FlatSchema | None] = Memo(self._flat_schema, MAX_SCHEMAS)

    def read_all(self, payloads: list[bytes], messages: Sequence[Any]) -> Objects | None:
        """None unless they all begin with the name of one flat schema, and are sound."""
        with suppress(BadRecordError, UnicodeDecodeError, SystemError):  # as in `header`
            named = (header(it, _ID_HEADER) for it in filter(methodcaller("headers"), messages))
            if payloads and not any(named):
                head = payloads[0][: _schema_key(payloads[0], None)[1]]
                if all(map(bytes.startswith, payloads, repeat(head))) and (
                    flat := self._flat[head]
                ):
                    return flat.read(payloads, len(head))
        return None

    def _flat_schema(self, head: bytes) -> FlatSchema | None:
        schema = self._schema(head, *_schema_key(head, None))
        try:
            return FlatSchema(schema)
        except ValueError:
            return None

    def _schema(self, payload: bytes, key: str, start: int) -> Any:
        single = start > 0 and payload.startswith(_SINGLE_OBJECT)
        schema = self._local.get(key, self._any_fingerprint if single else None)
        if schema is not None:
            return schema
        if self._registry is None or single:
            raise BadRecordError("unknown schema", f"no file in `schemas` stands for {key}")
        return self._registry.schema(key)

    def __call__(self, payload: bytes, message: Any) -> Any:
        key, start = _schema_key(payload, message)
        schema = self._schema(payload, key, start)
        body = BytesIO(payload[start:])
        try:
            document = fastavro.schemaless_reader(body, schema, None)
        except EOFError:  # its text has a memory address, which differs from run to run
            raise BadRecordError("broken Avro", f"shorter than schema {key} needs") from None
        except Exception as error:  # fastavro has no error of its own for bad bytes
            raise BadRecordError("broken Avro", repr(error)) from None
        if body.read(1):
            raise BadRecordError("broken Avro", f"longer than schema {key} allows")
        return document


def _schema_key(payload: bytes, message: Any) -> tuple[str, int]:
    """The schema's id, GUID or fingerprint as text, and where the data starts."""
    named = header(message, _ID_HEADER) if message is not None else None
    frame = named or payload
    if frame.startswith(_CONFLUENT_ID) and len(frame) >= 5:
        return str(int.from_bytes(frame[1:5])), 0 if named else 5
    if frame.startswith(_CONFLUENT_GUID) and len(frame) >= 17:
        return str(uuid.UUID(bytes=frame[1:17])), 0 if named else 17
    if payload.startswith(_SINGLE_OBJECT) and len(payload) >= 10:
        return payload[2:10].hex(), 10
    raise BadRecordError("broken Avro", "it starts with neither a schema id nor a fingerprint")


def load_schema(name: str) -> Any:
    file = files(__package__) / f"{name}.avsc" if name in _SHIPPED else Path(name)
    try:
        return _parse(file.read_text("utf-8-sig"), {})
    except OSError as error:
        raise InputError(f"format.schemas: cannot read {name}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"format.schemas: {name} is no usable Avro schema: {error}") from None


def _parse(written: str, named: dict[str, Any]) -> Any:
    try:
        schema = fastavro.parse_schema(json.loads(written, object_hook=_with_debezium_time), named)
        _check_depth(schema, named, MAX_PATH_STEPS)
    except Exception as error:  # fastavro's errors have no common base
        raise ValueError(str(error)[:200]) from None
    return schema


def _with_debezium_time(part: dict[str, Any]) -> dict[str, Any]:
    """Debezium names its kinds of time in `connect.name`, which Avro itself passes over."""
    if (name := str(part.get("connect.name"))) in WALL_CLOCK_TIMES:
        part["logicalType"], convert = name, WALL_CLOCK_TIMES[name]
        LOGICAL_READERS[f"{part.get('type')}-{name}"] = lambda value, *_: convert(value)
    return part


def _check_depth(schema: Any, named: dict[str, Any], room: int) -> None:
    """Refuse the schemas under which a short record could exhaust the stack or the memory."""
    if room < 0:
        raise ValueError(f"it is recursive, or nested over {MAX_PATH_STEPS} deep")
    if isinstance(schema, str):
        schema = named.get(schema, {})
    if isinstance(schema, list):
        for branch in schema:
            _check_depth(branch, named, room)
        return
    if schema.get("items") == "null" or schema.get("fields") == []:
        raise ValueError("it has items that take no bytes")
    inner = [field["type"] for field in schema.get("fields", ())]
    for part in (*inner, *(schema[key] for key in ("items", "values") if key in schema)):
        _check_depth(part, named, room - 1)


class _Registry:
    def __init__(self, settings: Registry) -> None:
        from confluent_kafka.schema_registry import SchemaRegistryClient

        options: dict[str, Any] = {"url": settings.url, "timeout": _TIMEOUT_SECONDS}
        options["max.retries"] = 0  # the stream retries, and serves its other topics meanwhile
        if settings.user:
            password = settings.password.get_secret_value() if settings.password else ""
            options["basic.auth.user.info"] = f"{settings.user}:{password}"
        if settings.ca_file:
            options["ssl.ca.location"] = settings.ca_file
        try:
            self._client = SchemaRegistryClient(options)
        except (OSError, ValueError) as error:
            raise InputError(f"format.registry: {error}") from None
        self._url = settings.url
        self._known: dict[str, Any] = {}
        self._unknown: dict[str, tuple[float, str]] = {}  # until when, and why

    def schema(self, key: str) -> Any:
        if key in self._known:
            return self._known[key]
        if len(self._known) + len(self._unknown) >= MAX_SCHEMAS:
            self._known, self._unknown = {}, {}
        until, why = self._unknown.get(key, (0.0, ""))
        if time.monotonic() >= until:
            try:
                named: dict[str, Any] = {}
                for written in self._fetch(key):
                    self._known[key] = _parse(written, named)
                return self._known[key]
            except ValueError as error:
                self._known.pop(key, None)
                why = f"schema {key}: {error}"
                self._unknown[key] = (time.monotonic() + _UNKNOWN_SECONDS, why)
        raise BadRecordError("unknown schema", why)

    def _fetch(self, key: str) -> list[str]:
        """The texts of the schemas that this one refers to, and then its own."""
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        try:
            client = self._client
            schema = (
                client.get_schema(int(key)) if key.isdigit() else client.get_schema_by_guid(key)
            )
            return list(dict.fromkeys(self._texts(schema)))
        except SchemaRegistryError as error:
            if error.error_code in _SCHEMA_NOT_FOUND:
                raise ValueError("the registry does not have it") from None
            cause = f"it answers with status {error.http_status_code}"
        except Exception as error:  # no connection, or an answer that is not the registry's
            cause = str(error) or type(error).__name__
        raise RetryLaterError(f"cannot use the Schema Registry at {self._url}: {cause}")

    def _texts(self, schema: Any) -> list[str]:
        parts = [self._client.get_version(r.subject, r.version) for r in schema.references or ()]
        return [*(text for part in parts for text in self._texts(part.schema)), schema.schema_str]
