"""Belts of made-up detections, for the line's decisions."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
from helpers import detections

from crabsight.conveyor.decision import Decider
from crabsight.conveyor.demo import flat_calibration
from crabsight.conveyor.settings import load_settings
from crabsight.conveyor.sources.interface import Frame
from crabsight.core.classes import ObjectClass, class_from_name
from crabsight.core.detections import Detections
from crabsight.core.keypoints import TAIL_POINTS
from crabsight.runtime.model_info import ModelInfo, PreprocessConfig
from crabsight.simulation.videos import SIZE

BODIES = tuple(map(class_from_name, ("back", "female", "male")))
TAIL = ObjectClass("tail", "part", points=TAIL_POINTS)
GATES = {"female": {"gate": 1, "at_mm": 900}, "male": {"gate": 2, "at_mm": 1200}, "back": {"gate": 0, "at_mm": 900}}


def crab_at(x, label="female", tail=True, turned=False, y=400, animal=0):
    points = [[x, y + 90], [x, y]]
    rows = [
        (label, np.clip([x - 100, y - 100, x + 100, y + 100], 0, [*SIZE, *SIZE]), 0.9, np.full((2, 2), np.nan), animal)
    ] * (label is not None)
    return rows + [("tail", [x - 40, y, x + 40, y + 90], 0.9, points[::-1] if turned else points)] * (
        tail and 50 < x < 1230
    )


def painted(rows):
    """Each body's box is filled with its animal's own pattern."""
    pixels = np.zeros((*SIZE[::-1], 3), np.uint8)
    for _, (x0, y0, x1, y1), _, _, animal in (row for row in rows if len(row) == 5):
        pattern = np.random.default_rng(animal).integers(256, size=(10, 10, 3), dtype=np.uint8)
        pixels[y0:y1, x0:x1] = cv2.resize(pattern, (200, 200))[: y1 - y0, : x1 - x0]
    return pixels


def decide(
    frames, classes=(*BODIES, TAIL), area=None, interval=1 / 25, pause=0, counts=None, unproposed=(), **settings
):
    """`frames` holds detections, or None where the camera fails. It pauses before the 20th."""
    calibration = flat_calibration(SIZE, 0.25)
    calibration = calibration if area is None else replace(calibration, area=np.array(area))
    detector = SimpleNamespace(
        info=ModelInfo(classes, PreprocessConfig(192, 192, (16,))),
        body_span=lambda _, box: box.reshape(2, 2) * (1, 0),
        at=lambda *_: Detections.of(unproposed, [0.9] * len(unproposed), ["back"] * len(unproposed)),
    )
    decider = Decider(detector, load_settings(None, **settings), calibration)
    decisions = []
    for index, rows in enumerate(frames):
        if rows is None:
            decisions += decider.stop(fault=True)
        else:
            frame = Frame(
                index, index * interval + pause * (index >= 20), 0, painted(rows), encoder=counts and counts[index]
            )
            decisions += decider.see(frame, detections(*(row[:4] for row in rows)))
            decisions += decider.answer() if "triggered" in settings else []
    return [decision.result for decision in decisions + decider.stop(fault=False)]


def passing(**options):
    return [
        crab_at(x, **{name: value(x) if callable(value) else value for name, value in options.items()})
        for x in range(-60, 1360, 40)
    ]


def queue(travels, pitch=500, count=4, alike=False):
    """Crabs 0 to `count`, on a belt that has moved by each of `travels`. Each has a place of its own across it."""
    places = [[(travel - pitch * animal, animal) for animal in range(count)] for travel in travels]
    return [
        [
            row
            for x, animal in own
            if -90 < x < 1370
            for row in crab_at(x, y=400 + animal, animal=0 if alike else animal)
        ]
        for own in places
    ]


def animals_picked(results):
    return [round(result["pixel"][1]) - 490 if result["status"] == "pick" else result["reason"] for result in results]
