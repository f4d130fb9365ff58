import cv2
import numpy as np
import pytest
from belts import GATES, animals_picked, crab_at, decide, passing, queue
from hypothesis import given
from hypothesis import strategies as st

import crabsight
from crabsight.conveyor.demo import flat_calibration
from crabsight.conveyor.encoder import EncoderLog, count_difference, wrapped
from crabsight.conveyor.mount import MountWatch
from crabsight.conveyor.settings import load_settings
from crabsight.conveyor.sources.interface import Frame
from crabsight.conveyor.travel import Travel
from crabsight.core.files import write_file
from crabsight.simulation.crab import DrawnCrab, draw_crab

ENCODER = {"mm_per_count": 0.25}  # a count a pixel
BOX = np.array([[0, 0, 60, 60.0]])


def texture(seed, width=4000, grain=8):
    cells = np.random.default_rng(seed).integers(60, 200, (480 // grain, width // grain, 3), dtype=np.uint8)
    return cv2.resize(cells, (width, 480))


@given(st.integers(-(2**33), 2**33), st.integers(-30_000, 30_000), st.sampled_from([16, 32]))
def test_a_step_is_the_same_across_a_counters_wrap(count, step, bits):
    assert count_difference(wrapped(count + step, bits), wrapped(count, bits), bits) == step


def test_the_count_at_an_exposure_lies_between_the_plcs_writes():
    log = EncoderLog(16)
    for tick in range(10):
        log.hear(5 + tick / 50, (65_500 + 10 * tick) % 2**16)
    assert [log.count_at(clock) for clock in (4.9, 5.01, 5.09, 5.2, 6)] == [None, 65_505, 9, 64, None]


@pytest.mark.parametrize(
    "travels",
    [[*range(0, 2200, 150)], [*range(0, 1600, 40), *range(1600, 300, -40), *range(300, 2200, 40)]],
    ids=["over half a pitch a frame", "reversing"],
)
def test_an_encoder_tells_apart_crabs_that_look_alike(travels):
    counts = [wrapped(2**31 - 500 + travel, 32) for travel in travels]
    results = decide(queue(travels, pitch=230, alike=True), counts=counts, encoder=ENCODER)
    assert animals_picked(results) == [0, 1, 2, 3]
    assert [result["encoder"] for result in results] == [counts[result["frame"]] for result in results]


def test_a_crab_that_turns_while_hidden_is_not_picked_again():
    travels = range(100, 1200, 10)
    frames = [crab_at(x) if x < 300 else [] if x < 700 else crab_at(x, animal=7) for x in travels]
    assert animals_picked(decide(frames, counts=travels, encoder=ENCODER)) == [0, "it may have had its result"]


@pytest.mark.parametrize(
    "counts", [[None] * 80, [-travel for travel in range(0, 2900, 40)]], ids=["silent", "backwards"]
)
def test_nothing_is_picked_by_an_encoder_that_fails(counts):
    results = decide(queue(range(0, 2900, 40)), counts=counts, encoder=ENCODER)
    assert (len(results), {result["reason"] for result in results[1:]}) == (4, {"the encoder failed"})


def test_a_gate_falls_due_at_a_count():
    sorting = {"gates": GATES}
    (result,) = decide(passing(label="male"), counts=range(5000, 9000, 40), encoder=ENCODER, sorting=sorting)
    assert (result["gate"], result["delay_ms"]) == (2, None)
    assert result["gate_count"] - result["encoder"] == (1200 - result["x_mm"]) * 4


def weighed(path, rows=None):
    widths = np.linspace(40, 70, 9)
    rows = rows or [
        f"{width},{factor * width**3},{sex}" for sex, factor in (("公", 5e-4), ("F", 4e-4)) for width in widths
    ]
    write_file(path, "\n".join(["壳宽(mm),体重(g),性别", *rows]).encode("gbk"))
    return path


@pytest.mark.parametrize(("label", "grams", "gate"), [("male", 62.5, 5), ("female", 50, 4)])
@pytest.mark.parametrize("bound", ["from_g", "from_mm"])
def test_gates_go_by_sex_and_size_band(tmp_path, label, grams, gate, bound):
    bands = [
        {"gate": 4, "at_mm": 900},
        {"gate": 5, "at_mm": 950, bound: 60 if bound == "from_g" else 50},
        {"gate": 6, "at_mm": 999, bound: 70},
    ]
    sorting = {"belt_speed": 250, "gates": GATES | {label: bands}}
    (result,) = decide(passing(label=label), sorting=sorting, weights=weighed(tmp_path / "weighed.csv"))
    assert (result["size_mm"], result["grams"], result["gate"]) == (50, grams, gate if bound == "from_g" else 5)


def test_no_weight_is_guessed_beyond_the_weighed_crabs(tmp_path):
    sheet = weighed(tmp_path / "small.csv", [f"{width},{width**3 / 2000}" for width in range(20, 30)])
    sorting = {
        "belt_speed": 250,
        "gates": GATES | {"female": [{"gate": 4, "at_mm": 0}, {"gate": 5, "at_mm": 0, "from_g": 9}]},
    }
    (result,) = decide(passing(), sorting=sorting, weights=sheet)
    assert (result["status"], result["grams"], result["gate"]) == ("unsure", None, 0)
    with pytest.raises(crabsight.CrabsightError, match=r"power 0\.3"):
        decide([], weights=weighed(sheet, [f"{width**3 / 2000},{width}" for width in range(20, 30)]))


def travelled(pictures, recognised):
    """The shifts along x that the picture alone gives, where crabs confirm 12 px in the first `recognised` frames."""
    travel, shifts = Travel(load_settings(None), flat_calibration((640, 480), 1)), []
    for index, pixels in enumerate(pictures):
        shift = travel.expect(Frame(index, index / 25, 0, np.ascontiguousarray(pixels)), BOX)
        travel.advance(np.array([12.0, 0]) if index < recognised else None, BOX)
        shifts.append(None if shift is None else round(shift[0] / 4) * 4)
    return shifts[recognised:]


def test_the_belts_texture_carries_on_once_crabs_have_confirmed_it():
    belt = texture(0)
    moving = [belt[:, 2000 - 12 * index :][:, :640] for index in range(15)]
    assert travelled(moving, 10) == [12] * 5
    assert travelled(moving, 3) == [None] * 12
    assert travelled([belt[:, :640]] * 15, 10) == [None] * 5  # still rails about a smooth belt
    hand = [belt[:, 2000 + 70 * index :][:, :640] for index in range(5)]
    assert travelled(moving[:10] + hand, 10) == [None] * 5


def railed(index, bump=0, crab_every=0):
    pixels, rails = texture(0)[:, 3000 - 20 * (index % 140) :][:, :640].copy(), texture(1, 640, 16)
    pixels[:70], pixels[-70:] = rails[:70], rails[-70:]
    for number in range(-40, 1) if crab_every else ():
        if -200 < (x := 20 * index + crab_every * number - 200) < 840:
            draw_crab(pixels, DrawnCrab(x, 240, 150, 50 * number, "male", seed=-number), 0)
    return np.roll(pixels, bump, axis=1)


def test_a_bumped_camera_is_noticed_in_this_run_and_the_next():
    def moved_after(watch, bumps, hidden=False):
        for second, bump in enumerate(bumps):
            pixels = railed(second * 7, bump)
            pixels[:, : 400 * hidden] = 150
            watch.see(Frame(second, 100 * len(bumps) + second, 0, pixels), np.array([140 * second, 0]))
        return watch.has_moved

    stored = []
    assert not moved_after(MountWatch(None, stored.append), [0] * 20)
    assert moved_after(MountWatch(None, stored.append), [0] * 12 + [6] * 4)
    assert moved_after(MountWatch(stored[0], stored.append), [6] * 4)
    assert not moved_after(MountWatch(stored[0], stored.append), [6] * 4 + [0])
    assert not moved_after(MountWatch(stored[0], stored.append), [0] * 6, hidden=True)


def test_a_line_picks_nothing_after_its_camera_has_moved(caplog):
    frames = ((index / 8, railed(index, 7 * (index > 100), 500)) for index in range(170))
    results = list(crabsight.line(frames, calibration=flat_calibration((640, 480), 1)))
    assert (results[0]["status"], results[-1]["reason"]) == ("pick", "the camera has moved since it was calibrated")
    assert "Fault: the camera has moved" in caplog.text
