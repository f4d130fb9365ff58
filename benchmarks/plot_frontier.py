"""Draw docs/frontier.png from the table above it in docs/benchmarks.md.

usage: python benchmarks/plot_frontier.py
"""

from pathlib import Path

from crabsight.core.files import write_file
from crabsight.core.plots import picture_of, plotting

DOCS = Path(__file__).parent.parent / "docs"
HEADER = "| Model | Tail AP | Body AP | ms |"
FAMILIES = ("crabsight", "YOLO", "SPSD", "R-TNET")


def main() -> None:
    table = (DOCS / "benchmarks.md").read_text(encoding="utf-8").partition(HEADER)[2].partition("\n\n")[0]
    rows = [[cell.strip(" *") for cell in line.split("|")[1:5]] for line in table.splitlines()[2:]]
    with plotting(2, (11, 4.4)) as (figure, panels):
        for column, (axes, title) in enumerate(zip(panels, ("Tail AP", "Body AP"), strict=True), 1):
            for row in (row for row in rows if row[column]):
                family = next(index for index, name in enumerate(FAMILIES) if row[0].startswith(name))
                place = float(row[3]), float(row[column])
                axes.scatter(*place, s=70, color=f"C{family}", marker="osD^"[family])
                offset, side = (-8, "right") if row[0].startswith("SPSD") else (8, "left")  # it lies beside the YOLOs
                axes.annotate(row[0], place, (offset, 0), textcoords="offset points", ha=side, va="center", size=9)
            axes.set(xscale="log", xlabel="Milliseconds a 1280x960 frame, on two cores", ylabel=title)
            axes.xaxis.set_major_formatter("{x:g}")
            axes.set_xlim(0.8, 4 * axes.get_xlim()[1])
            axes.margins(y=0.12)
            axes.grid(alpha=0.25)
        write_file(DOCS / "frontier.png", picture_of(figure, "").data)


if __name__ == "__main__":
    main()
