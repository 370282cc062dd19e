"""Log in and out."""

from datetime import timedelta
from typing import Annotated

import sqlalchemy as sa
import structlog
from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import StringConstraints

from furnacewatch.connectors.durations import millis
from furnacewatch.connectors.store import accounts, audit
from furnacewatch.connectors.store.accounts import users
from furnacewatch.daemon.console import passwords
from furnacewatch.daemon.console.access import COOKIE, Viewer
from furnacewatch.daemon.console.api.shapes import Answer, Given, Name
from furnacewatch.daemon.console.context import Console, Context

router = APIRouter(tags=["access"])
_VIEWER_SESSION = timedelta(days=365)


class Credentials(Given):
    name: Name
    password: Annotated[str, StringConstraints(max_length=passwords.LONGEST)]


class Identity(Answer):
    name: str
    role: str


@router.post("/login")
def log_in(console: Console, request: Request, response: Response, given: Credentials) -> Identity:
    """Get a session cookie. Five failures hold a name back at that address for five minutes."""
    address = _address(console, request)
    if not console.attempts.admit(given.name, address):
        wait = {"Retry-After": str(passwords.WINDOW_SECONDS)}
        raise HTTPException(429, "too many failed logins: wait five minutes", wait)
    with console.store.read() as connection:
        user = connection.execute(sa.select(users).filter_by(name=given.name)).first()
    if not passwords.matches(user.password_hash if user else None, given.password) or not user:
        # A name that is not a user's may be a password typed in the wrong field.
        structlog.get_logger().warning("login failed", user=user and user.name, address=address)
        raise HTTPException(401, "wrong name or password", {"WWW-Authenticate": "Bearer"})
    console.attempts.forgive(given.name, address)
    lasts = millis(_VIEWER_SESSION if user.role == "viewer" else console.config.http.session)
    with console.store.write() as connection:
        secret = accounts.open_session(connection, user.name, lasts)
        audit.record(connection, user.name, "login", f"from {address}")
    secure = request.headers.get("origin", str(request.url)).startswith("https:")
    response.set_cookie(COOKIE, secret, lasts // 1000, secure=secure, httponly=True)
    return Identity.model_validate(user)


@router.post("/logout", status_code=204)
def log_out(console: Console, request: Request, response: Response) -> None:
    """End the session."""
    if secret := request.cookies.get(COOKIE):
        with console.store.write() as connection:
            accounts.close_session(connection, secret)
    response.delete_cookie(COOKIE)


@router.get("/me")
async def who_am_i(account: Viewer) -> Identity:
    """Your name and role."""
    return Identity.model_validate(account)


def _address(console: Context, request: Request) -> str:
    """Only the last forwarded address is the proxy's own word."""
    forwarded = request.headers.getlist("x-forwarded-for")
    if forwarded and console.config.http.behind_proxy:
        return forwarded[-1].rsplit(",", 1)[-1].strip()[:64]
    return request.client.host if request.client else ""
