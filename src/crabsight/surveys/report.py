"""A survey's report for a buyer, and the pictures for its hand check."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from crabsight.core.classes import class_title
from crabsight.core.report import Picture, Section
from crabsight.surveys.summary import Survey, counted
from crabsight.surveys.wording import cautions, count_table, method_lines, say, verdict_lines

_MOST_CROPS = 600  # about 8 MB of report
_MOST_FILES = 300


def report_sections(survey: Survey, language: str, crop: Callable[[int], bytes]) -> list[Section]:
    """`crop` gives the JPEG of a crab by its id."""

    def phrase(name: str, **values: object) -> str:
        return say(name, language, **values)

    def gallery(title: str, crabs: Sequence[Mapping[str, Any]]) -> Section:
        captions = (
            f"{phrase('unsure')} ({name}?)" if crab["unsure"] else name
            for crab in crabs
            for name in [class_title(crab["label"], language)]
        )
        pictures = [
            Picture("jpeg", crop(crab["id"]), f"{crab['id']}: {caption}")
            for crab, caption in zip(crabs[:_MOST_CROPS], captions, strict=False)
        ]
        more = phrase("more crops", shown=_MOST_CROPS, count=len(crabs)) if len(crabs) > _MOST_CROPS else ""
        return Section(phrase(title), more, pictures=pictures, picture_width=110)

    crabs, facts = counted(survey), {"batch": survey["batch"], "date": (survey["date"] or "")[:16].replace("T", " ")}
    sections = [
        Section(
            phrase("result"),
            "\n".join(cautions(survey, language)),
            headline="\n".join(verdict_lines(survey, language)),
            facts={phrase(name): value for name, value in facts.items() if value},
        ),
        Section(phrase("method"), "\n".join(method_lines(survey, language))),
        Section(phrase("counts"), table=count_table(survey, language)),
    ]
    if survey["size_mm"]:
        sizes = [crab["size_mm"] for crab in crabs if crab["size_mm"] is not None]
        sections.append(
            Section(phrase("size"), phrase("sizes", **survey["size_mm"]), pictures=[_histogram(sizes, language)])
        )
    flagged = [crab for crab in crabs if crab["unsure"] or survey["classes"][crab["label"]]["maturity"] == "precocious"]
    sections += [gallery("gallery", flagged)] if flagged else []
    rows = [[view["source"], phrase(view["kind"]), view["frames"], view["crabs"]] for view in survey["views"]]
    header = [phrase(name) for name in ("file", "taken as", "frames", "crabs")]
    more = phrase("more files", shown=_MOST_FILES, count=len(rows)) if len(rows) > _MOST_FILES else ""
    return [*sections, Section(phrase("sources"), more, [header, *rows[:_MOST_FILES]])]


def check_sections(
    crabs: Sequence[Mapping[str, Any]], classes: Sequence[str], language: str, crop: Callable[[int], bytes]
) -> list[Section]:
    """Without the model's answers, which would sway the person's."""
    pictures = [Picture("jpeg", crop(crab["id"]), str(crab["id"])) for crab in crabs]
    return [
        Section(
            say("crabs to judge", language),
            say("how to check", language, classes=", ".join(classes)),
            pictures=pictures,
            picture_width=240,
        )
    ]


def _histogram(sizes: list[float], language: str) -> Picture:
    from crabsight.core.plots import picture_of, plotting  # matplotlib takes as long to load as a survey takes

    with plotting(size=(5.2, 2.8)) as (figure, axes):
        axes.hist(sizes, bins="sturges", rwidth=0.92)
        axes.set(xlabel="mm")
        axes.yaxis.get_major_locator().set_params(integer=True)
        return picture_of(figure, say("size", language))
