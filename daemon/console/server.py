"""Listen, once it is safe to."""

import os
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog
import uvicorn
from starlette.types import ASGIApp

from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.store.accounts import has_accounts
from furnacewatch.connectors.store.database import Store, plain_errors
from furnacewatch.daemon.config.http import Http
from furnacewatch.daemon.config.loading import Config
from furnacewatch.daemon.console.context import Context
from furnacewatch.daemon.console.probes import create_service
from furnacewatch.daemon.live.status import Status


@contextmanager
def serve(config: Config, store: Store, status: Status) -> Iterator[Callable[[Config], None]]:
    """Listen in a thread for the length of the block."""
    http = config.http
    with plain_errors(store), store.read() as connection:
        http.require_protection(has_accounts=has_accounts(connection))
    context = Context(config, store, status)
    server = uvicorn.Server(_settings(create_service(context), http))
    listener = _listen(http)
    thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    thread.start()
    structlog.get_logger().info("listening", url=http.url(listener.getsockname()[1]))
    try:
        yield context.reconfigure
    finally:
        server.should_exit = True
        thread.join(5)


def _settings(app: ASGIApp, http: Http) -> uvicorn.Config:
    settings = uvicorn.Config(
        app,
        log_config=None,
        lifespan="off",
        ws="none",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=20,
        timeout_graceful_shutdown=3,
        ssl_certfile=http.tls.certificate if http.tls else None,
        ssl_keyfile=http.tls.key if http.tls else None,
        ssl_keyfile_password="-",  # or OpenSSL would ask the terminal for one
    )
    try:
        settings.load()
    except OSError as error:
        unreadable = isinstance(error, ssl.SSLError)
        why = "not a PEM certificate and its key" if unreadable else error.strerror
        files = f"{settings.ssl_certfile}, {settings.ssl_keyfile}"
        raise InputError(f"http.tls: {files}: {why}") from None
    return settings


def _listen(http: Http) -> socket.socket:
    family = socket.AF_INET6 if ":" in http.host else socket.AF_INET
    try:
        listener = socket.create_server((http.host, http.port), family=family)
    except OSError as error:
        why = (
            error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        )
        advice = "choose another with http.host and http.port, or `demo --port`"
        raise InputError(
            f"http: cannot listen on {http.host}:{http.port}: {why}: {advice}"
        ) from None
    # Connections inherit this. Without it each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
