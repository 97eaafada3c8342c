"""Refusing every request that does not come from the page itself."""

import re

from fastapi.datastructures import Headers
from fastapi.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..io import MAX_BYTES

# Any other host name could come from DNS rebinding.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")


class SameOriginGuard:
    """ASGI middleware that checks requests and websockets before the app sees them."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_unframeable(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = [*message.get("headers", []), (b"x-frame-options", b"DENY")]
                message = {**message, "headers": headers}
            await send(message)

        refusal = None if scope["type"] == "lifespan" else _check(Headers(scope=scope))
        if refusal is None:
            await self.app(scope, receive, send_unframeable)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await refusal(scope, receive, send)


def _check(headers: Headers) -> PlainTextResponse | None:
    host = headers.get("host", "")
    # Links, images and frames carry no Origin, but browsers say where they are from.
    if (
        not _LOOPBACK.fullmatch(host)
        or headers.get("origin") not in (None, f"http://{host}")
        or headers.get("sec-fetch-site") not in (None, "none", "same-origin")
    ):
        return PlainTextResponse(
            "skpatchcode answers no other site. Paste the address that it printed "
            "into the browser's address bar.",
            403,
        )
    is_chunked = "transfer-encoding" in headers
    if is_chunked or int(headers.get("content-length", 0)) > MAX_BYTES:
        return PlainTextResponse(
            f"An upload must state a size of at most {MAX_BYTES // 2**30} GiB.", 413
        )
    return None
