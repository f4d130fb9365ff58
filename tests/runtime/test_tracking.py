import numpy as np
import pytest
from helpers import detections

from crabsight.runtime.tracking import Tracker
from crabsight.surveys.counting import TankCounter, has_passed

SIZE = np.array([1000, 600])


def at(x, y=300, label="female", score=0.9, side=100):
    return label, np.clip([x - side / 2, y - side / 2, x + side / 2, y + side / 2], 0, [*SIZE, *SIZE]), score


def follow(frames, patience=2):
    tracker, ended = Tracker(0.5, patience), []
    for index, rows in enumerate(frames):
        ended += tracker.step(detections(*rows), SIZE, index / 10)[1]
    return tracker, ended + tracker.finish()


def test_a_track_whose_class_flickers_is_one_crab_of_its_usual_class():
    _, (track,) = follow([at(100 + 20 * step, label="male" if step % 5 == 0 else "female")] for step in range(30))
    assert (track.label, track.unsure) == ("female", False)
    _, (track,) = follow([at(100 + 20 * step, label="male" if step % 2 else "female")] for step in range(30))
    assert track.unsure


def test_glimpses_and_weak_detections_are_no_crabs():
    assert follow([[at(100)], [at(900)], [], [], [], [], [], [at(500)]])[1] == []
    assert follow([[at(100, score=0.3)]] * 20)[1] == []


def test_crabs_keep_their_tracks_on_a_belt_that_moves_more_than_a_body_a_frame():
    crabs = [(-150 * index, 100 + 170 * index % 450) for index in range(40)]
    frames = [[at(x + 130 * step, y) for x, y in crabs if -40 < x + 130 * step < 1040] for step in range(2, 60)]
    tracker, ended = follow(frames)
    assert len(ended) == 40
    assert tracker.travel[0] > 5000


@pytest.mark.parametrize(
    ("path", "passed"),
    [
        ([100, 300, 480, 520, 480, 300, 100], False),
        ([100, 480, 520, 480, 520, 480, 520, 900], True),
        ([600, 900], False),
    ],
    ids=["walks back", "wobbles, then passes", "appears beyond"],
)
def test_a_crab_passes_once_or_not_at_all(path, passed):
    places = np.interp(np.arange(0, len(path) - 0.99, 0.05), range(len(path)), path)
    _, (track,) = follow([at(x)] for x in places)
    assert has_passed(track, SIZE, np.array([1, 0]), from_start=False, to_end=False) == passed


def test_a_tank_counts_crabs_that_take_turns_to_hide_and_not_a_brief_phantom():
    tracker, tank_counter = Tracker(0.5, 2), TankCounter()
    for frame in range(200):
        shown = [at(150 * crab + 100) for crab in range(5) if crab != frame // 8 % 5]
        tracker.step(
            detections(*shown, *[at(500, 80)] * (100 <= frame < 103 or (frame > 103 and frame % 15 == 0))),
            SIZE,
            frame / 10,
        )
        tank_counter.add(frame / 10, tracker.tracks)
    assert len(tank_counter.population()) == 5


def test_state_does_not_grow_with_the_number_of_crabs():
    tracker, tank_counter, count = Tracker(0.5, 2), TankCounter(), 0
    for frame in range(3000):
        rows = [at(x) for x in range(frame * 60 % 300, 1000, 300)]
        count += len(tracker.step(detections(*rows), SIZE, frame / 10)[1])
        tank_counter.add(frame / 10, tracker.tracks)
    assert count == pytest.approx(600, abs=2)
    assert len(tracker.tracks) <= 5
    assert len(tank_counter._undecided) <= 22
