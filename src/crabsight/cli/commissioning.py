"""Commands for setting a line up, signing it off and answering for it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import crabsight
from crabsight.cli import options
from crabsight.cli.console import print_table, save_json
from crabsight.core.errors import CrabsightError, log

if TYPE_CHECKING:
    from crabsight.calibration.board import Board


def calibrate(
    out: Annotated[Path | None, Option(help="The calibration file to write.")] = None,
    points: Annotated[
        Path | None, Option(help="A spreadsheet of points that the robot touched: u,v,x_mm,y_mm.")
    ] = None,
    image_size: Annotated[str | None, Option(help="Of the camera's frames, as 1280x960.")] = None,
    board_photo: Annotated[Path | None, Option(help="The board lying on the belt, seen by the fixed camera.")] = None,
    lens_photos: Annotated[
        Path | None, Option(help="A folder of 15 to 30 photos of the board at several tilts.")
    ] = None,
    tail_height_mm: Annotated[float, Option(help="How far a tail lies above the calibrated plane.")] = 0,
    camera_height_mm: Annotated[float | None, Option(help="Above that plane. Lens photos make it needless.")] = None,
    print_board: Annotated[Path | None, Option(help="Only write the board to this PDF.")] = None,
    squares: options.Squares = "10x7",
    square_mm: float = 25,
    marker_share: options.MarkerShare = 0.75,
    dictionary: options.Dictionary = "4X4_250",
) -> None:
    """Tie the camera's pixels to the robot's millimetres."""
    board = _board(squares, square_mm, marker_share, dictionary)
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
        image_size=options.size("--image-size", image_size) if image_size else None,
        board_photo=board_photo,
        lens_photos=lens_photos or (),
        board=board,
        tail_height_mm=tail_height_mm,
        camera_height_mm=camera_height_mm,
    )
    if errors := measured["error_mm"]:
        print_table([["Error on points left out", "Median", "95th percentile", "Worst"], ["mm", *errors.values()]])
    log.info(f"Wrote {out}, in the {measured['millimetres_of']}'s millimetres. See {out.with_suffix('.errors.png')}")


def camera(
    source: Annotated[str | None, Argument(help="As for `line`. Without one, the cameras are listed.")] = None,
    settings: options.LineSettings = None,
    producer: Annotated[Path | None, Option(help="The camera maker's .cti file, if it is not found.")] = None,
    exposure_us: float | None = None,
    gain_db: float | None = None,
    image_size: Annotated[str | None, Option(help="To ask a USB camera for, as 1280x960.")] = None,
    seconds: Annotated[float | None, Option(min=0, help="By default, until Ctrl-C.")] = None,
    view: Annotated[Path | None, Option(help="Keep the latest picture in this .jpg file.")] = None,
    save: Annotated[Path | None, Option(help="Save photos here whenever the board rests in a new pose.")] = None,
    count: Annotated[int, Option(min=1, help="Of those photos.")] = 20,
    squares: options.Squares = "10x7",
    marker_share: options.MarkerShare = 0.75,
    dictionary: options.Dictionary = "4X4_250",
) -> None:
    """List cameras, or show one's focus, exposure and motion blur and save calibration photos."""
    from crabsight.conveyor.camera_check import BoardPhotos, list_cameras, readings
    from crabsight.conveyor.settings import load_settings
    from crabsight.core.files import write_file
    from crabsight.core.photos import encode_jpeg

    if not (source or settings):
        print_table(cameras := list_cameras(producer))
        if not cameras:
            log.info("No camera was found. A network camera is named by its rtsp:// address.")
        return
    if view and view.suffix.lower() != ".jpg":
        raise CrabsightError(f"{view}: the picture's name must end in .jpg.")
    chosen = load_settings(settings, source=source)
    given = {
        name: value
        for name, value in {"producer": producer, "exposure_us": exposure_us, "gain_db": gain_db}.items()
        if value is not None
    }
    if given:
        chosen = load_settings(
            settings, source=source, camera=(chosen.camera.model_dump() if chosen.camera else {}) | given
        )
    if not chosen.source:
        raise CrabsightError(f"{settings}: names no source. Give the camera as an argument.")
    photos = save and BoardPhotos(save, _board(squares, 25, marker_share, dictionary))
    for reading in readings(chosen, options.size("--image-size", image_size) if image_size else None, seconds):
        print(reading.describe(), flush=True)
        if view:
            write_file(view, encode_jpeg(reading.frame.pixels))
        if photos and (path := photos.offer(reading.frame.pixels)):
            log.info(f"Saved {path}, {len(photos.poses)} of {count}.")
            if len(photos.poses) == count:
                return
    if photos and not photos.poses:
        log.error("The board was never seen at rest, so no photo was saved. Check the light and --squares.")


def accept(
    source: Annotated[Path | None, Argument(help="Labelled photos from the line's camera, or a video of it.")] = None,
    labels: Annotated[Path | None, Option(help="A video's labelled frames. By default, those beside it.")] = None,
    settings: options.LineSettings = None,
    model: options.Model = None,
    calibration: options.Calibration = None,
    target: options.Target = None,
    tolerance_mm: Annotated[float, Option(help="A pick further from its label is wrong.")] = 5,
    tolerance_deg: Annotated[float, Option(help="The same for its heading.")] = 15,
    board_photo: Annotated[Path | None, Option(help="The board at the height of a tail, to recheck by.")] = None,
    points: Annotated[Path | None, Option(help="Newly touched points at that height, to recheck by.")] = None,
    squares: options.Squares = "10x7",
    square_mm: float = 25,
    marker_share: options.MarkerShare = 0.75,
    dictionary: options.Dictionary = "4X4_250",
    out: Path = Path("crabsight-acceptance.html"),
    language: Annotated[str, Option(help="Of the report: en or zh.")] = "en",
    json_file: options.Json = None,
) -> None:
    """Test a line against labelled crabs, recheck its calibration, and write a report to sign."""
    from crabsight.conveyor.acceptance.report import tables

    summary = crabsight.accept(
        source,
        labels=labels,
        settings=settings,
        model=model,
        calibration=calibration,
        target=target,
        tolerance_mm=tolerance_mm,
        tolerance_deg=tolerance_deg,
        board_photo=board_photo,
        board=_board(squares, square_mm, marker_share, dictionary),
        points=points,
        out=out,
        language=language,
    )
    for table in tables(summary):
        print_table(table)
    save_json(json_file, summary)
    log.info(f"Wrote {out}")


def replay(
    trace: Annotated[Path | None, Argument(help="By default, that of this computer's line.")] = None,
    since: Annotated[str | None, Option("--from", help="Local time, as 08:15 or '2027-01-02 08:15'.")] = None,
    until: Annotated[str | None, Option("--to")] = None,
    result_id: Annotated[int | None, Option("--id", min=1, help="Only the seconds about this result.")] = None,
    model: Annotated[Path | None, Option(help="Another model, to compare on the stored pictures.")] = None,
    out: Path = Path("crabsight-replay.html"),
    json_file: options.Json = None,
) -> None:
    """Show a period of a line's trace: its results with their pictures, and its faults."""
    summary = crabsight.replay(trace, out=out, since=since, until=until, result_id=result_id, model=model)
    compared = {"compared": summary["compared"], "differing": summary["differing"]} if model else {}
    print_table((summary["counts"] | summary["deliveries"] | {"faults": len(summary["faults"])} | compared).items())
    save_json(json_file, summary)
    log.info(f"Wrote {out}")


def _board(squares: str, square_mm: float, marker_share: float, dictionary: str) -> Board:
    from crabsight.calibration.board import Board

    return Board(options.size("--squares", squares), square_mm, marker_share, dictionary.upper().removeprefix("DICT_"))
