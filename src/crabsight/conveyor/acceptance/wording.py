"""The acceptance report's phrases."""

from crabsight.core.i18n import tr, translate

PHRASES = {
    "title": tr("Acceptance test of a line"),
    "tested": tr("What was tested"),
    "date": tr("Date"),
    "source": tr("Pictures"),
    "model": tr("Model"),
    "calibration": tr("Calibration"),
    "computer": tr("Computer"),
    "outcomes": tr("Outcomes"),
    "about outcomes": tr(
        "A result is wrong if its crab needed another action or was not labelled, or if a pick is over {mm:g} mm or "
        "{degrees:g}° from its label. Crabs count if they lie whole within the calibrated area."
    ),
    "count": tr("Count"),
    "share": tr("Share"),
    "interval": tr("95 % interval"),
    "right": tr("Right"),
    "unsure": tr("Unsure"),
    "missed": tr("Missed"),
    "wrong": tr("Wrong"),
    "double": tr("Twice"),
    "measures": tr("Errors and times"),
    "about measures": tr(
        "Errors are against the labels, so they include the labels' own and leave out the calibration's and the "
        "robot's. Repeatability is a crab's standard deviation over six shifted copies of its frame. A cycle runs "
        "from a frame in memory to its results. The board checks shape and scale; only touched points check "
        "the origin."
    ),
    "median": tr("Median"),
    "p95": tr("95th percentile"),
    "max": tr("Worst"),
    "error_mm": tr("Pick point, mm"),
    "error_deg": tr("Heading, degrees"),
    "repeatability_mm": tr("Repeatability, mm"),
    "repeatability_deg": tr("Repeatability, degrees"),
    "cycle_ms": tr("Cycle, ms"),
    "board_error_mm": tr("Calibration against the board, mm"),
    "points_error_mm": tr("Calibration against touched points, mm"),
    "cases": tr("Crabs to look at"),
    "about cases": tr("Red is the result, and green the label."),
    "signatures": tr("Signatures"),
    "name": tr("Full name"),
    "signature": tr("Signature"),
    "supplier": tr("Supplier"),
    "customer": tr("Customer"),
}


def phrases(language: str) -> dict[str, str]:
    return {key: translate(text, language) for key, text in PHRASES.items()}
