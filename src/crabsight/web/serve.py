"""Put the page together, and serve it."""

import mimetypes
import secrets
import socket
import sys
import webbrowser
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import segno
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles

import crabsight
from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import PathLike, as_paths
from crabsight.web.guard import Guard, is_loopback, refusal_response
from crabsight.web.inspecting import Models, inspect_routes
from crabsight.web.jobs import Jobs
from crabsight.web.surveying import survey_routes
from crabsight.web.training import can_train, training_routes
from crabsight.web.watching import Watch, line_routes
from crabsight.web.wording import RefusalError


def serve(
    port: int = 8000,
    host: str = "127.0.0.1",
    *,
    home: PathLike | None = None,
    models: PathLike | Sequence[PathLike] = (),
    monitor: PathLike | None = None,
    open_browser: bool = False,
) -> None:
    """Serve until Ctrl-C. Surveys and trainings are kept in `home`. Any `host` but loopback needs an access token."""
    folder = Path.home() / "crabsight-data" if home is None else Path(home).absolute()
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, UnicodeError):
        raise CrabsightError(
            f"Cannot listen on {host}:{port}. Choose another --port, and a --host of this computer."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms for an acknowledgement
    token = None if is_loopback(host) else secrets.token_urlsafe(16)
    shown = f"[{host}]" if ":" in host else host
    if host in {"0.0.0.0", "::", ""}:
        shown = socket.gethostbyname(socket.gethostname())
    if token and is_loopback(shown):
        listener.close()
        raise CrabsightError("Give --host as this computer's own address on the network, such as 192.168.1.20.")
    link = f"http://{shown}:{listener.getsockname()[1]}/" + (f"?token={token}" if token else "")
    watch = Watch(folder / "line" if monitor is None else Path(monitor), folder / "demo-line")
    with listener, application(folder, as_paths(models), watch, token and link) as app:
        log.info(f"Open {link} in a browser. Surveys and models are kept in {folder}")
        if token:
            segno.make(link).terminal(sys.stderr, border=2)
            log.warning("Anyone on this network who has that link can use the page. It is not encrypted.")
        if open_browser:
            webbrowser.open(link)
        config = uvicorn.Config(
            Guard(app, token, host),
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        uvicorn.Server(config).run([listener])


@contextmanager
def application(home: Path, given: Sequence[Path], watch: Watch, phone_link: str | None) -> Iterator[FastAPI]:
    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(title="crabsight", version=crabsight.__version__, docs_url=None, redoc_url=None)

    @app.get("/api/about", tags=["detect"])
    def about() -> dict[str, Any]:
        """Whether training is installed, and the QR code for phones if the page is open to the network."""
        return {
            "can_train": can_train(),
            "qr_code": phone_link and segno.make(phone_link).svg_data_uri(scale=6, light="white"),
        }

    def explain(request: Request, error: Exception) -> Response:
        return refusal_response(request, RefusalError("failed", reason=str(error)))

    app.add_exception_handler(RefusalError, refusal_response)
    app.add_exception_handler(CrabsightError, explain)
    mimetypes.add_type("text/javascript", ".js")  # Windows often has it as plain text, which browsers refuse to run
    with closing(Jobs(home / "surveys")) as surveys, closing(Jobs(home / "trainings")) as trainings:
        models = Models(given, trainings)
        for router in (
            inspect_routes(models),
            survey_routes(surveys, models),
            training_routes(trainings),
            line_routes(watch),
        ):
            app.include_router(router)
        app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
        try:
            yield app
        finally:
            watch.set_demo(running=False)
