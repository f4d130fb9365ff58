"""A line with twelve crabs in view, beside the `track` of Ultralytics on the same frames, taking turns.

usage: python benchmarks/track_speed.py PEER_PYTHON WORK PHOTOS

The peer has ByteTrack, the quicker of its trackers, and random weights. It finds nothing to follow, which flatters it.
"""

import tempfile
from pathlib import Path

import numpy as np
from frame_speed import FOR_TWELVE, in_turns
from line_speed import belt_loop, free_running
from peer_models import peer_parser, started_peer


def main() -> None:
    arguments = peer_parser(__doc__, "photos").parse_args()
    loop = belt_loop(arguments.photos, 12)

    def ours() -> list[float]:
        with tempfile.TemporaryDirectory() as folder:
            return [1000 / free_running(loop, Path(folder), len(loop))[0]]

    with started_peer(arguments) as peer:
        times = in_turns({"line": ours, "peer": peer.timer(FOR_TWELVE, loop[:64], "track")})
    line, track = (np.mean(times[name]) for name in ("line", "peer"))
    print(f"line {1000 / line:.0f} frames a second   peer {1000 / track:.0f}   {track / line:.1f}x")


if __name__ == "__main__":
    main()
