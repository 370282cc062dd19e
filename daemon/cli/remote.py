"""How the operators' commands reach a running daemon."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from furnacewatch.connectors.errors import InputError
from furnacewatch.daemon.cli.serve import DEFAULT_CONFIG
from furnacewatch.daemon.cli.terminal import print_rows, printable

TOKEN_VARIABLE = "FURNACEWATCH_TOKEN"
DEFAULT_URL = "http://127.0.0.1:8750"
Url = Annotated[
    str | None,
    typer.Option(
        "--url",
        metavar="URL",
        envvar="FURNACEWATCH_URL",
        help=f"The daemon. By default the one of ./{DEFAULT_CONFIG}, or else {DEFAULT_URL}.",
    ),
]
ConfigOfDaemon = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Take the daemon's address from this config.")
]
Offset = Annotated[int, typer.Option(metavar="N", help="Skip this many.")]
Json = Annotated[bool, typer.Option("--json", help="Print the API's answer as JSON.")]


@dataclass(slots=True)
class Remote:
    """A path is given in its parts, after `/api/v1`."""

    url: str | None
    config: Path | None

    def get(self, *path: str, **query: Any) -> Any:
        return self._call("GET", path, None, query)

    def post(self, *path: str, body: dict[str, Any] | None = None, **query: Any) -> Any:
        return self._call("POST", path, body, query)

    def _call(self, method: str, path: tuple[str, ...], body: object, query: dict[str, Any]) -> Any:
        import httpx

        url, token = self._address(), os.environ.get(TOKEN_VARIABLE, "").strip()
        if not (token.isascii() and token.isprintable()):
            raise InputError(f"{TOKEN_VARIABLE} does not hold a token")
        try:
            # A transport of its own uses no proxy from the environment, yet heeds SSL_CERT_FILE.
            with httpx.Client(transport=httpx.HTTPTransport(), timeout=60) as client:
                response = client.request(
                    method,
                    "/".join([url.rstrip("/"), "api/v1", *(quote(it, safe="") for it in path)]),
                    params={name: value for name, value in query.items() if value is not None},
                    json=body,
                    headers={"Authorization": f"Bearer {token}"} if token else {},
                )
            answer = response.json()
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            advice = "is it running? --url or --config names another"
            raise InputError(f"cannot reach the daemon at {url} ({error}): {advice}") from None
        except json.JSONDecodeError:
            raise InputError(
                f"{url} answered {response.status_code}, but not as furnacewatch"
            ) from None
        if response.status_code == 401:
            raise InputError(f"set {TOKEN_VARIABLE} to a token from `furnacewatch tokens add`")
        if response.is_error:
            raise InputError(printable(str(answer.get("detail", answer))))
        return answer

    def _address(self) -> str:
        if self.url or not (self.config or os.access(DEFAULT_CONFIG, os.R_OK)):
            return self.url or DEFAULT_URL
        from furnacewatch.daemon.config.loading import console_url

        return console_url(self.config or DEFAULT_CONFIG)


def show(answer: dict[str, Any], columns: str, as_json: bool) -> None:
    """An answer's items, as a table of these space-separated columns."""
    if as_json:
        typer.echo(json.dumps(answer, indent=2))
        return
    items = answer["items"]
    print_rows(items, columns.split())
    if answer.get("total", 0) > len(items):
        typer.echo(f"{len(items):,} of {answer['total']:,} are shown; --offset gives others.")
