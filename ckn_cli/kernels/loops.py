"""The few inner loops that no matrix product covers, compiled by Numba. All release the GIL."""

import numpy as np
from numba import njit

from ckn_cli.resources import spans, thread_map

compiled = njit(nogil=True, fastmath=True, cache=True)
STRIP = 128  # cells of y per pass: their transposed features stay in the cache


@compiled
def _intersect(starts: np.ndarray, places: np.ndarray, values: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
    """Fill out[:, :len(y)] from sparse rows of x. Zeros add nothing, and histograms are mostly zeros."""
    strip = np.zeros((y.shape[1], STRIP), np.float32)
    for j in range(len(y)):
        for k in range(y.shape[1]):
            strip[k, j] = y[j, k]
    total = np.empty(STRIP, np.float32)
    for i in range(len(starts) - 1):
        total[:] = 0
        for e in range(starts[i], starts[i + 1], 4):
            a, b, c, d = strip[places[e]], strip[places[e + 1]], strip[places[e + 2]], strip[places[e + 3]]
            va, vb, vc, vd = values[e], values[e + 1], values[e + 2], values[e + 3]
            for j in range(STRIP):
                total[j] += (min(va, a[j]) + min(vb, b[j])) + (min(vc, c[j]) + min(vd, d[j]))
        for j in range(len(y)):
            out[i, j] = total[j]


@compiled
def _sparse_rows(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's non-zero places and values, padded with zeros to a multiple of four."""
    starts = np.zeros(len(x) + 1, np.int64)
    places, values = np.zeros(x.size + 4 * len(x), np.uint32), np.zeros(x.size + 4 * len(x), np.float32)
    for i in range(len(x)):
        end = starts[i]
        for k in range(x.shape[1]):
            places[end], values[end] = k, x[i, k]
            end += x[i, k] != 0
        starts[i + 1] = (end + 3) // 4 * 4
    return starts, places, values


def intersections(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """sum_k min(x_ik, y_jk) for non-negative x and y."""
    rows, y = _sparse_rows(np.ascontiguousarray(x, np.float32)), np.ascontiguousarray(y, np.float32)
    out = np.empty((len(x), len(y)), np.float32)
    thread_map(lambda span: _intersect(*rows, y[span], out[:, span]), spans(len(y), STRIP))
    return out


@compiled
def _place(p: int, q: int) -> int:
    """The row of two photos in a pair table."""
    return p * (p + 1) // 2 + q if p >= q else q * (q + 1) // 2 + p


@compiled
def fold_pairs(S: np.ndarray, first_p: int, first_q: int, table: np.ndarray) -> None:
    """Store a block S (photos, n_cells, photos, n_cells) in the table, adding S_ji to S_ij for i > j."""
    n_cells = S.shape[1]
    for a in range(S.shape[0]):
        for b in range(min(S.shape[2], first_p + a - first_q + 1)):
            row, k = table[_place(first_p + a, first_q + b)], 0
            for i in range(n_cells):
                for j in range(i):
                    row[k + j] = S[a, i, b, j] + S[a, j, b, i]
                row[k + i] = S[a, i, b, i]
                k += i + 1


@compiled
def weigh_pairs(
    table: np.ndarray,
    m: np.ndarray,
    rows: np.ndarray,
    cols: np.ndarray,
    mirror: bool,
    out: np.ndarray,
    share: np.ndarray,
) -> None:
    """out[a, b] = table[rows[a], cols[b]] . m, for each a in `share`. With `mirror`, rows and cols are the same."""
    for a in share:
        for b in range(a + 1 if mirror else len(cols)):
            row, total = table[_place(rows[a], cols[b])], np.float32(0)
            for k in range(len(m)):
                total += row[k] * m[k]
            out[a, b] = total
            if mirror:
                out[b, a] = total


@compiled
def sum_pairs(table: np.ndarray, B: np.ndarray, rows: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The part of sum_ab B[a, b] table[rows[a], rows[b]] that comes from b <= a in `share`. B is symmetric."""
    total, partial = np.zeros(table.shape[1]), np.empty(table.shape[1], np.float32)
    for a in share:
        partial[:] = 0
        for b in range(a + 1):
            if B[a, b] != 0:
                row, weight = table[_place(rows[a], rows[b])], B[a, b] if a == b else np.float32(2) * B[a, b]
                for k in range(len(partial)):
                    partial[k] += weight * row[k]
        total += partial
    return total
