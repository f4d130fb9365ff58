import numpy as np
import pytest
from belts import crab_at, painted

from crabsight.conveyor.ledger import Entry, Ledger, Passage
from crabsight.runtime.appearance import Template
from crabsight.simulation.videos import SIZE


def passage(frames, start, end, epoch, y=400):
    box = np.array([end - 100, y - 100, end + 100, y + 100], float)
    return Passage(frames[0], np.array([start, y], float), frames[1], box, np.zeros(2), epoch)


def ledger_of(confirmed, last, lapsed=False):
    """It knows animal 0, whose track went on from `confirmed` to `last`."""
    (ledger := Ledger(np.array(SIZE))).show(60, painted([]), lapsed=lapsed)
    x, y = (confirmed.box[:2] + 100).astype(int).tolist()
    ledger.entries.append(Entry.of("pick", painted(crab_at(x, y=y)), last, confirmed))
    return ledger


@pytest.mark.parametrize(("y", "is_doubtful"), [(400, True), (700, False)])
def test_a_lost_crab_may_be_one_that_came_later_in_its_lane(y, is_doubtful):
    later, lost = passage((20, 30), 700, 1000, 2, y), passage((1, 10), 150, 400, 1)
    assert ledger_of(later, later).look_up(painted(crab_at(400, animal=1)), lost.box, lost) == (None, is_doubtful)


def test_a_crab_is_known_although_its_track_slipped_far_ahead():
    ledger, again = (
        ledger_of(passage((1, 10), 150, 300, 1), passage((1, 30), 150, 1100, 2)),
        passage((40, 60), 150, 400, 3),
    )
    assert ledger.look_up(painted(crab_at(400)), again.box, again)[0] is ledger.entries[0]


@pytest.mark.parametrize("lapsed", [True, False])
def test_a_crab_far_ahead_may_have_run_back_only_while_frames_were_missed(lapsed):
    ahead, again = passage((1, 30), 150, 1100, 1), passage((40, 60), 150, 400, 2)
    known, _ = ledger_of(ahead, ahead, lapsed).look_up(painted(crab_at(400)), again.box, again)
    assert (known is not None) == lapsed


def test_a_crab_that_is_leaving_now_may_be_one_that_was_lost_a_while_ago():
    leaving, lost = passage((1, 60), 150, SIZE[0] - 50, 2), passage((20, 30), 150, 400, 1)
    ledger = ledger_of(passage((1, 10), 150, 300, 1), leaving)
    assert ledger.look_up(painted(crab_at(400)), lost.box, lost)[0] is ledger.entries[0]


def test_templates_that_share_a_crop_correlate_as_they_do_alone():
    pictures, box = [painted(crab_at(400, animal=animal)) for animal in range(3)], np.array([300, 300, 500, 500.0])
    templates = [
        Template(picture, box + grown * np.array([-1, -1, 1, 1]), round_span=True)
        for picture in (*pictures, np.zeros_like(pictures[0]))
        for grown in (0, 1, 20)
    ]
    together = Template.correlations(templates, pictures[1], box)
    assert together.tolist() == [template.correlation(pictures[1], box) for template in templates]
    assert (together > 0.8).tolist() == 3 * [False] + 3 * [True] + 6 * [False]


def test_a_dark_crab_is_known_although_a_hand_lay_on_its_edge():
    before, after = passage((1, 10), 150, 400, 1), passage((40, 60), 150, 400, 2)
    touched = (dark := painted(crab_at(400)) // 4).copy()
    touched[:, 480:] = 214, 160, 130
    (ledger := Ledger(np.array(SIZE))).show(60, dark, lapsed=False)
    ledger.entries.append(Entry.of("pick", touched, before, before))
    assert ledger.look_up(dark, after.box, after) != (None, False)
