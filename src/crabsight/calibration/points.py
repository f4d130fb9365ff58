"""The spreadsheet of points that the robot has touched."""

from pathlib import Path

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.errors import CrabsightError
from crabsight.data.spreadsheet import read_rows

COLUMNS = {
    "u": ("像素u", "u像素", "像素x", "x像素", "图像u", "图像x"),
    "v": ("像素v", "v像素", "像素y", "y像素", "图像v", "图像y"),
    "x_mm": ("机器人x", "机器人x_mm", "机械手x", "机械手x_mm", "x坐标_mm"),
    "y_mm": ("机器人y", "机器人y_mm", "机械手y", "机械手y_mm", "y坐标_mm"),
}
MOST_POINTS = 2000


def read_points(path: Path) -> tuple[list[int], Array, Array]:
    """Line numbers, pixels and millimetres. Rows without millimetres are corners that were not touched."""
    lines, numbers = [], []
    for row in read_rows(path, COLUMNS):
        if row.cells["x_mm"] or row.cells["y_mm"]:
            lines.append(row.line)
            numbers.append(row.numbers([*COLUMNS]))
        if len(lines) > MOST_POINTS:
            raise CrabsightError(f"{path}: over {MOST_POINTS} points. A few dozen are plenty.")
    table = np.array(numbers).reshape(-1, 4)
    return lines, table[:, :2], table[:, 2:]
