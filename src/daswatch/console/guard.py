"""The one gate that every request passes. Nothing is open unless it is listed here."""

from __future__ import annotations

from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from daswatch.console.access import OPERATOR, Access
from daswatch.site.destinations import Console

OPEN = ("/sign-in", "/healthz", "/static/sign-in.js", "/static/console.css", "/static/icon.svg")
MOST_BODY_BYTES = 64 * 1024


class Guard:
    def __init__(self, app: ASGIApp, access: Access, settings: Console, cookie: str) -> None:
        self.app = app
        self.access = access
        self.cookie = cookie
        self.public = urlsplit(settings.public_url or "").netloc
        tiles = urlsplit(settings.tiles or "")
        images = f"{tiles.scheme}://{tiles.netloc.replace('{s}', '*')}" if settings.tiles else ""
        self.headers = {
            "Content-Security-Policy": f"default-src 'self'; img-src 'self' data: {images}; base-uri 'none'; "
            "form-action 'self'; frame-ancestors 'none'",
            "Cross-Origin-Resource-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "strict-origin",
            "Cache-Control": "no-store",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in self.headers.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        await (self._refusal(Request(scope)) or self.app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        path = request.scope["path"]
        headers = request.headers
        changes = request.method not in ("GET", "HEAD")
        user = request.state.user = self.access.user(
            request.cookies.get(self.cookie, ""), headers.get("authorization", "")
        )
        if user is None and path not in OPEN:
            return RedirectResponse("sign-in", 303) if path == "/" else _refused(401, "sign in first")
        foreign = "origin" in headers and headers["origin"].partition("://")[2] not in (
            headers.get("host"),
            self.public or None,
        )
        if foreign or (changes and headers.get("sec-fetch-site", "same-origin") != "same-origin"):
            return _refused(403, "this request comes from another site; behind a proxy, set public_url")
        if changes and path not in ("/sign-in", "/sign-out") and (user is None or user.role != OPERATOR):
            return _refused(403, "viewers cannot change anything")
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MOST_BODY_BYTES:
            return _refused(413, f"a body must state its length, which is at most {MOST_BODY_BYTES:,} bytes")
        return None


def _refused(status: int, why: str) -> Response:
    return JSONResponse({"detail": why}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)
