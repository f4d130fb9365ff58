"""Commands that run a processing line."""

import json
import signal
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import crabsight
from crabsight.cli import options
from crabsight.cli.console import never_blocking
from crabsight.core.errors import CrabsightError


def line(
    source: Annotated[
        str | None, Argument(help="A camera's number, genicam:SERIAL, an rtsp:// address, a video, or a folder.")
    ] = None,
    settings: options.LineSettings = None,
    model: options.Model = None,
    calibration: options.Calibration = None,
    json_file: Annotated[Path | None, Option("--json", help="Write the JSON lines here, not to the console.")] = None,
    target: options.Target = None,
    triggered: Annotated[bool | None, Option("--triggered", help="Give results only when the PLC asks.")] = None,
    modbus_port: Annotated[int | None, Option(help="Serve Modbus TCP here; 502 is usual.")] = None,
    tcp_port: Annotated[int | None, Option(help="Serve the ASCII protocol for robots here.")] = None,
    host: Annotated[str | None, Option(help="The address to serve on. By default, this computer only.")] = None,
    mqtt: Annotated[str | None, Option(help="A broker for counts and status, as mqtt://host/topic.")] = None,
    trace: Annotated[Path | None, Option(help="The SQLite file of the trace. A camera has one by default.")] = None,
    keep: Annotated[Path | None, Option(help="Keep unsure frames and a sample of the rest in this folder.")] = None,
    monitor: Annotated[Path | None, Option(help="A folder through which `crabsight serve` can watch.")] = None,
    demo: Annotated[bool, Option("--demo", help="Try it all on a drawn belt, with a simulated PLC.")] = False,
    crabs: Annotated[int, Option(min=1, help="How many the demo draws.")] = 10,
) -> None:
    """Give one result for each crab on a belt: where to pick it, or which gate it takes."""
    from crabsight.conveyor.demo import demo_line
    from crabsight.conveyor.json_log import recorded
    from crabsight.conveyor.line import Line
    from crabsight.conveyor.settings import load_settings

    if demo and (settings or source):
        raise CrabsightError("--demo takes no source or settings file, so that no drawn pick can reach a real robot.")
    chosen = load_settings(
        settings,
        source=source,
        model=model,
        calibration=calibration,
        json_file=json_file,
        target=target,
        triggered=triggered,
        modbus_port=0 if demo and modbus_port is None else modbus_port,
        tcp_port=tcp_port,
        host=host,
        mqtt=mqtt,
        trace=trace,
        keep=keep,
        monitor=monitor,
    )
    results = demo_line(chosen, crabs) if demo else Line(chosen).run()
    # As a service manager stops it. That is how a camera's run ends, but a video's is then unfinished.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0 if chosen.is_live or demo else 128 + signal.SIGTERM))
    with never_blocking():
        for _ in recorded(results, chosen):
            pass


def plc(
    port: Annotated[int, Option(min=1, max=65535, help="The line's Modbus port.")] = 502,
    host: str = "127.0.0.1",
    trigger_every: Annotated[
        float | None, Option(min=0.01, help="Seconds between triggers, for a triggered line.")
    ] = None,
) -> None:
    """Act as a PLC: read and acknowledge a line's results, and print them as JSON lines."""
    for result in filter(None, crabsight.simulate_plc(port, host, trigger_every=trigger_every)):
        print(json.dumps(result), flush=True)
