"""A running daemon's history, items and similar periods, as data frames."""

import io
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal
from urllib.parse import quote

import httpx
import polars as pl

from furnacewatch.connectors.errors import InputError
from furnacewatch.daemon.engine.tables import INCIDENT_COLUMNS, UTC_TIME

When = datetime | str | None  # one without a zone is in UTC
_PAGE = 1000
_TEXTS = dict.fromkeys(("monitor", "status", "outcome", "assignee", "resolved_by"), pl.String)
_ITEM = INCIDENT_COLUMNS | _TEXTS | {"resolved_at": UTC_TIME}
_WORDS = pl.List(pl.String)
_PERIOD = {"asset": pl.String, "since": UTC_TIME, "until": UTC_TIME, "distance": pl.Float64}
_PERIOD |= {"items": _WORDS, "outcomes": _WORDS, "notes": _WORDS, "silicon": pl.List(pl.Float64)}


class Client:
    """`token` comes from `furnacewatch tokens add`. A refusal raises `InputError`."""

    def __init__(self, url: str, token: str | None = None, *, timeout: float = 60) -> None:
        self.url, self._timeout = url.rstrip("/"), timeout
        if token and not (token.strip().isascii() and token.strip().isprintable()):
            raise InputError("that is not a token")
        self._headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}

    def history(
        self,
        monitor: str,
        asset: str | None = None,
        channels: Sequence[str] = (),
        since: When = None,
        until: When = None,
        points: int | None = None,
    ) -> pl.DataFrame:
        """Every stored row of the period, unless `points` thins them. By default the last day."""
        query = {"asset": asset, "channel": channels, "since": since, "until": until}
        query |= {"format": "parquet"}
        answer = self._get(f"monitors/{quote(monitor, safe='')}/history", **query, points=points)
        return pl.read_parquet(io.BytesIO(answer.content))

    def items(self, **filters: Any) -> pl.DataFrame:
        """All that match, oldest first. `filters` are those of `GET /inspections`."""
        found: dict[str, dict[str, Any]] = {}
        offset, page = 0, None
        while page is None or len(page) == _PAGE:
            page = self._get("inspections", **filters, limit=_PAGE, offset=offset).json()["items"]
            found |= {item["id"]: item for item in page}
            offset += _PAGE
        return _frame(list(found.values()), _ITEM).sort("start", "id")

    def similar(
        self,
        monitor: str,
        asset: str | None = None,
        channels: Sequence[str] = (),
        since: When = None,
        until: When = None,
        *,
        item: str | None = None,
        by: Literal["both", "value", "shape"] = "both",
        sisters: bool = False,
        days: int | None = None,
        limit: int | None = None,
    ) -> pl.DataFrame:
        """The nearest earlier periods, each with the ids of the items in it and after it."""
        query: dict[str, Any] = {
            "asset": asset,
            "channel": channels,
            "since": since,
            "until": until,
        }
        query |= {"item": item, "by": by, "sisters": sisters, "days": days, "limit": limit}
        periods = self._get(f"monitors/{quote(monitor, safe='')}/similar", **query).json()[
            "periods"
        ]
        for period in periods:
            period["outcomes"] = [it["outcome"] for it in period["items"]]
            period["items"] = [it["id"] for it in period["items"]]
            period["notes"] = [it["comment"] for it in period["notes"]]
            period["silicon"] = [it["silicon"] for it in period["assays"]]
        return _frame(periods, _PERIOD)

    def _get(self, path: str, **query: Any) -> httpx.Response:
        given = {
            name: value.isoformat() if isinstance(value, datetime) else value
            for name, value in query.items()
            if value is not None
        }
        try:
            # A transport of its own uses no proxy from the environment, yet heeds SSL_CERT_FILE.
            with httpx.Client(transport=httpx.HTTPTransport(), timeout=self._timeout) as client:
                answer = client.get(
                    f"{self.url}/api/v1/{path}", params=given, headers=self._headers
                )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise InputError(f"cannot reach the daemon ({error})") from None
        if answer.is_success:
            return answer
        ours = answer.headers.get("content-type") == "application/json"
        why = answer.json().get("detail") if ours else None
        raise InputError(why or f"the answer was {answer.status_code}, and not from furnacewatch")


def _frame(rows: list[dict[str, Any]], columns: dict[str, Any]) -> pl.DataFrame:
    def cell(value: Any, kind: object) -> Any:
        return datetime.fromisoformat(value) if value and kind is UTC_TIME else value

    cells = {name: [cell(row[name], kind) for row in rows] for name, kind in columns.items()}
    return pl.DataFrame(cells, columns)
