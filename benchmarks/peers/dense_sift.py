"""Bags of a peer's dense SIFT words on a 4x5 grid: PEER PHOTOS.txt OUTPUT.npz.

Prints the seconds per photo from files to histograms, and then for descriptors and words alone.
Step and bin size are 8, on photos rescaled to 400x500. The peer learns its own 500 words, untimed, and gets all cores.
"""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

HEIGHT, WIDTH, STEP, N_WORDS = 400, 500, 8, 500
Y, X = np.mgrid[12 : HEIGHT - 12 : STEP, 12 : WIDTH - 12 : STEP].reshape(2, -1)  # VLFeat's descriptors
CELLS = Y * 4 // HEIGHT * 5 + X * 5 // WIDTH
KEYPOINTS = [cv2.KeyPoint(float(x), float(y), STEP / 1.5, 0) for y, x in zip(Y, X, strict=True)]  # a bin is 1.5 sizes

peer, paths, output = sys.argv[1], Path(sys.argv[2]).read_text().splitlines(), sys.argv[3]
own = threading.local()


class DsiftFilter(ctypes.Structure):
    """The start of VlDsiftFilter, whose accessors are inline and so not in the library."""

    _fields_ = [
        ("geometry", ctypes.c_int * 13),
        ("flat_window", ctypes.c_int),
        ("window_size", ctypes.c_double),
        ("n_frames", ctypes.c_int),
        ("width", ctypes.c_int),
        ("frames", ctypes.c_void_p),
        ("descriptors", ctypes.POINTER(ctypes.c_float)),
    ]


def vlfeat(grey: Image.Image) -> np.ndarray:
    if not hasattr(own, "filter"):
        own.library = ctypes.CDLL("libvl.so.1")
        own.library.vl_dsift_new_basic.restype = ctypes.POINTER(DsiftFilter)
        own.filter = own.library.vl_dsift_new_basic(WIDTH, HEIGHT, STEP, STEP)
        own.filter.contents.flat_window = 1
    pixels, state = np.asarray(grey), own.filter.contents
    own.library.vl_dsift_process(own.filter, pixels.ctypes)
    return np.ctypeslib.as_array(state.descriptors, (state.n_frames, state.width)).copy()


def opencv(grey: Image.Image) -> np.ndarray:
    return cv2.SIFT_create().compute(np.asarray(grey.convert("L")), KEYPOINTS)[1] / 512


def decode(path: str) -> Image.Image:
    return Image.open(path).convert("F").resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR)


def nearest_words(grey: Image.Image) -> np.ndarray:
    closeness = describe(grey) @ words.T
    closeness -= half_norms
    return closeness.argmax(axis=1)


def histograms(path: str) -> np.ndarray:
    return np.bincount(CELLS * N_WORDS + nearest_words(decode(path)), minlength=20 * N_WORDS).reshape(20, N_WORDS)


def timed(function: Callable, items: list) -> list:
    start = time.perf_counter()
    results = list(pool.map(function, items))
    print((time.perf_counter() - start) / len(items))
    return results


cv2.setNumThreads(1)
describe, greys = {"VLFeat": vlfeat, "OpenCV": opencv}[peer], [decode(path) for path in paths[:50]]
with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
    sample = np.concatenate(list(pool.map(lambda path: describe(decode(path))[::5].copy(), paths[:80])))
    words = KMeans(N_WORDS, init="random", n_init=1, max_iter=15, random_state=0).fit(sample).cluster_centers_
    half_norms = (words**2).sum(axis=1) / 2
    with threadpool_limits(1):
        features = np.stack(timed(histograms, paths))
        timed(nearest_words, greys * 3)

first = describe(greys[0]).reshape(len(set(Y)), -1, 16, 8)
turned = first[..., -np.arange(8)] if peer == "OpenCV" else first  # its angles run the other way
np.savez(output, features=features, descriptors=turned.reshape(*first.shape[:2], -1))
