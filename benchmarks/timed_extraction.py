"""Runs ckn's extraction: LIKE.npz PHOTOS.txt OUTPUT.npz. Prints the seconds per photo.

As for the peers, imports and the loading of weights do not count: the time for the first few photos is taken off.
For bow, a second line has the seconds for descriptors and words alone.
"""

import sys
import time
from pathlib import Path

from ckn_cli.features.bow import grey_levels
from ckn_cli.features.codebook import Codebook
from ckn_cli.features.extraction import extract
from ckn_cli.features.sift import dense_sift
from ckn_cli.features.specs import read_wanted
from ckn_cli.photos.reading import read_photo
from ckn_cli.resources import thread_map

FEW = 8


def main(like: Path, listing: Path, output: Path) -> None:
    wanted, names = read_wanted(like), listing.read_text().splitlines()

    def seconds(photos: list[str]) -> float:
        start = time.perf_counter()
        extract(photos, [Path(photo) for photo in photos], wanted).save(output)
        return time.perf_counter() - start

    overhead = min(seconds(names[:FEW]) for _ in range(3))
    print((seconds(names) - overhead) / (len(names) - FEW))
    if "sift_words" in wanted[0][0].arrays:
        codebook = Codebook(wanted[0][0].arrays["sift_words"])
        greys = [grey_levels(read_photo(Path(name)).image) for name in names[:50]] * 3
        start = time.perf_counter()
        thread_map(lambda grey: codebook.nearest(dense_sift(grey)), greys)
        print((time.perf_counter() - start) / len(greys))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
