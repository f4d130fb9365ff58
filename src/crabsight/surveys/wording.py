"""What a survey says, in English and in Chinese."""

from crabsight.surveys.summary import Survey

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
    "size": ("Body size, mm", "体宽（毫米）"),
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
    "share": (
        "Precocious share: {percent:.1f} %. Its 95 % interval, with unsure crabs, is {low:.1f} to {high:.1f} %.",
        "早熟率：{percent:.1f}%。计入不确定的蟹后，95% 置信区间为 {low:.1f}% 至 {high:.1f}%。",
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


def findings(survey: Survey, language: str) -> list[str]:
    """What was assumed, the share and the verdict."""
    share, verdict = survey["precocious_share"], survey["verdict"]
    phrase = "share" if share else "no crabs" if len(survey["by_maturity"]) == 2 else "no classes"
    lines = [say(f"mode {survey['mode']}", language), say(phrase, language, **share or {})]
    return [*lines, say(verdict, language, limit=survey["limit_percent"])] if verdict else lines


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
