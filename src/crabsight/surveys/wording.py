"""What a survey says."""

from crabsight.core.classes import class_title
from crabsight.core.errors import CrabsightError
from crabsight.core.i18n import LANGUAGES, tr, translate
from crabsight.surveys.summary import Survey, is_count_sound

_PHRASES = {
    "title": tr("Survey report"),
    "result": tr("Result"),
    "counts": tr("Counts"),
    "sources": tr("Photos and videos"),
    "class": tr("Class"),
    "counted as": tr("Counted as"),
    "crabs": tr("Crabs"),
    "total": tr("Total"),
    "unsure": tr("unsure"),
    "female": tr("female"),
    "male": tr("male"),
    "precocious": tr("precocious"),
    "normal": tr("normal"),
    "shell-up": tr("shell up"),
    "unknown": tr("sex and maturity unknown"),
    "file": tr("File"),
    "frame": tr("Frame"),
    "frames": tr("Frames read"),
    "taken as": tr("Taken as"),
    "photo": tr("photo"),
    "tank": tr("tank"),
    "belt": tr("belt"),
    "number": tr("Number"),
    "sex": tr("Sex"),
    "maturity": tr("Maturity"),
    "score": tr("Score"),
    "size": tr("Body width, mm"),
    "sizes": tr("The median body is {median} mm, and nine in ten are from {p5} to {p95} mm."),
    "gallery": tr("Precocious and unsure crabs"),
    "more crops": tr("The first {shown} of {count}. The rest are in the crops folder."),
    "mode samples": tr("Taken as separate samples: every photo or video shows other crabs, and they are added up."),
    "mode tank": tr("Taken as one tank: the count is that of its fullest view, and views are never added up."),
    "mode belt": tr("Taken as a belt: each crab counts once, as it passes."),
    "batch": tr("Batch"),
    "date": tr("Date"),
    "method": tr("How it was sampled and checked"),
    "more files": tr("The first {shown} of {count}."),
    "share": tr("Precocious share: {percent:.1f} %, with a 95 % interval of {low:.1f} to {high:.1f} %."),
    "share of": tr(
        "The share is of the {crabs} crabs whose underside showed, out of {total}. It stands for the batch only if "
        "they were netted from it at random."
    ),
    "by hand check": tr(
        "A person judged {checked} of them, drawn at random. The share and its interval are corrected by that."
    ),
    "by error rates": tr(
        "There was no hand check. The share and its interval are corrected by the model's measured mistakes: it found "
        "{found} of {precocious} precocious crabs, and took {mistaken} of {normal} normal ones for precocious. That "
        "holds only if these crabs are like those."
    ),
    "by as counted": tr(
        "There was no hand check, and the model's mistakes were not measured. So the interval covers only the luck of "
        "the sample and the unsure crabs."
    ),
    "corrected": tr("A person changed the model's answer for {count} of the crabs."),
    "more checks": tr("About {checks} more crabs judged by hand would settle it."),
    "more crabs": tr("About {crabs} more crabs would settle it."),
    "more of both": tr("About {crabs} more crabs, {checks} of them judged by hand, would settle it."),
    "needs a check": tr("More photos alone would not settle it. Check crabs by hand."),
    "at the limit": tr("The share is too near the limit for a sample to settle it."),
    "hand check": tr("Hand check"),
    "crabs to judge": tr("Crabs to judge"),
    "how to check": tr(
        "Judge the crab in each yellow box, in this order and without skipping any, and write its class beside its "
        "number in hand-check.csv: {classes}, or none if it is no crab. Ten are the least, and 50 are usual. Then run "
        "`crabsight review` on this folder."
    ),
    "copies": tr("{count} of the files, such as {file}, repeat another and are left out."),
    "no marker": tr(
        "The marker does not show squarely in {count} of the files, such as {file}, so their crabs have no size."
    ),
    "belt or pan": tr(
        "{file} is taken for a belt. If the camera pans across a tank instead, crabs that walk are missed or counted "
        "twice: film the whole tank at once."
    ),
    "no verdict: classes": tr(
        "This model cannot give a verdict on a batch: that needs classes named as precocious and as normal."
    ),
    "no verdict: unmeasured": tr("This model's mistakes on precocity were not measured, so check each survey by hand."),
    "no verdict: errors": tr(
        "This model cannot give a verdict on a batch: it confuses precocious and normal crabs too often. Add examples."
    ),
    "no verdict: unsure": tr(
        "This model cannot give a verdict on a batch: it is unsure of too many crabs. Add examples, or train longer."
    ),
    "no classes": tr(
        "It cannot give a precocious share: that needs a model with both a precocious and a normal class."
    ),
    "no crabs": tr("It cannot give a precocious share: no crab's maturity was seen."),
    "pass": tr("The batch passes the limit of {limit:g} %."),
    "fail": tr("The batch fails the limit of {limit:g} %."),
    "undecided": tr("Undecided against the limit of {limit:g} %."),
    "one tank": tr(
        "{files} look like views of one tank, in which case this counts its crabs more than once. Choose the mode "
        "tank if so, or samples if not."
    ),
    "incomplete": tr("Incomplete: {file} is damaged, and only {frames} frames could be read."),
    "unreadable": tr("{file} cannot be read, and is left out. Copy it again."),
    "not uploaded": tr("{count} of the files did not arrive, and are left out."),
    "panned": tr(
        "The camera moves far in {file}, so some crabs may never be in view together. Film the whole tank at once."
    ),
    "green crabs": tr("These results come from a shipped model, which learnt from green crabs only."),
    "too small": tr(
        "Crabs are probably too small to read in {count} of the files, such as {file}, so some may be missing. "
        "Move the camera closer."
    ),
}


def say(phrase: str, language: str, **values: object) -> str:
    return translate(tr(_PHRASES[phrase], **values), language)


def require_language(language: str) -> None:
    if language not in LANGUAGES:
        raise CrabsightError(tr("There is no language {language!r}. Choose from: en, zh.", language=language))


def findings(survey: Survey, language: str) -> list[str]:
    """What was assumed, the share, and last the verdict."""
    return method_lines(survey, language) + verdict_lines(survey, language)[::-1]


def verdict_lines(survey: Survey, language: str) -> list[str]:
    share, verdict, needed = survey["precocious_share"], survey["verdict"], survey["to_settle"]
    phrase = "share" if share else "no crabs" if len(survey["by_maturity"]) == 2 else "no classes"
    lines = [say(verdict, language, limit=survey["limit_percent"])] if verdict else []
    if needed:
        lines[0] += " " + say(
            "more of both" if all(needed.values()) else "more crabs" if needed["crabs"] else "more checks",
            language,
            **needed,
        )
    elif share and (basis := survey["share_basis"]) and share["low"] <= (survey["limit_percent"] or -1) < share["high"]:
        lines[0] += (" " + say("at the limit" if basis["checked"] else "needs a check", language)) * is_count_sound(
            survey
        )
    return [*lines, say(phrase, language, **share or {})]


def method_lines(survey: Survey, language: str) -> list[str]:
    lines = [say(f"mode {survey['mode']}", language)]
    if basis := survey["share_basis"]:
        counts = survey["model_errors"]
        errors = (
            dict(
                zip(("found", "precocious", "mistaken", "normal"), counts["precocious"] + counts["normal"], strict=True)
            )
            if counts
            else {}
        )
        lines += [
            say("share of", language, total=survey["total"], **basis),
            say(f"by {basis['method']}", language, **basis, **errors),
        ]
        if not basis["checked"] and survey["no_verdict"] in {"errors", "unsure"}:
            lines.append(say(f"no verdict: {survey['no_verdict']}", language))
    return lines + [say("corrected", language, count=survey["corrected"])] * bool(survey["corrected"])


def cautions(survey: Survey, language: str) -> list[str]:
    return [say(note["kind"], language, **note) for note in survey["notes"]]


def count_table(survey: Survey, language: str) -> list[list[object]]:
    """Each class with what it was counted as, then the totals."""
    rows: list[list[object]] = [[say(phrase, language) for phrase in ("class", "counted as", "crabs")]]
    for name, meaning in survey["classes"].items():
        traits = [
            trait
            for trait in (meaning["maturity"], meaning["sex"], meaning["side"])
            if trait not in {None, "underside"}
        ]
        rows.append(
            [
                class_title(name, language),
                " ".join(say(trait, language) for trait in traits or ["unknown"]),
                survey["counts"][name],
            ]
        )
    rows.append([say("unsure", language), "", survey["unsure"]])
    totals = (survey["by_sex"] | survey["by_maturity"]).items() if survey["by_maturity"] else ()
    rows += [[say("total", language), say(trait, language), count] for trait, count in totals]
    return [*rows, [say("total", language), "", survey["total"]]]
