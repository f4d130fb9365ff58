"""Counts and status over MQTT. Picks never go this way, because a broker may repeat or delay a message."""

import json
import ssl
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from crabsight.conveyor.protocols.interface import LineProtocol, LineState
from crabsight.core.i18n import tr

_GRACE = 3.0  # seconds to connect in, at the start


class MqttPublisher(LineProtocol):
    peer, takes_results = "broker", False

    def __init__(self, line: LineState, settings: Mapping[str, Any]) -> None:
        super().__init__(line, settings)
        parts = urlsplit(settings["mqtt"])
        self._topic, self._started = unquote(parts.path).strip("/") or "crabsight", time.perf_counter()
        self._session, self._numbers = round(time.time()), count(1)
        self._client = client = Client(CallbackAPIVersion.VERSION2, settings["mqtt_client_id"])
        self._refusal: str | None = None
        client.on_connect, client.on_connect_fail = self._on_answer, self._on_no_answer
        if parts.username:
            client.username_pw_set(unquote(parts.username), parts.password and unquote(parts.password))
        if secure := parts.scheme == "mqtts":
            client.tls_set(settings["mqtt_ca"])
        client.will_set(f"{self._topic}/status", json.dumps({"state": "offline"}), qos=1, retain=True)
        client.reconnect_delay_set(1, 4)
        client.max_queued_messages_set(8)
        client.connect_async(
            parts.hostname or "", parts.port or (8883 if secure else 1883), keepalive=settings["mqtt_keepalive_s"]
        )

    async def start(self) -> None:
        self._client.loop_start()

    @property
    def problem(self) -> str | None:
        is_down = not self._client.is_connected() and time.perf_counter() - self._started > _GRACE
        return self._refusal or (tr("The MQTT broker cannot be reached") if is_down else None)

    def _on_answer(
        self, _client: Client, _data: object, _flags: object, reason: ReasonCode, _properties: object
    ) -> None:
        self._refusal = (
            tr(
                "The MQTT broker refuses the login ({reason}). Check the user, password and mqtt_client_id",
                reason=str(reason),
            )
            if reason.is_failure
            else None
        )

    def _on_no_answer(self, _client: Client, _data: object) -> None:
        is_untrusted = isinstance(
            sys.exception(), ssl.SSLCertVerificationError
        )  # paho calls this while it handles that
        self._refusal = (
            tr("The MQTT broker's certificate is not trusted. Check its name, and mqtt_ca") if is_untrusted else None
        )

    def publish(self, status: dict[str, Any], *, last: bool = False) -> None:
        """Totals rather than increments, so that a lost or repeated message changes no sum."""
        if not self._client.is_connected():
            return
        event = {"event": f"{self._session}-{next(self._numbers)}"}
        totals = {name: status.get(name, {}) for name in ("counts", "classes")}
        for topic, message in (("counts", totals), ("status", {name: status[name] for name in status.keys() - totals})):
            sent = self._client.publish(f"{self._topic}/{topic}", json.dumps(event | message), qos=1, retain=True)
        if last:
            with suppress(RuntimeError, ValueError):  # the broker went away meanwhile
                sent.wait_for_publish(1)
            self._client.disconnect()
            self._client.loop_stop()  # waits until that is sent, or the broker would announce the will
