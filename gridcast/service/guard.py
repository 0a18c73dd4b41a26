"""What every request passes first: the token, and the limit on its size."""

import os
import secrets
from pathlib import Path

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gridcast.service.page import page_response
from gridcast_core.errors import UserError
from gridcast_core.files import read_text

TOKEN_VARIABLE, TOKEN_FILE = "GRIDCAST_TOKEN", "token"
LARGEST_BODY_BYTES = 256_000


def service_token(folder: Path) -> tuple[str, str]:
    """Return the token and where it is kept. One is made on the first start, for its owner's eyes only."""
    if token := os.environ.get(TOKEN_VARIABLE, "").strip():
        return token, TOKEN_VARIABLE
    path = folder / TOKEN_FILE
    if not (token := read_text(path).strip() if path.is_file() and path.stat().st_size else ""):
        token = secrets.token_urlsafe(32)
        try:
            path.touch(0o600)
            path.write_text(token)
        except OSError as error:
            raise UserError(f"Cannot write {path}: {error.strerror}. Or set {TOKEN_VARIABLE}.") from None
    return token, str(path)


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (scope["path"], scope["method"]) == ("/healthz", "GET"):
            return await self.app(scope, receive, send)
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        is_token = secrets.compare_digest(given.strip().encode("latin-1"), self._token)
        if not (scheme.lower() == "bearer" and is_token):
            return await _unauthorised(scope)(scope, receive, send)
        body, more = b"", True
        while more:
            message = await receive()
            body, more = body + message.get("body", b""), message.get("more_body", False)
            if len(body) > LARGEST_BODY_BYTES:
                refusal = JSONResponse({"detail": f"A body may have {LARGEST_BODY_BYTES:,} bytes."}, 413)
                return await refusal(scope, receive, send)
        # Every body is JSON, whatever type curl or a script has given it.
        MutableHeaders(scope=scope)["content-type"] = "application/json"
        unread: list[Message] = [{**message, "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self.app(scope, replay, send)


def _unauthorised(scope: Scope) -> Response:
    """The page's empty shell asks for the token itself."""
    detail = "Send the service's token, as Authorization: Bearer TOKEN."
    response = page_response("gridcast") if scope["path"] == "/" else JSONResponse({"detail": detail})
    response.status_code, response.headers["WWW-Authenticate"] = 401, "Bearer"
    return response
