"""The acceptance report's phrases, in English and Chinese."""

PHRASES = {
    "title": ("Acceptance test of a line", "产线验收报告"),
    "tested": ("What was tested", "验收对象"),
    "date": ("Date", "日期"),
    "source": ("Pictures", "图像"),
    "model": ("Model", "模型"),
    "calibration": ("Calibration", "标定"),
    "computer": ("Computer", "计算机"),
    "outcomes": ("Outcomes", "结果"),
    "about outcomes": (
        "A result is wrong if its crab needed another action or was not labelled, or if a pick is over {mm:g} mm or "
        "{degrees:g}° from its label. Crabs count if they lie whole within the calibrated area.",
        "动作不符、对应的蟹未标注，或抓取点偏离标注超过 {mm:g} 毫米或 {degrees:g}°，均计为错误。"
        "只统计完整位于标定区域内的蟹。",
    ),
    "count": ("Count", "数量"),
    "share": ("Share", "比例"),
    "interval": ("95 % interval", "95% 置信区间"),
    "right": ("Right", "正确"),
    "unsure": ("Unsure", "不确定"),
    "missed": ("Missed", "漏检"),
    "wrong": ("Wrong", "错误"),
    "double": ("Twice", "重复"),
    "measures": ("Errors and times", "误差与节拍"),
    "about measures": (
        "Errors are against the labels, so they include the labels' own and leave out the calibration's and the "
        "robot's. Repeatability is a crab's standard deviation over six shifted copies of its frame. A cycle runs "
        "from a frame in memory to its results. The board checks shape and scale; only touched points check "
        "the origin.",
        "误差以标注为准，因此包含标注本身的误差，不含标定和机器人的误差。"
        "重复性是同一只蟹在六次平移后的画面中的标准差。"
        "节拍指从画面进入内存到给出结果的时间。标定板只检查形状和比例，原点须用触碰点检查。",
    ),
    "median": ("Median", "中位数"),
    "p95": ("95th percentile", "第 95 百分位"),
    "max": ("Worst", "最大"),
    "error_mm": ("Pick point, mm", "抓取点误差（毫米）"),
    "error_deg": ("Heading, degrees", "方向误差（度）"),
    "repeatability_mm": ("Repeatability, mm", "重复性（毫米）"),
    "repeatability_deg": ("Repeatability, degrees", "重复性（度）"),
    "cycle_ms": ("Cycle, ms", "节拍（毫秒）"),
    "board_error_mm": ("Calibration against the board, mm", "标定板复核（毫米）"),
    "points_error_mm": ("Calibration against touched points, mm", "触碰点复核（毫米）"),
    "cases": ("Crabs to look at", "需查看的蟹"),
    "about cases": ("Red is the result, and green the label.", "红点为结果，绿圈为标注。"),
    "signatures": ("Signatures", "签字"),
    "name": ("Name", "姓名"),
    "signature": ("Signature", "签名"),
    "supplier": ("Supplier", "供方"),
    "customer": ("Customer", "需方"),
}


def phrases(language: str) -> dict[str, str]:
    return {key: pair[language == "zh"] for key, pair in PHRASES.items()}
