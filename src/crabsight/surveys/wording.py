"""What a survey says, in English and in Chinese."""

from crabsight.core.errors import CrabsightError
from crabsight.surveys.summary import UNSOUND, Survey

LANGUAGES = ("en", "zh")
_PHRASES = {
    "title": ("Survey", "抽检报告"),
    "result": ("Result", "结果"),
    "counts": ("Counts", "计数"),
    "sources": ("Photos and videos", "照片与视频"),
    "class": ("Class", "类别"),
    "counted as": ("Counted as", "计为"),
    "crabs": ("Crabs", "只数"),
    "total": ("Total", "合计"),
    "unsure": ("unsure", "不确定"),
    "female": ("female", "母"),
    "male": ("male", "公"),
    "precocious": ("precocious", "早熟"),
    "normal": ("normal", "正常"),
    "shell-up": ("shell up", "背面朝向镜头"),
    "unknown": ("sex and maturity unknown", "性别与成熟度未知"),
    "file": ("File", "文件"),
    "frame": ("Frame", "帧"),
    "frames": ("Frames read", "已读帧数"),
    "taken as": ("Taken as", "视为"),
    "photo": ("photo", "照片"),
    "tank": ("tank", "水箱"),
    "belt": ("belt", "传送带"),
    "number": ("Number", "编号"),
    "sex": ("Sex", "性别"),
    "maturity": ("Maturity", "成熟度"),
    "score": ("Score", "得分"),
    "size": ("Body width, mm", "体宽（毫米）"),
    "sizes": (
        "The median body is {median} mm, and nine in ten are from {p5} to {p95} mm.",
        "体宽中位数为 {median} 毫米，九成在 {p5} 至 {p95} 毫米之间。",
    ),
    "gallery": ("Precocious and unsure crabs", "早熟蟹与不确定的蟹"),
    "more crops": (
        "The first {shown} of {count}. The rest are in the crops folder.",
        "共 {count} 只，仅显示前 {shown} 只，其余见 crops 文件夹。",
    ),
    "mode samples": (
        "Taken as separate samples: every photo or video shows other crabs, and they are added up.",
        "按独立样本处理：每张照片或每段视频中的蟹各不相同，数量相加。",
    ),
    "mode tank": (
        "Taken as one tank: the count is that of its fullest view, and views are never added up.",
        "按同一水箱处理：取蟹最多的画面计数，各画面不相加。",
    ),
    "mode belt": (
        "Taken as a belt: each crab counts once, as it passes.",
        "按传送带处理：每只蟹经过一次，计数一次。",
    ),
    "batch": ("Batch", "批次"),
    "date": ("Date", "日期"),
    "method": ("How it was sampled and checked", "抽样与复核方法"),
    "more files": ("The first {shown} of {count}.", "共 {count} 个，仅显示前 {shown} 个。"),
    "share": (
        "Precocious share: {percent:.1f} %, with a 95 % interval of {low:.1f} to {high:.1f} %.",
        "早熟率：{percent:.1f}%，95% 置信区间为 {low:.1f}% 至 {high:.1f}%。",
    ),
    "share of": (
        "The share is of the {crabs} crabs whose underside showed, out of {total}. It stands for the batch only if "
        "they were netted from it at random.",
        "早熟率按 {total} 只中露出腹面的 {crabs} 只计算。只有从整批中随机捞取，才能代表整批。",
    ),
    "by hand check": (
        "A person judged {checked} of them, drawn at random. The share and its interval are corrected by that.",
        "其中随机抽出 {checked} 只经人工复核，早熟率及其置信区间已据此校正。",
    ),
    "by error rates": (
        "There was no hand check. The share and its interval are corrected by the model's measured mistakes: it found "
        "{found} of {precocious} precocious crabs, and took {mistaken} of {normal} normal ones for precocious. That "
        "holds only if these crabs are like those.",
        "未经人工随机复核。早熟率及其置信区间按模型测定的错误率校正：{precocious} 只早熟蟹中识别出 {found} 只，"
        "{normal} 只正常蟹中有 {mistaken} 只被误判为早熟。前提是本批的蟹与测定时的相近。",
    ),
    "by as counted": (
        "There was no hand check, and the model's mistakes were not measured. So the interval covers only the luck of "
        "the sample and the unsure crabs.",
        "未经人工随机复核，模型的错误率也未经测定，因此置信区间只包含抽样误差和不确定的蟹。",
    ),
    "corrected": ("A person changed the model's answer for {count} of the crabs.", "有 {count} 只蟹的结果经人工更正。"),
    "more checks": ("About {checks} more crabs judged by hand would settle it.", "再人工复核约 {checks} 只即可判定。"),
    "more crabs": ("About {crabs} more crabs would settle it.", "再抽检约 {crabs} 只即可判定。"),
    "more of both": (
        "About {crabs} more crabs, {checks} of them judged by hand, would settle it.",
        "再抽检约 {crabs} 只，并人工复核其中 {checks} 只，即可判定。",
    ),
    "needs a check": (
        "More photos alone would not settle it. Check crabs by hand.",
        "仅增加照片无法判定，请人工复核。",
    ),
    "at the limit": (
        "The share is too near the limit for a sample to settle it.",
        "早熟率过于接近上限，抽检难以判定。",
    ),
    "hand check": ("Hand check", "人工复核"),
    "crabs to judge": ("Crabs to judge", "待复核的蟹"),
    "how to check": (
        "Judge the crab in each yellow box, in this order and without skipping any, and write its class beside its "
        "number in hand-check.csv: {classes}, or none if it is no crab. Ten are the least, and 50 are usual. Then run "
        "`crabsight review` on this folder.",
        "请按顺序逐一判别黄框中的蟹，不要跳过，并把类别填到 hand-check.csv 中对应的编号旁：{classes}；不是蟹则填“无”。"
        "至少 10 只，通常 50 只。填好后对本文件夹运行 crabsight review。",
    ),
    "copies": (
        "{count} of the files, such as {file}, repeat another and are left out.",
        "有 {count} 个文件（如 {file}）与其他文件重复，未计入。",
    ),
    "no marker": (
        "The marker does not show squarely in {count} of the files, such as {file}, so their crabs have no size.",
        "有 {count} 个文件（如 {file}）中未拍到端正的标尺，其中的蟹没有尺寸。",
    ),
    "belt or pan": (
        "{file} is taken for a belt. If the camera pans across a tank instead, crabs that walk are missed or counted "
        "twice: film the whole tank at once.",
        "{file} 按传送带处理。如果其实是镜头扫过水箱，爬动的蟹会被漏计或重复计数，请一次拍下整个水箱。",
    ),
    "no verdict: classes": (
        "This model cannot give a verdict on a batch: that needs classes named as precocious and as normal.",
        "此模型无法判定批次是否合格：类别名称须包含“早熟”和“正常”。",
    ),
    "no verdict: unmeasured": (
        "This model's mistakes on precocity were not measured, so check each survey by hand.",
        "此模型判别早熟的错误率未经测定，每次抽检都请人工复核。",
    ),
    "no verdict: errors": (
        "This model cannot give a verdict on a batch: it confuses precocious and normal crabs too often. Add examples.",
        "此模型无法判定批次是否合格：它经常混淆早熟蟹与正常蟹。请增加样本。",
    ),
    "no verdict: unsure": (
        "This model cannot give a verdict on a batch: it is unsure of too many crabs. Add examples, or train longer.",
        "此模型无法判定批次是否合格：不确定的蟹过多。请增加样本或延长训练。",
    ),
    "no classes": (
        "It cannot give a precocious share: that needs a model with both a precocious and a normal class.",
        "无法给出早熟率：模型须同时具有“早熟”和“正常”类别。",
    ),
    "no crabs": (
        "It cannot give a precocious share: no crab's maturity was seen.",
        "无法给出早熟率：未能判定任何一只蟹的成熟度。",
    ),
    "pass": ("The batch passes the limit of {limit:g} %.", "本批合格（上限 {limit:g}%）。"),
    "fail": ("The batch fails the limit of {limit:g} %.", "本批不合格（上限 {limit:g}%）。"),
    "undecided": ("Undecided against the limit of {limit:g} %.", "无法判定是否低于 {limit:g}% 的上限。"),
    "one tank": (
        "{files} look like views of one tank, in which case this counts its crabs more than once. Choose the mode "
        "tank if so, or samples if not.",
        "{files} 像是同一水箱的不同画面；若确是如此，蟹已被重复计数。是则请选“同一水箱”，否则请选“独立样本”。",
    ),
    "incomplete": ("Incomplete: {file} breaks off after {frames} frames.", "不完整：{file} 在 {frames} 帧后中断。"),
    "unreadable": (
        "{file} cannot be read, and is left out. Copy it again.",
        "无法读取 {file}，未计入。请重新复制该文件。",
    ),
    "not uploaded": ("{count} of the files did not arrive, and are left out.", "有 {count} 个文件未能上传，未计入。"),
    "panned": (
        "The camera moves far in {file}, so some crabs may never be in view together. Film the whole tank at once.",
        "{file} 中镜头移动较大，部分蟹可能从未同时入镜。请一次拍下整个水箱。",
    ),
    "green crabs": (
        "These results come from a shipped model, which learnt from green crabs only.",
        "此结果来自内置模型，该模型只学习过欧洲绿蟹。",
    ),
    "too small": (
        "Crabs are probably too small to read in {count} of the files, such as {file}, so some may be missing. "
        "Move the camera closer.",
        "有 {count} 个文件（如 {file}）中的蟹可能过小，难以识别，或有漏计。请靠近一些拍摄。",
    ),
}


def say(phrase: str, language: str, **values: object) -> str:
    return _PHRASES[phrase][LANGUAGES.index(language)].format(**values)


def require_language(language: str) -> None:
    if language not in LANGUAGES:
        raise CrabsightError(f"There is no language {language!r}. Choose from: {', '.join(LANGUAGES)}.")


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
        is_sound = survey["complete"] and not any(note["kind"] in UNSOUND for note in survey["notes"])
        lines[0] += (" " + say("at the limit" if basis["checked"] else "needs a check", language)) * is_sound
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
        rows.append([name, " ".join(say(trait, language) for trait in traits or ["unknown"]), survey["counts"][name]])
    rows.append([say("unsure", language), "", survey["unsure"]])
    totals = (survey["by_sex"] | survey["by_maturity"]).items() if survey["by_maturity"] else ()
    rows += [[say("total", language), say(trait, language), count] for trait, count in totals]
    return [*rows, [say("total", language), "", survey["total"]]]
