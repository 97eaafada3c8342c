"""Serving the page on the loopback interface."""

import socket
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from fastapi import FastAPI, Response
from nicegui import app, ui
from starlette.requests import ClientDisconnect
from threadpoolctl import threadpool_limits

from ._guard import SameOriginGuard
from ._page import LOGO, Page
from ._pictures import router
from ._work import warnings_on_page


def serve(data: Path | None = None, *, port: int = 8080, show: bool = True) -> None:
    """Serve the page to this computer only, until interrupted.

    Call it once per process.

    Parameters
    ----------
    data : Path, default=None
        Anything that :func:`~skpatchcode.io.load_images` reads. None opens on
        scikit-image's photographs.
    port : int, default=8080
        Zero takes any free port. The address is printed.
    show : bool, default=True
        Whether to open the page in a browser.

    Raises
    ------
    OSError
        If ``data`` does not exist, or the port is taken.
    """
    path = None if data is None else Path(data).expanduser().absolute()
    if path is not None:
        path.stat()
    with (
        _listen(port) as listener,
        # Idle BLAS threads spin, which slows the browser. The encoders do not need
        # them, since they run their own threads.
        threadpool_limits(1, "blas"),
        warnings_on_page(),
        suppress(KeyboardInterrupt),
    ):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        scratch = TemporaryDirectory(prefix="skpatchcode-")
        app.on_shutdown(scratch.cleanup)
        # The page reports an upload that is cut off, so the terminal need not.
        app.add_exception_handler(
            ClientDisconnect, lambda *_: Response(status_code=400)
        )

        @ui.page("/")
        def index() -> None:
            Page(path, Path(scratch.name))

        site = FastAPI(openapi_url=None)
        site.include_router(router)
        ui.run_with(
            site,
            title="skpatchcode",
            favicon=LOGO,
            language="en-US",
            tailwind=False,
            reconnect_timeout=60,
            gzip_middleware_factory=None,
            show_welcome_message=False,
        )
        print(f"skpatchcode is at {url} (Ctrl+C stops it)", flush=True)
        if show:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        config = uvicorn.Config(
            SameOriginGuard(site), log_level="warning", ws_per_message_deflate=False
        )
        uvicorn.Server(config).run([listener])


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise OSError(
            f"Cannot listen on port {port}: {error}. Choose another port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener
