"""`POST /api/detect` with real photos, from one client and from eight.

usage: python benchmarks/page_speed.py PHOTOS
"""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from peers import crabsight_process, free_port


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    photos, port = [path.read_bytes() for path in sorted(parser.parse_args().photos.rglob("*.jpg"))], free_port()
    with (
        tempfile.TemporaryDirectory() as home,
        crabsight_process("serve", "--port", port, "--home", home, port=port),
        httpx.Client(trust_env=False, timeout=30) as client,
    ):

        def ask(photo: bytes) -> tuple[float, bytes]:
            start = time.perf_counter()
            answer = client.post(f"http://127.0.0.1:{port}/api/detect?model=bundled", files={"file": ("a.jpg", photo)})
            return 1000 * (time.perf_counter() - start), answer.raise_for_status().content

        times, alone = zip(*map(ask, photos), strict=True)
        print("One client: median {:.1f} ms, 95th percentile {:.1f} ms".format(*np.percentile(times, [50, 95])))
        start = time.perf_counter()
        with ThreadPoolExecutor(8) as pool:
            together = [content for _, content in pool.map(ask, photos * 3)]
        differing = sum(concurrent != other for concurrent, other in zip(together, alone * 3, strict=True))
        print(f"Eight clients: {len(together) / (time.perf_counter() - start):.0f} photos a second, {differing} differ")


if __name__ == "__main__":
    main()
