"""What the quality codes of each dialect mean."""

import re
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.formats.columns import Column
from furnacewatch.connectors.formats.paths import Scope
from furnacewatch.connectors.formats.settings import Dialect, Format
from furnacewatch.connectors.formats.values import Memo

GOOD, UNCERTAIN, BAD = range(3)
_STATUS_KEYS = ("Code", "Symbol")
_CODE_IN_TEXT = re.compile(r"\((0x[0-9a-f]{1,8})\)$|^(0x[0-9a-f]{1,8}|-?[1-9]\d{0,9}|0)$", re.I)
_WORDS = {"good": GOOD, "ok": GOOD, "true": GOOD, "uncertain": UNCERTAIN}


def grade(code: object, dialect: Dialect) -> int:
    """GOOD, UNCERTAIN or BAD. No code is good, and one that cannot be read is bad."""
    if code is None:
        return GOOD
    if isinstance(code, dict):
        return grade(_unwrapped(code), dialect)
    if isinstance(code, bool):
        return GOOD if code else BAD
    if isinstance(code, str):
        if match := _CODE_IN_TEXT.search(code.strip()):
            return _grade_number(int(match[1] or match[2], 0), dialect)
        word = code.strip().lower()
        return next((level for start, level in _WORDS.items() if word.startswith(start)), BAD)
    if isinstance(code, int) or (isinstance(code, float) and code.is_integer()):
        return _grade_number(int(code), dialect)
    return BAD


def _unwrapped(status: dict[str, Any]) -> object:
    """OPC UA leaves out both fields of a good status."""
    code = next((it for key in _STATUS_KEYS if (it := status.get(key)) is not None), None)
    return False if isinstance(code, dict) else code


def _grade_number(code: int, dialect: Dialect) -> int:
    match dialect:
        case "opcua":
            return min(code >> 30 & 3, BAD)
        case "opcda":
            return {0xC0: GOOD, 0x40: UNCERTAIN}.get(code & 0xC0, BAD)
        case "ignition":
            return min(max(code >> 30 & 3, (code & 0xFFFF) >> 8), BAD)
        case "sparkplug":
            return GOOD if code == 192 else BAD
        case "boolean":
            return GOOD if code == 1 else BAD


class Quality:
    """Tells which items must not be used as numbers."""

    def __init__(self, format: Format) -> None:
        self._format = format
        self._worst = UNCERTAIN if format.uncertain == "use" else GOOD
        self._known: Memo[Any, bool] = Memo(self.is_bad)

    def bad(self, scope: Scope) -> NDArray[np.bool_]:
        """An item's own code decides. Without one, that of the objects around it does."""
        format = self._format
        own = scope.column(format.quality, inherit=False)
        states = scope.passes(format.state)
        bad = own.convert(self._bad_codes) | states
        if format.quality and own.has_gaps:
            bad |= self._bad_by_header(scope, own, states)
        if format.doubtful and self._worst == GOOD:
            bad |= scope.column(format.doubtful).convert(_is_true)
        return bad

    def _bad_by_header(
        self, scope: Scope, own: Column, states: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        """A header that sums up its items is explained by a faulty one, and spares the others."""
        format = self._format
        outer, places = scope.around(siblings=format.siblings)
        if outer is None:
            return np.zeros(len(scope), bool)
        headers = outer.column(format.quality, siblings=format.siblings)
        bad = headers.convert(self._bad_codes)[places]
        if bad.any():
            faulty = states | (own.convert(self._grades) > GOOD)
            bad &= own.gaps() & ~np.isin(places, places[faulty])
        return bad

    def _grades(self, codes: Column) -> NDArray[np.intp]:
        return np.array([grade(it, self._format.dialect or "boolean") for it in codes.cells], int)

    def _bad_codes(self, codes: Column) -> NDArray[np.bool_]:
        # As keys of a dict, `false` and 0 are the same. As codes they are not.
        if codes.kinds <= {int, str, NoneType} or (
            self._format.dialect == "boolean" and codes.kinds <= {bool, NoneType}
        ):
            if any(map(self._known.__getitem__, set(codes.cells))):
                return self._known.array(codes.cells, np.bool_)
            return np.zeros(len(codes), bool)
        return np.array([code is not None and self.is_bad(code) for code in codes.cells], bool)

    def is_bad(self, code: object) -> bool:
        return grade(code, self._format.dialect or "boolean") > self._worst


def _is_true(flags: Column) -> NDArray[np.bool_]:
    if not any(flags.cells):
        return np.zeros(len(flags), bool)
    return np.array([flag is True for flag in flags.cells], bool)
