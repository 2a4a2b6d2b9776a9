"""Access control: Host and Origin checks, the token, and body size limits."""

from __future__ import annotations

import secrets
import socket
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from showonce.errors import InputError
from showonce.studio.errors import create_error_response

MIN_TOKEN_LENGTH = 16
MAX_JSON_BYTES = 32_000_000
MAX_IMAGE_BYTES = 700_000_000  # 100 megapixels of uncompressed 16-bit colour fit
MAX_UPLOAD_BYTES = 2_000_000_000
_BODY_LIMITS = {"/api/find": MAX_IMAGE_BYTES, "/api/motion": MAX_IMAGE_BYTES, "/api/files": MAX_UPLOAD_BYTES}
_COOKIE = "showonce_token"
_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


def _parse_address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _parse_address(name)
    return address.is_loopback if address else name == "localhost"


@dataclass(frozen=True)
class AccessPolicy:
    """Where the studio listens. `names` are further host names by which it may be reached."""

    host: str = "127.0.0.1"
    token: str | None = None
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.token is None and (self.names or not _is_loopback(self.host)):
            raise InputError(
                f"other computers could reach the studio at {(*self.names, self.host)[0]}, so it needs a token: "
                "give --token, or set SHOWONCE_TOKEN"
            )
        token = self.token
        if token is not None and not (len(token) >= MIN_TOKEN_LENGTH and token.isascii() and token.isprintable()):
            raise InputError(f"a token is {MIN_TOKEN_LENGTH} or more ASCII characters")

    def is_own_host(self, host_header: str) -> bool:
        """Reject a foreign name that resolves to this computer, which is DNS rebinding."""
        is_bracketed = host_header.startswith("[")
        name = (host_header[1:].partition("]") if is_bracketed else host_header.partition(":"))[0].lower()
        if _is_loopback(name) or self.token is None:
            return _is_loopback(name)
        return bool(_parse_address(name)) or name in map(str.lower, (self.host, socket.gethostname(), *self.names))

    def accepts_token(self, token: str) -> bool:
        return self.token is None or secrets.compare_digest(token.encode(errors="replace"), self.token.encode())


class AccessMiddleware:
    """ASGI middleware in front of everything, the page's own files included."""

    def __init__(self, app: ASGIApp, access: AccessPolicy) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        limit, received_bytes = _BODY_LIMITS.get(scope["path"], MAX_JSON_BYTES), 0

        async def receive_within_limit() -> Message:
            nonlocal received_bytes
            message = await receive()
            received_bytes += len(message.get("body", b""))
            if received_bytes > limit:
                raise HTTPException(413, _format_size_error(limit))
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        handler = self._check_request(HTTPConnection(scope), limit) or self._app
        await handler(scope, receive_within_limit, send_with_headers)

    def _check_request(self, request: HTTPConnection, limit: int) -> Response | None:
        headers, is_page = request.headers, request.scope["path"] == "/"
        host = headers.get("host", "")
        if not self._access.is_own_host(host):
            return create_error_response(
                403, "the Host is not a name of this studio; use its address, or add --allow-host NAME"
            )
        is_foreign_origin = headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}")
        # An image or script that another site embeds has no Origin. A link to the page itself is harmless.
        is_embedded = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not is_page
        if is_foreign_origin or is_embedded:
            return create_error_response(403, "requests from other web pages are refused")
        if self._access.token and is_page and self._access.accepts_token(request.query_params.get("token", "")):
            redirect = RedirectResponse("/", 303)  # takes the token out of the address bar
            redirect.set_cookie(_COOKIE, self._access.token, httponly=True, samesite="lax")
            return redirect
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        if not self._access.accepts_token(bearer or request.cookies.get(_COOKIE, "")):
            response = create_error_response(401, "open /?token=TOKEN, or send the header Authorization: Bearer TOKEN")
            response.headers["www-authenticate"] = "Bearer"
            return response
        if int(headers.get("content-length", 0)) > limit:
            return create_error_response(413, _format_size_error(limit))
        return None


def _format_size_error(limit: int) -> str:
    return f"this request may carry at most {limit / 1e6:g} MB; copy larger files into the project directory"
