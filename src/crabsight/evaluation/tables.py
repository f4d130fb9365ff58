"""An evaluation's summary as rows of text, for the console and the report alike."""

from typing import Any

Table = list[list[str]]


def accuracy_table(summary: dict[str, Any]) -> Table:
    rows = [["Class", "Objects", "Precision", "Recall", "F1", "AP50", "AP75", "AP"]]
    for name, figures in [*summary["classes"].items(), ("All classes", summary["all"])]:
        rates = [f"{figures[key]:.1f}" for key in ("precision", "recall", "F1")]
        spans = ["{:.1f} ({:.0f}-{:.0f})".format(figures[key], *figures[f"{key}_interval"]) for key in rows[0][5:]]
        rows.append([name, str(figures["objects"]), *rates, *spans])
    return rows


def points_table(summary: dict[str, Any]) -> Table:
    rows = [
        [name.replace("_", ", ").capitalize(), str(error["count"]), f"{error['median']:.1f}", f"{error['p95']:.1f}"]
        for name, error in summary["points"].items()
    ]
    return [["Error", "Objects", "Median", "95th percentile"], *rows] if rows else []
