"""`crabsight replay`: a period of a line's trace as a report, and what another model makes of its pictures."""

import io
import json
import math
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any, TypedDict

import cv2
import numpy as np

from crabsight.calibration.mapping import Calibration
from crabsight.conveyor.observation import Observer
from crabsight.conveyor.settings import LineSettings
from crabsight.conveyor.trace_file import default_folder, open_trace
from crabsight.core.detections import Detections
from crabsight.core.drawing import annotate
from crabsight.core.errors import CrabsightError
from crabsight.core.files import PathLike
from crabsight.core.geometry import box_iou
from crabsight.core.matching import MATCH_IOU
from crabsight.core.photos import Photo, read_photo
from crabsight.core.report import Picture, Section, require_report_name, write_report
from crabsight.runtime.detector import Detector

MOST_ROWS, MOST_PICTURES, MOST_COMPARED = 2000, 120, 5000  # the latest of a period
_DIFFERENT_MM = 3
_SHOWN_SIDE = 640


class ReplaySummary(TypedDict):
    trace: str
    counts: dict[str, int]  # of the whole period, by status
    deliveries: dict[str, int]
    faults: list[dict[str, str]]  # time and text
    results: list[dict[str, Any]]  # the latest: each result's fields, `delivery`, the hashes, and any `other`
    compared: int  # results that the other model saw
    differing: int


@dataclass(frozen=True)
class _Run:
    row: sqlite3.Row
    calibration: Calibration
    observer: Observer | None  # of the other model


def replay(
    trace: PathLike | None = None,
    *,
    out: PathLike | None = "crabsight-replay.html",
    since: str | datetime | None = None,
    until: str | datetime | None = None,
    result_id: int | None = None,
    model: Detector | PathLike | None = None,
) -> ReplaySummary:
    """`trace` is by default this computer's own. Times are local unless they name a zone."""
    path, detector = Path(trace) if trace else _only_trace(), None if model is None else Detector.of(model)
    require_report_name(out)
    period = _seconds(since, -math.inf, "--from"), _seconds(until, math.inf, "--to")
    try:
        with closing(open_trace(path)) as connection:
            connection.execute("BEGIN")  # one view of a file that a line may be writing
            summary, sections = _Replay(connection, path, period, result_id, detector).read(with_pictures=bool(out))
    except sqlite3.Error as error:
        raise CrabsightError(f"{path}: the trace is damaged ({error}). Copy it again, with its -wal file.") from None
    if out:
        write_report(Path(out), "Replay of a line", sections)
    return summary


class _Replay:
    def __init__(
        self,
        connection: sqlite3.Connection,
        path: Path,
        period: tuple[float, float],
        result_id: int | None,
        detector: Detector | None,
    ) -> None:
        self._connection, self._path, self._detector = connection, path, detector
        if result_id is not None:
            if not (
                row := connection.execute("SELECT time FROM results WHERE id = ?", [min(result_id, 2**62)]).fetchone()
            ):
                raise CrabsightError(f"{path}: has no result {result_id}. It may have made room for newer ones.")
            period = row[0] - 2, row[0] + 2
        self._period, self._runs = period, dict[int, _Run]()

    def read(self, *, with_pictures: bool) -> tuple[ReplaySummary, list[Section]]:
        rows = self._select(
            "*", "results", f"ORDER BY time DESC, id DESC LIMIT {MOST_COMPARED if self._detector else MOST_ROWS}"
        )[::-1]
        events = self._select("*", "events", f"ORDER BY time DESC LIMIT {MOST_ROWS}")[::-1]
        results = [self._result(row) for row in rows]
        others = [result["other"] for result in results if "other" in result]
        summary = ReplaySummary(
            trace=str(self._path),
            counts=dict(map(tuple, self._select("status, count(*)", "results", "GROUP BY status"))),
            deliveries=dict(
                map(tuple, self._select("coalesce(delivery, 'not served'), count(*)", "results", "GROUP BY delivery"))
            ),
            faults=[{"time": _local(event["time"]), "text": event["text"]} for event in events if event["is_fault"]],
            results=results,
            compared=len(others),
            differing=sum(other["differs"] for other in others),
        )
        return summary, [*self._sections(summary, rows, events)] if with_pictures else []

    def _select(self, columns: str, table: str, ending: str) -> list[sqlite3.Row]:
        return self._connection.execute(
            f"SELECT {columns} FROM {table} WHERE time BETWEEN ? AND ? {ending}", self._period
        ).fetchall()

    def _run(self, number: int) -> _Run:
        if number not in self._runs:
            row = self._connection.execute("SELECT * FROM runs WHERE run = ?", [number]).fetchone()
            calibration, settings = (
                Calibration.from_json(row["calibration"], self._path),
                LineSettings.model_validate_json(row["settings"]),
            )
            observer = Observer(self._detector.info, settings, calibration) if self._detector else None
            if observer and settings.sorting and (lacking := {*observer.crab_names} - settings.sorting.gates.keys()):
                raise CrabsightError(
                    f"That line had no gate for {min(lacking)!r}. Compare a model of the same classes."
                )
            self._runs[number] = _Run(row, calibration, observer)
        return self._runs[number]

    def _picture(self, row: sqlite3.Row) -> tuple[Photo, Detections] | None:
        select = "SELECT jpeg, detections FROM pictures WHERE picture = ?"
        if not (stored := self._connection.execute(select, [row["picture"]]).fetchone()):
            return None
        photo = Photo(read_photo(io.BytesIO(stored["jpeg"])).pixels, *self._run(row["run"]).calibration.size)
        return photo, Detections.of_records(json.loads(stored["detections"]))

    def _result(self, row: sqlite3.Row) -> dict[str, Any]:
        run = self._run(row["run"])
        result = json.loads(row["record"]) | {"delivery": row["delivery"]}
        result |= {name: run.row[name] for name in ("model_hash", "calibration_hash")}
        if self._detector and (picture := self._picture(row)):
            result["other"] = _second_opinion(result, json.loads(row["box"]), self._detector(picture[0]), run)
        return result

    def _sections(
        self, summary: ReplaySummary, rows: Sequence[sqlite3.Row], events: Sequence[sqlite3.Row]
    ) -> Iterator[Section]:
        total, results = sum(summary["counts"].values()), summary["results"]
        shown = (
            "The trace holds no result of this period."
            if not total
            else f"From {_local(rows[0]['time'])} to {_local(rows[-1]['time'])}."
        )
        cut = f"The lists hold the last {len(rows)} of {total} results. Narrow the period to see others." * (
            len(rows) < total
        )
        yield Section(
            "Summary", f"{shown} {cut}", facts={"Trace": self._path, **summary["counts"], **summary["deliveries"]}
        )
        table = [[_local(event["time"]), "Fault" if event["is_fault"] else "", event["text"]] for event in events]
        yield Section("Faults and events", "" if table else "None.", table and [["Time", "", "What happened"], *table])
        if self._detector:
            text = f"It saw one stored picture of each of {summary['compared']} results, where the line saw several. "
            text += f"{summary['differing']} differ in status or class, or by over {_DIFFERENT_MM} mm."
            changes = Counter((result["status"], result["other"]["status"]) for result in results if "other" in result)
            yield Section(
                f"Compared with {self._detector.path.name}",
                text,
                [["The line", "This model", "Results"], *([*pair, count] for pair, count in sorted(changes.items()))],
            )
        # What someone would ask about comes first.
        order = sorted(range(len(rows)), key=lambda at: (not _is_remarkable(results[at]), -at))[:MOST_PICTURES]
        pictures = [picture for at in sorted(order) if (picture := self._shown(rows[at], results[at]))]
        yield Section("Pictures", "A white frame marks the result's crab.", pictures=pictures, picture_width=330)
        heads = ["Id", "Time", "Result", "Class", "Width, mm", "Score", "Delivery"]
        yield Section(
            "Results",
            table=[
                heads,
                *(
                    [
                        row["id"],
                        _local(row["time"]),
                        _said(result),
                        result["label"] or "",
                        result["size_mm"] or "",
                        row["score"],
                        row["delivery"] or "",
                    ]
                    for row, result in zip(rows, results, strict=True)
                ),
            ],
        )
        names = ("version", "source", "model", "model_hash", "calibration_hash")
        runs = [[_local(run.row["started"]), *(run.row[name] for name in names)] for run in self._runs.values()]
        yield Section(
            "Runs", table=[["Started", "crabsight", "Source", "Model", "Model's hash", "Calibration's hash"], *runs]
        )

    def _shown(self, row: sqlite3.Row, result: dict[str, Any]) -> Picture | None:
        if not (picture := self._picture(row)):
            return None
        photo, found, box = picture[0].shrunk(_SHOWN_SIDE), picture[1], np.array(json.loads(row["box"]))
        canvas = annotate(photo, found[found.scores >= min(0.5, row["score"])], sorted({*found.labels}), scores=False)
        corners = (box.reshape(2, 2) * photo.reduction + [[-6], [6]]).round().astype(int).tolist()
        cv2.rectangle(canvas, corners[0], corners[1], (255, 255, 255), 2)
        other = f" The other model: {_said(result['other'])}." if "other" in result else ""
        return Picture.of(
            canvas, f"{row['id']}, {_local(row['time'])}: {_said(result)}; {row['delivery'] or 'not served'}.{other}"
        )


def _second_opinion(result: dict[str, Any], box: list[float], found: Detections, run: _Run) -> dict[str, Any]:
    assert run.observer
    ious = box_iou(np.array([box]), found.boxes)[0] * np.isin(found.labels, run.observer.crab_names)
    if ious.max(initial=0) < MATCH_IOU:
        return {"status": "no crab", "label": None, "x_mm": None, "y_mm": None, "reason": None, "differs": True}
    seen, label = run.observer.observe(found, int(ious.argmax())), str(found.labels[ious.argmax()])
    x, y = (None, None) if seen.status == "unsure" else run.calibration.to_mm(seen.point).round(2).tolist()
    differs = (seen.status, label) != (result["status"], result["label"])
    if not differs and x is not None and y is not None:
        differs = math.hypot(x - result["x_mm"], y - result["y_mm"]) > _DIFFERENT_MM
    return {"status": seen.status, "label": label, "x_mm": x, "y_mm": y, "reason": seen.reason, "differs": differs}


def _is_remarkable(result: dict[str, Any]) -> bool:
    is_lost = not (result["delivery"] or "delivered").startswith("delivered")
    return result["status"] == "unsure" or is_lost or result.get("other", {}).get("differs", False)


def _said(result: dict[str, Any]) -> str:
    place = "" if result["x_mm"] is None else f" at ({result['x_mm']:.1f}, {result['y_mm']:.1f}) mm"
    gate = f", gate {result['gate']}" if "gate" in result else ""
    return f"{result['status']}{place}{gate}" + (f" ({result['reason']})" if result["reason"] else "")


def _local(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(" ", "milliseconds")


def _seconds(moment: str | datetime | None, default: float, option: str) -> float:
    """A time alone is today's, and a date alone means all of that day."""
    if not isinstance(moment, str):
        return default if moment is None else moment.timestamp()
    text = moment.strip().replace("\uff1a", ":").replace("/", "-")
    with suppress(ValueError):
        return (datetime.combine(date.fromisoformat(text), time()) + timedelta(days=default > 0)).timestamp()
    with suppress(ValueError):
        return datetime.combine(date.today(), time.fromisoformat(text.zfill(5))).timestamp()
    with suppress(ValueError):
        return datetime.fromisoformat(text).timestamp()
    raise CrabsightError(f"{option} is {moment!r}. Give a time such as 08:15, 2027-01-02 or '2027-01-02 08:15'.")


def _only_trace() -> Path:
    if len(traces := sorted(default_folder().glob("*.sqlite"))) != 1:
        known = (
            f"Name one of: {', '.join(map(str, traces))}" if traces else "Name the one that the line logs at its start"
        )
        raise CrabsightError(f"{default_folder()} holds {len(traces)} traces. {known}.")
    return traces[0]
