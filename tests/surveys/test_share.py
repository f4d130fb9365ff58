import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crabsight.core.classes import class_from_name
from crabsight.core.intervals import wilson
from crabsight.core.naming import naming_record, why_no_verdict
from crabsight.surveys.corrections import corrected
from crabsight.surveys.summary import summarised
from crabsight.surveys.wording import findings

MISSES_A_FIFTH = {"precocious": [160, 200], "normal": [0, 200]}


def survey_of(precocious, normal, unsure, limit, names=("早熟母", "非早熟"), complete=True, errors=None):
    kinds = [(names[0], False)] * precocious + [(names[1], False)] * normal + [(names[1], True)] * unsure
    crabs = [
        {"id": number, "label": label, "unsure": doubt, "size_mm": None, "view": 0}
        for number, (label, doubt) in enumerate(kinds, 1)
    ]
    classes = {name: vars(class_from_name(name)) for name in names}
    order = (np.random.default_rng(0).permutation(len(crabs)) + 1).tolist()
    rest = {
        "views": [{}],
        "mode": "samples",
        "other_crabs": [],
        "hand_check": order,
        "model_errors": errors,
        "no_verdict": None,
    }
    return summarised(
        {"crabs": crabs, "classes": classes, "limit_percent": limit, "notes": [], "complete": complete} | rest
    )


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [((5, 195, 0), "pass"), ((5, 195, 10), "undecided"), ((1, 19, 0), "undecided"), ((40, 160, 10), "fail")],
)
def test_the_verdict_follows_the_interval_with_unsure_crabs_either_way(counts, verdict):
    assert survey_of(*counts, limit=10)["verdict"] == verdict
    assert survey_of(*counts, limit=10, complete=False)["verdict"] == "undecided"


def test_a_model_without_a_normal_class_gives_counts_but_no_share():
    survey = survey_of(3, 4, 0, 10, names=("早熟母", "公"))
    assert (survey["by_sex"], survey["precocious_share"], survey["verdict"]) == (
        {"female": 3, "male": 4},
        None,
        "undecided",
    )


def test_wilson_matches_a_published_example():
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Newcombe, 1998


@given(st.integers(0, 60), st.integers(1, 60), st.integers(0, 20))
def test_the_interval_holds_the_share_and_only_widens_with_unsure_crabs(precocious, normal, unsure):
    share = survey_of(precocious, normal, unsure, None)["precocious_share"]
    assert 0 <= share["low"] <= share["percent"] <= share["high"] <= 100
    for some in (0, unsure):
        settled = survey_of(precocious + some, normal + unsure - some, 0, None)["precocious_share"]
        assert share["low"] <= settled["low"] <= settled["high"] <= share["high"]


def truth_of(number):
    """Of 500 crabs, the first 80 are called precocious, and 20 more are missed."""
    return "早熟母" if number <= 100 else "非早熟"


def test_measured_error_rates_correct_the_share():
    share = (survey := survey_of(80, 420, 0, None, errors=MISSES_A_FIFTH))["precocious_share"]
    assert (share["percent"], share["low"] < 20 < share["high"] < 26) == (20, True)
    assert "no hand check" in " ".join(findings(survey, "en"))


def test_only_an_unbroken_run_of_the_random_order_is_a_hand_check():
    survey = survey_of(80, 420, 0, None)
    order = survey["hand_check"]
    chosen = corrected(survey, {number: truth_of(number) for number in order[1:200]})
    checked = corrected(chosen, {order[0]: truth_of(order[0])})
    assert (chosen["share_basis"]["method"], checked["share_basis"]["checked"]) == ("as counted", 200)
    share, alone = checked["precocious_share"], wilson(sum(number <= 100 for number in order[:200]), 200)
    assert share["low"] < 20 < share["high"] < share["low"] + 100 * (alone[1] - alone[0])


def test_with_every_crab_judged_the_share_is_the_persons():
    survey = corrected(
        survey_of(0, 500, 0, None, errors=MISSES_A_FIFTH), {number: truth_of(number) for number in range(1, 501)}
    )
    assert [*survey["precocious_share"].values()] == pytest.approx([20, *np.multiply(wilson(100, 500), 100)], abs=0.3)


def test_chosen_corrections_are_not_corrected_for_again():
    survey = survey_of(80, 420, 0, None, errors=MISSES_A_FIFTH)
    found = [
        corrected(survey, dict.fromkeys(range(81, last), "早熟母"))["precocious_share"]["percent"]
        for last in (91, 101, 111)
    ]
    assert found == [20, 20, 22]


def test_the_crabs_that_are_said_to_settle_a_batch_do():
    more = survey_of(6, 94, 0, 10)["to_settle"]["crabs"]
    assert survey_of(round(0.06 * (100 + more)), round(0.94 * (100 + more)), 0, 10)["verdict"] == "pass"
    assert f"About {more} more crabs" in findings(survey_of(6, 94, 0, 10), "en")[-1]
    assert (survey_of(10, 90, 0, 10)["to_settle"], more < 300) == (None, True)


@pytest.mark.parametrize(("wrong", "unsure", "reason"), [(1, 2, None), (6, 0, "errors"), (0, 7, "unsure")])
def test_a_model_that_cannot_give_a_verdict_is_called_that(wrong, unsure, reason):
    classes = [*map(class_from_name, ("precocious", "normal"))]
    outcomes = [("precocious", "normal" if at < wrong else "precocious", at < unsure) for at in range(10)]
    record = naming_record([*outcomes, *[("normal", "normal", False)] * 10])
    assert why_no_verdict(classes, record) == reason
    assert (why_no_verdict(classes[:1], record), why_no_verdict(classes, {})) == ("classes", "unmeasured")
