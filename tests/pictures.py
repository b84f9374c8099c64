"""Generated photos for the tests of reading and extraction."""

import numpy as np
from PIL import Image


def picture(seed, width=60, height=40):
    """Smooth random colours from black to white, with no symmetry."""
    coarse = np.random.default_rng(seed).integers(0, 256, (5, 6, 3), dtype=np.uint8)
    coarse[0, 0], coarse[-1, -1] = 0, 255
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BILINEAR)


def write_pictures(folder, n_photos):
    """Photos 0.png, 1.png, ... that differ in content and in width."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number}.png" for number in range(n_photos)]
    for number, path in enumerate(paths):
        picture(number, 60 + number).save(path)
    return paths


def assert_same_arrays(path, other):
    with np.load(path) as one, np.load(other) as two:
        assert sorted(one) == sorted(two)
        for key in one:
            np.testing.assert_array_equal(one[key], two[key], err_msg=key)
