"""Commands for a processing line."""

import json
import re
import signal
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import crabsight
from crabsight.cli import options
from crabsight.cli.console import print_table
from crabsight.core.errors import CrabsightError, log


def calibrate(
    out: Annotated[Path | None, Option(help="The calibration file to write.")] = None,
    points: Annotated[Path | None, Option(help="A CSV of points that the robot touched: u,v,x_mm,y_mm.")] = None,
    image_size: Annotated[str | None, Option(help="Of the camera's frames, as 1280x960.")] = None,
    board_photo: Annotated[Path | None, Option(help="The board lying on the belt, seen by the fixed camera.")] = None,
    lens_photos: Annotated[
        Path | None, Option(help="A folder of 15 to 30 photos of the board at several tilts.")
    ] = None,
    tail_height_mm: Annotated[float, Option(help="How far a tail lies above the calibrated plane.")] = 0,
    camera_height_mm: Annotated[float | None, Option(help="Above that plane. Lens photos make it needless.")] = None,
    print_board: Annotated[Path | None, Option(help="Only write the board to this PDF.")] = None,
    squares: Annotated[str, Option(help="The board's squares, across by down.")] = "10x7",
    square_mm: float = 25,
    marker_share: Annotated[float, Option(help="A marker's side, in sides of a square.")] = 0.75,
    dictionary: Annotated[str, Option(help="The board's ArUco dictionary.")] = "4X4_250",
) -> None:
    """Tie the camera's pixels to the robot's millimetres."""
    from crabsight.calibration.board import Board

    board = Board(_pair("--squares", squares), square_mm, marker_share, dictionary.upper().removeprefix("DICT_"))
    if print_board:
        if print_board.suffix.lower() != ".pdf":
            raise CrabsightError(
                f"{print_board}: the board is a PDF, so that it prints at its true size. Name it .pdf."
            )
        board.print_to(print_board)
        log.info(f"Wrote {print_board}. Print it at 100 % and glue it to something flat.")
        return
    if out is None:
        raise CrabsightError("Name the calibration file with --out, or start with --print-board board.pdf.")
    measured = crabsight.calibrate(
        out,
        points=points,
        image_size=_pair("--image-size", image_size) if image_size else None,
        board_photo=board_photo,
        lens_photos=lens_photos or (),
        board=board,
        tail_height_mm=tail_height_mm,
        camera_height_mm=camera_height_mm,
    )
    if errors := measured["error_mm"]:
        print_table([["Error on points left out", "Median", "95th percentile", "Worst"], ["mm", *errors.values()]])
    log.info(f"Wrote {out}, in the {measured['millimetres_of']}'s millimetres. See {out.with_suffix('.errors.png')}")


def line(
    source: Annotated[
        str | None, Argument(help="A camera's number, an rtsp:// address, a video, or a folder to watch.")
    ] = None,
    settings: Annotated[Path | None, Option(help="A TOML file. Flags override it.")] = None,
    model: options.Model = None,
    calibration: Annotated[Path | None, Option(help="The file that `crabsight calibrate` wrote.")] = None,
    json_file: Annotated[Path | None, Option("--json", help="Write the JSON lines here, not to the console.")] = None,
    target: Annotated[str | None, Option(help="hinge, or box-centre for a model without points.")] = None,
    triggered: Annotated[bool | None, Option("--triggered", help="Give results only when the PLC asks.")] = None,
    modbus_port: Annotated[int | None, Option(help="Serve Modbus TCP here; 502 is usual.")] = None,
    tcp_port: Annotated[int | None, Option(help="Serve the ASCII protocol for robots here.")] = None,
    host: Annotated[str | None, Option(help="The address to serve on. By default, this computer only.")] = None,
    mqtt: Annotated[str | None, Option(help="A broker for counts and status, as mqtt://host/topic.")] = None,
    keep: Annotated[Path | None, Option(help="Keep unsure frames and a sample of the rest in this folder.")] = None,
    monitor: Annotated[Path | None, Option(help="A folder through which `crabsight serve` can watch.")] = None,
    demo: Annotated[bool, Option("--demo", help="Try it all on a drawn belt, with a simulated PLC.")] = False,
    crabs: Annotated[int, Option(min=1, help="How many the demo draws.")] = 10,
) -> None:
    """Give one result for each crab on a belt: where to pick it, or which gate it takes."""
    from crabsight.conveyor.demo import demo_line
    from crabsight.conveyor.line import Line
    from crabsight.conveyor.results import recorded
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
        keep=keep,
        monitor=monitor,
    )
    results = demo_line(chosen, crabs) if demo else Line(chosen).run()
    # As a service manager stops it. That is how a camera's run ends, but a video's is then unfinished.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0 if chosen.is_live or demo else 128 + signal.SIGTERM))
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


def _pair(option: str, text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*([1-9]\d{0,4})\s*[xX*\u00d7]\s*([1-9]\d{0,4})\s*", text)):
        raise CrabsightError(f"{option} is {text!r}. Give two whole numbers with an x between them.")
    return int(match[1]), int(match[2])
