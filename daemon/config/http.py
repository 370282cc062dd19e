"""The `http:` block of the config."""

import socket
from datetime import timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import Field, SecretStr, StringConstraints

from furnacewatch.connectors.durations import Duration
from furnacewatch.connectors.errors import InputError
from furnacewatch.daemon.config.section import Section

HostName = Annotated[str, StringConstraints(pattern=r"^[\w.-]+$|^[0-9a-fA-F:]+$", to_lower=True)]


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Tls(Section):
    certificate: Path
    """A PEM file with the certificate, followed by its chain."""
    key: Path
    """A PEM file with the private key, not encrypted."""


class Http(Section):
    host: str = Field("127.0.0.1", min_length=1)
    """The address to listen on. Any but loopback needs accounts, and `tls` or `behind_proxy`."""
    port: int = Field(8750, ge=0, le=65535)
    """The port to listen on."""
    tls: Tls | None = None
    """Serve HTTPS."""
    behind_proxy: bool = False
    """A proxy ends TLS, and passes on `Host` and `X-Forwarded-For`. Everyone must then log in."""
    require_login: bool = False
    """Ask for a login on loopback too."""
    allowed_hosts: list[HostName] = Field([])
    """The names, without ports, under which browsers may reach the console."""
    public_url: str | None = Field(None, pattern=r"^https?://[\w.:\[\]-]+/?$")
    """The console's address for the links in notifications, such as `https://furnaces.example`.
    Unset: the first of `allowed_hosts`, or else this machine."""
    scrape_token: SecretStr | None = Field(None, min_length=16)
    """A bearer token that opens `/metrics` and nothing else."""
    session: Duration = Field(timedelta(hours=13), gt=timedelta(), le=timedelta(days=365))
    """How long an operator's or admin's login lasts. A viewer's lasts a year, for wall screens."""
    timezone: ZoneInfo = ZoneInfo("UTC")
    """The zone in which pages, figures and workbooks show times. The API and CSV give UTC."""
    stale_after: dict[str, Duration] = Field({})
    """By monitor, the data age that counts as stale, such as `{wall: 5m}`.
    Unset: 30m for `profile` and `silicon`, 2h for `caster` and `strip`, 2d for `fleet`."""

    @property
    def needs_login(self) -> bool:
        return self.require_login or self.behind_proxy or not is_loopback(self.host)

    def require_protection(self, *, has_accounts: bool) -> None:
        if self.needs_login and not has_accounts:
            raise InputError(
                f"http: on {self.host} everyone must log in, and there are no accounts: "
                "add one with `furnacewatch users add NAME --role admin`"
            )
        if not (is_loopback(self.host) or self.tls or self.behind_proxy):
            raise InputError(
                f"http: on {self.host} passwords would travel in the clear: "
                "set http.tls, or http.behind_proxy if a proxy ends TLS"
            )

    def url(self, port: int) -> str:
        """Where this machine reaches the console."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return self._url(host, port)

    def link(self, path: str) -> str:
        """Where people reach a page of the console."""
        if self.public_url:
            return self.public_url.rstrip("/") + path
        own = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host
        host = next(iter(self.allowed_hosts), own)
        return (f"https://{host}" if self.behind_proxy else self._url(host, self.port)) + path

    def _url(self, host: str, port: int) -> str:
        return f"{'https' if self.tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
