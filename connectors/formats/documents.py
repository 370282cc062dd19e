"""Reads each record's bytes into dicts and lists, in whichever encoding the topic has."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.batch import Records
from furnacewatch.connectors.formats.base import BadRecordError, Refusals
from furnacewatch.connectors.formats.columns import Column
from furnacewatch.connectors.formats.compression import GZIP, inflate
from furnacewatch.connectors.formats.limits import MAX_RECORD_BYTES
from furnacewatch.connectors.formats.paths import Scope
from furnacewatch.connectors.formats.scanned import scan
from furnacewatch.connectors.formats.settings import Format

Parser = Callable[[bytes, Any], Any]  # from a payload and its Kafka message to a document
NOT_STRICT_JSON = (msgspec.DecodeError, ValueError, RecursionError)
_PIECE_BYTES = 1 << 20
_WORTH_A_SCAN = 16_384  # bytes; fewer are quicker to read into dicts
_LARGEST_SCAN = 8 * _PIECE_BYTES  # a piece whose sample of sizes misled may be larger
# A Schema Registry's serializer puts a schema's id or GUID before the JSON.
_SCHEMA_ID = re.compile(rb"(?:\x00.{4}|\x01.{16})(?=[{\[])", re.S)
_decode_json = msgspec.json.Decoder().decode


def parse_json(payload: bytes, _message: Any = None) -> Any:
    try:
        return _decode_json(payload)
    except NOT_STRICT_JSON:
        bare = _unwrapped(payload)
    if bare is not payload:
        with suppress(*NOT_STRICT_JSON):
            return _decode_json(bare)
    return _parse_loose_json(bare)


def _unwrapped(payload: bytes) -> bytes:
    if payload.startswith(GZIP):
        return inflate(payload, "broken JSON")
    schema_id = _SCHEMA_ID.match(payload)
    return payload[schema_id.end() :] if schema_id else payload


def parse_any_text(payload: bytes, _message: Any = None) -> Any:
    """A field that nobody reads may be in another encoding, such as a unit in Latin-1.

    Such text is kept with lone surrogates in it, and refused if it is a tag or an asset.
    """
    try:
        return parse_json(payload)
    except BadRecordError as fault:
        if fault.reason == "not UTF-8":
            with suppress(*NOT_STRICT_JSON):
                return json.loads(_unwrapped(payload).decode("utf-8-sig", "surrogateescape"))
        raise


def _parse_loose_json(payload: bytes) -> Any:
    """Many producers write NaN, Infinity or a byte order mark, which strict JSON forbids."""
    try:
        document = json.loads(utf8(payload.removeprefix(codecs.BOM_UTF8)))
        if b"\\u" in payload:  # refuse half a surrogate pair, which no store or topic would take
            json.dumps(document, ensure_ascii=False).encode()
    except RecursionError:
        raise BadRecordError("broken JSON", "nested too deeply") from None
    except ValueError as error:
        raise BadRecordError("broken JSON", error) from None
    return document


def utf8(payload: bytes) -> str:
    try:
        return payload.decode()
    except UnicodeDecodeError as error:
        raise BadRecordError("not UTF-8", error) from None


def checked(payload: bytes | None) -> bytes:
    if payload is None:
        raise BadRecordError("tombstone")
    if not payload:
        raise BadRecordError("empty")
    if len(payload) > MAX_RECORD_BYTES:
        raise BadRecordError("oversized", f"{len(payload)} bytes, of at most {MAX_RECORD_BYTES}")
    return payload


def all_fit(payloads: list[Any]) -> bool:
    """Whether no payload is a tombstone or oversized."""
    try:  # a sum is the quicker of the two
        return (
            sum(map(len, payloads)) <= MAX_RECORD_BYTES
            or max(map(len, payloads)) <= MAX_RECORD_BYTES
        )
    except TypeError:
        return False


def joined(payloads: list[Any]) -> tuple[bytes, NDArray[np.int64]]:
    """The payloads with a NUL after each, and its place. A tombstone or oversized one is empty."""
    with suppress(TypeError):
        lengths = np.fromiter(map(len, payloads), np.int64, len(payloads))
        if lengths.max(initial=0) <= MAX_RECORD_BYTES:
            return b"\0".join([*payloads, b""]), (lengths + 1).cumsum() - 1
    return joined([it if it and len(it) <= MAX_RECORD_BYTES else b"" for it in payloads])


def pieces(poll: Records, only: Sequence[int] | None = None) -> list[Sequence[int]]:
    """Stretches of a poll whose documents take little memory. There is at least one."""
    places = range(len(poll)) if only is None else only
    sample = [len(poll.payloads[at] or b"") for at in places[:: len(places) // 8 + 1]]
    size = 1 + _PIECE_BYTES * len(sample) // (1 + sum(sample))
    return [places[at : at + size] for at in range(0, len(places) or 1, size)]


def is_key(path: str) -> bool:
    """Whether a path can be the name of a struct's field."""
    return path.isprintable() and not set(path) & set('${"\\')


class Documents:
    def __init__(self, format: Format) -> None:
        self._parse, self._encoding = _parser(format), format.encoding

    def read(self, poll: Records, refusals: Refusals, only: Sequence[int]) -> Scope:
        """Many records at once where their encoding allows it. That never changes a result."""
        if isinstance(only, range):
            part = slice(only.start, only.stop)
            if self._encoding in ("json", "influx"):
                if (scope := self._scan(poll, refusals, part)) is not None:
                    return scope
            elif (read_all := getattr(self._parse, "read_all", None)) and (
                objects := all_fit(poll.payloads[part])
                and read_all(poll.payloads[part], poll.messages[part])
            ):
                return Scope(poll, objects, np.arange(only.start, only.stop))
        return self.read_singly(poll, refusals, only)

    def read_singly(
        self, poll: Records, refusals: Refusals, only: Iterable[int] | None = None
    ) -> Scope:
        """The records that can be parsed, as dicts and lists."""
        payloads, messages, parse = poll.payloads, poll.messages, self._parse
        documents, places = [], []
        for place in range(len(poll)) if only is None else only:
            try:
                message = messages[place] if messages else None
                documents.append(parse(checked(payloads[place]), message))
                places.append(place)
            except BadRecordError as fault:
                refusals.add(place, fault.reason, fault.detail)
                if fault.rest is not None:
                    documents.append(fault.rest)
                    places.append(place)
        return Scope(poll, Column(documents), np.array(places, np.intp))

    def _scan(self, poll: Records, refusals: Refusals, part: slice) -> Scope | None:
        """None if the records are few, or if the library reads one that the scan does not."""
        data, ends = joined(poll.payloads[part])
        if not _WORTH_A_SCAN <= len(data) <= _LARGEST_SCAN:
            return None
        if self._encoding == "influx":
            from furnacewatch.connectors.formats.encodings.influx_json import as_json

            data, ends = as_json(data, ends)
        if (scanned := scan(data, ends, any_text=self._parse is parse_any_text)) is None:
            return None
        documents, fits = scanned
        if not fits.all():
            faults = Refusals()
            for misfit in (np.flatnonzero(~fits) + part.start).tolist():
                if len(self.read_singly(poll, faults, [misfit])):
                    return None
            refusals.update(faults)
        return Scope(poll, documents, np.flatnonzero(fits) + part.start)


def _parser(format: Format) -> Parser:
    """Each encoding's library is imported only by the topics that need it."""
    match format.encoding:
        case "avro":
            from furnacewatch.connectors.formats.encodings.avro import AvroParser

            return AvroParser(format)
        case "connect":
            from furnacewatch.connectors.formats.encodings.connect import parse_envelope

            return parse_envelope
        case "influx":
            from furnacewatch.connectors.formats.encodings.influx import parse_lines

            return parse_lines
    return parse_any_text if format.assembles else parse_json
