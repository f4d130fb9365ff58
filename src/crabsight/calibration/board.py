"""A ChArUco board: printing it, finding its corners, and learning a lens from photos of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from crabsight.calibration.fitting import spans_a_plane
from crabsight.calibration.mapping import Lens
from crabsight.core.arrays import Array, Pixels
from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import replacing
from crabsight.core.photos import read_photo

_DOTS_A_MM = 12
_FEWEST_CORNERS, _FEWEST_VIEWS = 8, 8
_GOOD_ERROR, _WORST_ERROR = 0.5, 3  # pixels, root mean square


@dataclass(frozen=True)
class Board:
    """By default, one that fits on A4."""

    squares: tuple[int, int] = (10, 7)  # across and down
    square_mm: float = 25
    marker_share: float = 0.75  # of a square's side
    dictionary: str = "4X4_250"

    def __post_init__(self) -> None:
        if not hasattr(cv2.aruco, f"DICT_{self.dictionary}"):
            raise CrabsightError(
                f"There is no ArUco dictionary {self.dictionary!r}. Give one such as 4X4_50 or 5X5_100."
            )
        if not (min(self.squares) >= 3 and np.prod(self.squares) // 2 <= len(self._markers.bytesList)):
            raise CrabsightError(
                "A board needs at least 3x3 squares, and a marker of its dictionary for every other one."
            )
        if not (1 <= self.square_mm <= 200 and 0.3 <= self.marker_share <= 0.95):
            raise CrabsightError("Squares must be 1 to 200 mm wide, and markers 0.3 to 0.95 of that.")

    @property
    def _markers(self) -> Any:
        return cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, f"DICT_{self.dictionary}"))

    def _layout(self, *, legacy: bool = False) -> Any:
        layout = cv2.aruco.CharucoBoard(self.squares, self.square_mm, self.marker_share * self.square_mm, self._markers)
        layout.setLegacyPattern(legacy)
        return layout

    def picture(self, square_pixels: int, *, legacy: bool = False) -> Array:
        return self._layout(legacy=legacy).generateImage([square_pixels * count for count in self.squares])

    def print_to(self, path: Path) -> None:
        """A PDF at true size, with a margin."""
        square = round(_DOTS_A_MM * self.square_mm)
        page = Image.fromarray(
            np.pad(self.picture(square), [[15 * _DOTS_A_MM] * 2, [20 * _DOTS_A_MM] * 2], constant_values=255)
        )
        note = f"Print at 100 % and glue it flat. The board must be {self.squares[0] * self.square_mm:g} mm wide."
        ImageDraw.Draw(page).text(
            (20 * _DOTS_A_MM, page.height - 10 * _DOTS_A_MM), note, 0, ImageFont.load_default(3 * _DOTS_A_MM)
        )
        with replacing(path) as partial:
            page.convert("1").save(partial, "PDF", resolution=25.4 * square / self.square_mm)

    def corners_in(self, pixels: Pixels) -> tuple[Array, Array, Array] | None:
        """Numbers, pixels and millimetres of the inner corners that show, or None if those are too few."""
        grey, views = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), []
        # Bought boards with an even number of rows often start on the other colour.
        for legacy in (False, True)[: 2 - self.squares[1] % 2]:
            layout = self._layout(legacy=legacy)
            found, numbers, _, _ = cv2.aruco.CharucoDetector(layout).detectBoard(grey)
            if numbers is not None and len(numbers) >= _FEWEST_CORNERS:
                mm = np.reshape(layout.getChessboardCorners(), (-1, 3))[numbers.ravel().astype(int), :2].astype(float)
                views.append(
                    (numbers.ravel(), found.reshape(-1, 2).astype(float) + 0.5, mm)
                )  # OpenCV counts from a pixel's centre
        return max((view for view in views if spans_a_plane(view[2])), key=lambda view: len(view[0]), default=None)

    def require_corners(self, pixels: Pixels, path: Path) -> tuple[Array, Array, Array]:
        """`corners_in` the photo at `path`, which is refused if they are too few."""
        if not (view := self.corners_in(pixels)):
            raise CrabsightError(f"{path}: too little of the board shows. Check the light, --squares and --dictionary.")
        return view


def calibrate_lens(board: Board, paths: Sequence[Path]) -> tuple[Lens, tuple[int, int], float]:
    """The lens, the photos' size, and the error in pixels."""
    views, sizes = [], set()
    for path in paths:
        photo = read_photo(path)
        sizes.add((photo.width, photo.height))
        if len(sizes) > 1:
            raise CrabsightError(
                f"{path}: not the size of the photos before it. Take them all at the line's resolution."
            )
        if view := board.corners_in(photo.pixels):
            views.append(view)
        else:
            log.warning(f"{path}: too little of the board shows, so it is left out.")
    if len(views) < _FEWEST_VIEWS:
        raise CrabsightError(
            f"The board shows in {len(views)} lens photos, and {_FEWEST_VIEWS} are needed. Take 15 to 30, and check "
            "--squares and --dictionary."
        )
    (size,) = sizes
    on_board = [np.column_stack([mm, np.zeros(len(mm))]).astype(np.float32) for _, _, mm in views]
    guess = np.array([[max(size), 0, size[0] / 2], [0, max(size), size[1] / 2], [0, 0, 1]])
    error, matrix, distortion, rvecs, _ = cv2.calibrateCamera(
        on_board,
        [pixels.astype(np.float32) for _, pixels, _ in views],
        size,
        guess,
        np.zeros(5),
        flags=cv2.CALIB_USE_INTRINSIC_GUESS,
    )
    normals = np.array([cv2.Rodrigues(rvec)[0][:, 2] for rvec in rvecs])
    if (normals @ normals.T).min() > np.cos(np.radians(15)):
        raise CrabsightError(
            "The board has the same tilt in every lens photo. Tilt it by about 20 degrees, in several ways."
        )
    if error > _WORST_ERROR:
        raise CrabsightError(f"No lens fits the photos (error {error:.1f} px). Use a rigid board, and lock the focus.")
    if error > _GOOD_ERROR:
        log.warning(f"The lens fits to {error:.2f} px, where {_GOOD_ERROR} is usual. Look for blur or a bent board.")
    return Lens(matrix, distortion.ravel()), size, error
