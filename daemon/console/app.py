"""The routes put together, and how a failure is answered."""

from importlib.metadata import version
from typing import Any

import sqlalchemy as sa
import structlog
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.store.database import describe
from furnacewatch.daemon.console import history_pages, pages, refusals
from furnacewatch.daemon.console.access import identify
from furnacewatch.daemon.console.api import (
    bulk,
    decisions,
    exports,
    figures,
    handover,
    history,
    inspections,
    logs,
    models,
    operations,
    plant,
    sessions,
    similar,
    what_if,
)
from furnacewatch.daemon.console.api.shapes import Problem
from furnacewatch.daemon.console.context import Context

_REFUSAL: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "description": "Refused. `detail` says why.",
        "content": {"application/json": {"schema": Problem.model_json_schema()}},
    }
}


def create_app(context: Context) -> FastAPI:
    # FastAPI's own documentation pages would load scripts from the internet.
    app = FastAPI(
        title="furnacewatch", version=version("furnacewatch"), docs_url=None, redoc_url=None
    )
    app.state.context = context
    api: dict[str, Any] = {"prefix": "/api/v1", "responses": _REFUSAL}
    strict = Depends(refusals.known_parameters)
    modules = (
        inspections,
        decisions,
        bulk,
        plant,
        models,
        figures,
        history,
        similar,
        what_if,
        handover,
        logs,
        exports,
        operations,
    )
    for module in modules:
        app.include_router(module.router, dependencies=[Depends(identify), strict], **api)
    app.include_router(sessions.router, dependencies=[strict], **api)
    for shown in (pages, history_pages):
        app.include_router(shown.router, include_in_schema=False)
    app.mount("/static", pages.static_files())
    refused = (HTTPException, RequestValidationError, InputError)
    for failure in (*refused, sa.exc.DBAPIError, sa.exc.TimeoutError):
        app.add_exception_handler(failure, _explain)
    return app


async def _explain(request: Request, error: Exception) -> Response:
    status, headers = 503, None
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, InputError):
        status, detail = 422, str(error)
    elif isinstance(error, RequestValidationError):
        status, detail = 422, refusals.worded(error.errors()[0]).encode(errors="replace").decode()
    else:
        assert isinstance(error, sa.exc.SQLAlchemyError)
        structlog.get_logger().warning("request failed", cause=describe(error))
        detail = "the store does not answer"
    if request.url.path.startswith("/api/"):
        return JSONResponse({"detail": detail}, status, headers)
    return pages.failure(request, status, detail)
