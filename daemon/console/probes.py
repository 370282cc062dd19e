"""The probes and the metrics, which are served from the first moment.

The console's routes take a while to build, so that waits until one of them is asked for.
"""

import threading

import sqlalchemy as sa
from fastapi import Depends, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.types import ASGIApp, Receive, Scope, Send

from furnacewatch.daemon.console.access import scraper
from furnacewatch.daemon.console.context import Context
from furnacewatch.daemon.console.guard import Guard
from furnacewatch.daemon.live.metrics import Exporter


def create_service(context: Context) -> ASGIApp:
    app, status = FastAPI(openapi_url=None), context.status
    app.state.context = context
    made_for, metrics = context.config, Exporter(context.config, context.store, status)

    @app.api_route("/healthz", methods=["GET", "HEAD"])
    async def health() -> JSONResponse:
        stall = status.stalled()
        return JSONResponse({"problems": [stall] if stall else []}, 503 if stall else 200)

    @app.api_route("/readyz", methods=["GET", "HEAD"])
    async def readiness() -> JSONResponse:
        problems = status.not_ready()
        return JSONResponse({"problems": problems}, 503 if problems else 200)

    @app.get("/metrics", dependencies=[Depends(scraper)])
    def scrape() -> Response:
        nonlocal made_for, metrics
        if (config := context.config) is not made_for:  # it has been reloaded
            metrics, made_for = Exporter(config, context.store, status), config
        return Response(metrics.scrape(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.exception_handler(sa.exc.DBAPIError)
    async def without_store(_request: Request, _error: Exception) -> JSONResponse:
        return JSONResponse({"detail": "the store does not answer"}, 503)

    app.mount("/", _Console(context))
    return Guard(app, context.config.http)


class _Console:
    def __init__(self, context: Context) -> None:
        self._context, self._building = context, threading.Lock()
        self._app: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app or await run_in_threadpool(self._build)
        await app(scope, receive, send)

    def _build(self) -> ASGIApp:
        with self._building:
            from furnacewatch.daemon.console.app import create_app

            self._app = self._app or create_app(self._context)
            return self._app
