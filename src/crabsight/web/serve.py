"""Put the page together, and serve it."""

import mimetypes
import secrets
import signal
import socket
import sys
import threading
import time
import webbrowser
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import segno
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect

import crabsight
from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import PathLike, as_paths, write_file
from crabsight.core.i18n import LANGUAGES, catalogue, tr
from crabsight.core.locks import BusyError, locked_folder
from crabsight.core.scope import hold, job_scope
from crabsight.runtime.sources import MEDIA_SUFFIXES
from crabsight.web.guard import is_loopback, refusal_response
from crabsight.web.inspecting import inspect_routes
from crabsight.web.installing import Installation, can_train, installation_routes
from crabsight.web.jobs import Jobs
from crabsight.web.labelling import labelling_routes
from crabsight.web.models import Models
from crabsight.web.phone import PhoneAccess, guarded_server, listen, phone_routes, run_server
from crabsight.web.refusals import RefusalError, for_the_page, language_of, reason_for
from crabsight.web.surveying import survey_routes
from crabsight.web.teaching import teaching_routes
from crabsight.web.training import training_routes
from crabsight.web.watching import Watch, line_routes

_LINK_FILE = ".link"


@job_scope()
def serve(
    port: int = 8000,
    host: str = "127.0.0.1",
    *,
    home: PathLike | None = None,
    models: PathLike | Sequence[PathLike] = (),
    monitor: PathLike | None = None,
    open_browser: bool = False,
) -> None:
    """Serve until Ctrl-C. What the page makes is kept in `home`. Any `host` but loopback needs an access token."""
    folder = Path.home() / "crabsight-data" if home is None else Path(home).absolute()
    try:
        hold(locked_folder(folder))
    except BusyError:
        _open_the_running_page(folder, open_browser=open_browser)
        return
    try:
        listener = listen(host, port)
    except OSError, UnicodeError:
        raise CrabsightError(
            tr(
                "Cannot listen on {host}:{port}. Choose another --port, and a --host of this computer.",
                host=host,
                port=port,
            )
        ) from None
    token = None if is_loopback(host) else secrets.token_urlsafe(16)
    shown = f"[{host}]" if ":" in host else host
    if host in {"0.0.0.0", "::", ""}:
        shown = socket.gethostbyname(socket.gethostname())
    if token and is_loopback(shown):
        listener.close()
        raise CrabsightError("Give --host as this computer's own address on the network, such as 192.168.1.20.")
    link = f"http://{shown}:{listener.getsockname()[1]}/" + (f"?token={token}" if token else "")
    write_file(folder / _LINK_FILE, link.partition("?")[0])
    watch = Watch(folder / "line" if monitor is None else Path(monitor), folder / "demo-line")
    with listener, application(folder, as_paths(models), watch, token and link, port) as app:
        log.info(tr("Open {link} in a browser. Surveys and models are kept in {folder}", link=link, folder=folder))
        if token:
            segno.make(link).terminal(sys.stderr, border=2, compact=True)  # which needs no ANSI codes
            log.warning("Anyone on this network who has that link can use the page. It is not encrypted.")
        if open_browser:
            webbrowser.open(link)
        if threading.current_thread() is threading.main_thread():  # so that what the page has started ends with it
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        run_server(guarded_server(app, token, host), listener)


def _open_the_running_page(home: Path, *, open_browser: bool) -> None:
    """As on a second double click. Two servers in one home would each take the other's jobs for interrupted."""
    time.sleep(1)  # for one that has only just taken the lock
    link = (home / _LINK_FILE).read_text("utf-8")
    message = tr("The page of {home} is running already, at {link}", home=home, link=link)
    if not open_browser:
        raise CrabsightError(message)
    log.info(message)
    webbrowser.open(link)


@contextmanager
def application(
    home: Path, given: Sequence[Path], watch: Watch, phone_link: str | None, port: int = 0
) -> Iterator[FastAPI]:
    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(title="crabsight", version=crabsight.__version__, docs_url=None, redoc_url=None)
    phones = PhoneAccess(app, phone_link, port)

    @app.get("/api/about", tags=["detect"])
    def about() -> dict[str, Any]:
        """Whether training is installed, and the QR code for phones if the page is open to the network."""
        return {"can_train": can_train(), "suffixes": sorted(MEDIA_SUFFIXES), **phones.describe()}

    @app.get("/api/catalogues", tags=["detect"])
    def catalogues() -> dict[str, dict[str, str]]:
        """For each language, what it has for each English text."""
        return {language: catalogue(language) for language in LANGUAGES}

    def explain(request: Request, error: Exception) -> Response:
        status, reason = 400 if isinstance(error, CrabsightError) else 500, reason_for(error)
        if isinstance(error, RefusalError):
            status = error.status_code
        elif isinstance(error, RequestValidationError):
            fields = ", ".join(dict.fromkeys(str(own["loc"][-1]) for own in error.errors()))
            status, reason = 422, tr("That value cannot be used ({fields}). Check it and try again.", fields=fields)
        return refusal_response(request, status, for_the_page(reason, home)[language_of(request)])

    for kind in (RefusalError, CrabsightError, RequestValidationError, ClientDisconnect, OSError, Exception):
        app.add_exception_handler(kind, explain)
    mimetypes.add_type("text/javascript", ".js")  # Windows often has it as plain text, which browsers refuse to run
    with ExitStack() as stack:
        surveys, trainings = (stack.enter_context(closing(Jobs(home, kind))) for kind in ("surveys", "trainings"))
        labellings, teachings = (
            stack.enter_context(closing(Jobs(home, kind, open_ended=True))) for kind in ("labellings", "teachings")
        )
        stack.callback(watch.set_demo, running=False)
        stack.callback(phones.close)
        models = Models(given, [teachings, trainings])
        for router in (
            inspect_routes(models),
            teaching_routes(teachings, labellings),
            survey_routes(surveys, models),
            labelling_routes(labellings, models),
            training_routes(trainings, labellings),
            installation_routes(Installation()),
            line_routes(watch),
            phone_routes(phones),
        ):
            app.include_router(router)
        app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
        yield app
