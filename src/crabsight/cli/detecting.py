"""Commands that run a model."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import crabsight
from crabsight.cli import options
from crabsight.cli.console import never_blocking, print_table, save_json
from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import results_to


def demo(out: Annotated[Path, Option(help="Folder for the pictures and results.")] = Path("crabsight-demo")) -> None:
    """Run the bundled model on drawn crabs."""
    rows: list[list[object]] = [["Photo", "Found", "Score", "Hinge"]]
    for record in crabsight.demo(out):
        for detection in record["detections"]:
            hinge = "{:.0f}, {:.0f}".format(*detection["points"]["hinge"]) if "points" in detection else ""
            rows.append([Path(record["source"]).name, detection["label"], f"{detection['score']:.2f}", hinge])
    print_table(rows)
    log.info(f"Pictures and detections.jsonl are in {out}. Drawn crabs show that it runs, not how accurate it is.")


def detect(
    sources: Annotated[list[Path], Argument(metavar="SOURCE...", help="Photos, folders and videos.")],
    model: options.Model = None,
    json_file: Annotated[Path | None, Option("--json", help="Write the JSON lines here, not to the console.")] = None,
    out: Annotated[Path | None, Option(help="Folder for annotated pictures and videos.")] = None,
    min_score: Annotated[float | None, Option(min=0, max=1, help="By default, the model's own threshold.")] = None,
    backend: options.Backend = None,
    threads: options.Threads = 0,
) -> None:
    """Find crabs, and print one JSON line for each photo or frame."""
    from crabsight.runtime.detect import stream_records

    detector, count = crabsight.Detector(model, backend=backend, threads=threads), 0
    with results_to(json_file) as file:
        for record in stream_records(sources, detector, out, min_score):
            print(json.dumps(record), file=file, flush=json_file is None)
            count += 1
        if not count:
            raise CrabsightError("No photo or frame could be read.")


def evaluate(
    model: Annotated[str, Argument(metavar="MODEL", help='A model.onnx, "bundled", "general" or "spsd".')],
    data: options.Data,
    json_file: options.Json = None,
    report: Annotated[Path, Option(help="Where the HTML report goes.")] = Path("crabsight-evaluation.html"),
    split: Annotated[
        str | None, Option(help="train, valid, test or all. By default test, else valid, else all.")
    ] = None,
    backend: options.Backend = None,
    images: options.Images = None,
    encoding: options.Encoding = None,
    split_file: options.SplitFile = None,
) -> None:
    """Score a model on labelled photos."""
    from crabsight.evaluation.report import accuracy_table, points_table

    detector = crabsight.Detector(model, backend=backend)
    reading = crabsight.Reading(images, encoding, split_file)
    summary = crabsight.evaluate(detector, data, split=split, report=report, reading=reading)
    save_json(json_file, summary)
    print_table(accuracy_table(summary))
    print_table(points_table(summary))
    log.info(f"{summary['photos']} photos (split: {summary['split']}), threshold {summary['threshold']}. See {report}")


def serve(
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    host: Annotated[
        str, Option(help="This computer's address on the network, to let phones in with a QR code.")
    ] = "127.0.0.1",
    model: Annotated[list[Path] | None, Option(help="A model.onnx to offer; may be repeated.")] = None,
    home: Annotated[
        Path | None, Option(help="Where surveys and models are kept. By default, ~/crabsight-data.")
    ] = None,
    monitor: Annotated[Path | None, Option(help="The --monitor folder of a line. By default, HOME/line.")] = None,
    open_browser: Annotated[bool, Option("--open", help="Open the page in a browser.")] = False,
) -> None:
    """Serve a page for teaching, surveying, labelling, training and watching a line, in Chinese and English."""
    with never_blocking():
        crabsight.serve(port, host, home=home, models=model or (), monitor=monitor, open_browser=open_browser)


def bench(
    photos: Annotated[list[Path] | None, Argument(help="Your own photos. By default, drawn 1280x960 frames.")] = None,
    model: options.Model = None,
    json_file: options.Json = None,
    seconds: Annotated[float, Option(min=0, help="How long to time each back end.")] = 3,
    threads: options.Threads = 0,
) -> None:
    """Time a model on this computer, from a frame in memory to its detections."""
    results = crabsight.bench(model, photos or (), seconds=seconds, threads=threads)
    save_json(json_file, results)
    header = ["Back end", "Precision", "Median ms", "99th percentile ms", "Frames a second"]
    print_table([header, *([*result.values(), round(1000 / result["median_ms"])] for result in results)])
