"""Letting a phone in: a second listener, on this computer's address on the network, that opens only when asked."""

import asyncio
import ipaddress
import secrets
import socket
import threading
from typing import Any

import psutil
import segno
import uvicorn
from fastapi import APIRouter
from starlette.types import ASGIApp

from crabsight.core.i18n import tr
from crabsight.web.guard import Guard
from crabsight.web.refusals import RefusalError


def listen(host: str, port: int) -> socket.socket:
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms for an acknowledgement
    return listener


def guarded_server(app: ASGIApp, token: str | None, host: str) -> uvicorn.Server:
    config = uvicorn.Config(
        Guard(app, token, host),
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=2,
    )
    return uvicorn.Server(config)


def run_server(server: uvicorn.Server, listener: socket.socket) -> None:
    """Not on Windows' default loop, which stops listening for good after one failed accept."""
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        runner.run(server.serve([listener]))


def network_addresses() -> list[str]:
    """This computer's private IPv4 addresses, with those that Wi-Fi routers hand out first."""
    is_up = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    found = [
        ipaddress.IPv4Address(own.address)
        for name, addresses in psutil.net_if_addrs().items()
        for own in addresses
        if name in is_up and own.family == socket.AF_INET
    ]
    usable = [str(own) for own in found if own.is_private and not (own.is_loopback or own.is_link_local)]
    return sorted(usable, key=lambda address: (not address.startswith("192.168."), address.startswith("172.")))


class PhoneAccess:
    def __init__(self, app: ASGIApp, link: str | None, port: int) -> None:
        """`link` is that of a page that was opened to the network from the start.

        It takes `port` if it can: a phone's browser keeps unsent changes only for the same address and port.
        """
        self._port = port
        self._app, self._lasting, self._lock = app, link, threading.Lock()
        self._server: uvicorn.Server | None = None
        self._address: str | None = None
        self._link = link

    def describe(self) -> dict[str, Any]:
        code = self._link and segno.make(self._link).svg_data_uri(scale=6, light="white")
        others = [own for own in network_addresses() if own != self._address] if self._server else []
        return {"link": self._link, "qr_code": code, "can_close": bool(self._server), "other_addresses": others}

    def open(self, address: str | None) -> None:
        with self._lock:
            if self._lasting or (self._server and address in {None, self._address}):
                return
            if not (chosen := [own for own in network_addresses() if address in {None, own}]):
                raise RefusalError(409, tr("This computer is on no local network. Join the phone's Wi-Fi first."))
            self.close()
            try:
                listener = listen(chosen[0], self._port)
            except OSError:
                listener = listen(chosen[0], 0)
            token = secrets.token_urlsafe(16)
            self._address, self._server = chosen[0], guarded_server(self._app, token, chosen[0])
            self._link = f"http://{chosen[0]}:{listener.getsockname()[1]}/?token={token}"
            threading.Thread(target=run_server, args=[self._server, listener], daemon=True).start()

    def close(self) -> None:
        if self._server:
            self._server.should_exit = True
        self._server, self._address, self._link = None, None, self._lasting


def phone_routes(access: PhoneAccess) -> APIRouter:
    router = APIRouter(prefix="/api/phone", tags=["phone"])

    @router.post("")
    def open_to_phones(address: str | None = None) -> dict[str, Any]:
        """Listen on the local network too, for whoever has the link."""
        access.open(address)
        return access.describe()

    @router.delete("", status_code=204)
    def close_to_phones() -> None:
        access.close()

    return router
