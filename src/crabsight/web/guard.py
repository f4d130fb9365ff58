"""Who may talk to the server, and how much they may send."""

import hmac
import ipaddress
import socket
from html import escape
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crabsight.core.i18n import tr, translate
from crabsight.web.refusals import RefusalError, language_of

PHOTO_MEGABYTES, VIDEO_MEGABYTES = 100, 4000
_JSON_MEGABYTES, _FORM_MEGABYTES = 10, 1  # for any other request, and for a multipart envelope
_COOKIE = "crabsight-token"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; style-src 'self' 'unsafe-inline'; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def is_loopback(host: str) -> bool:
    return host == "localhost" or bool((address := _address(host)) and address.is_loopback)


def refusal_response(request: HTTPConnection, status: int, text: str) -> Response:
    """`text` is in the request's language. A browser that comes for the page itself gets one to read."""
    if request.url.path.startswith("/api/") and "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"detail": text}, status)
    head = '<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    return HTMLResponse(f"{head}<h3>{escape(text)}</h3>", status)


def _refused(request: HTTPConnection, status: int, message: str) -> Response:
    return refusal_response(request, status, translate(message, language_of(request)))


class Guard:
    """Without a `token` only this computer's own names are answered, which stops a web page that rebinds its name."""

    def __init__(self, app: ASGIApp, token: str | None, host: str) -> None:
        self._app, self._token = app, token
        self._names = {host.lower(), name := socket.gethostname().lower(), f"{name}.local"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request, received = HTTPConnection(scope), 0
        takes_photo = scope["path"] in {"/api/detect", "/api/preview"}
        megabytes = VIDEO_MEGABYTES if scope["method"] == "PUT" else PHOTO_MEGABYTES if takes_photo else _JSON_MEGABYTES
        limit = (megabytes + _FORM_MEGABYTES) * 10**6
        too_large = RefusalError.too_large(request.query_params.get("name", "").strip() or tr("A file"), megabytes)

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > limit:
                raise too_large
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        response = self._turn_away(request)
        if response is None and int(request.headers.get("content-length", 0)) > limit:
            response = _refused(request, 413, too_large.detail)
        await (response or self._app)(scope, counted, with_headers)

    def _turn_away(self, request: HTTPConnection) -> Response | None:
        host = request.headers.get("host", "")
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            name = ""
        own = is_loopback(name) or (self._token and (name in self._names or _address(name)))
        if not own or request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return _refused(request, 403, tr("This page only answers at its own address."))
        if not self._token:
            return None
        if self._matches(request.query_params.get("token", "")):
            # Into a cookie, so that it does not stay in the address bar. Lax, because a QR scanner is another site.
            (response := RedirectResponse("/", 303)).set_cookie(_COOKIE, self._token, httponly=True, samesite="lax")
            return response
        offered = request.headers.get("authorization", "").removeprefix("Bearer ") or request.cookies.get(_COOKIE, "")
        if self._matches(offered):
            return None
        return _refused(request, 401, tr("Scan the QR code on the computer that runs crabsight."))

    def _matches(self, offered: str) -> bool:
        return hmac.compare_digest(offered.encode(errors="replace"), (self._token or "").encode())


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None
