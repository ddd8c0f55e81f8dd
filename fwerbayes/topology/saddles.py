"""Kernels that list the links between basins: all the saddles, and few others.

A link is a pair of basins in `ends`, and its number and height in `links`. Heights are handled as
their float32 bits, which keep their order. `counts` goes on counting when the lists are full.
"""

import numpy as np

from fwerbayes.devices.kernels import (
    append_if,
    atomic_add,
    first_plane,
    first_row,
    first_thread,
    inner,
    pair,
    plane_step,
    row_step,
    separate,
    thread_step,
)
from fwerbayes.topology.basins import face

WITHOUT_SIGN = 0x7FFFFFFF
# A lattice's site has a byte of marks for each kind of link: across faces, and along the diagonals
# of squares and of the cube. The diagonals join these corners, numbered 4 x + 2 y + z.
FACES, SQUARES, CUBES = 0, 1, 2
DIAGONALS = [[(0, 3), (1, 2), (0, 5), (1, 4), (0, 6), (2, 4)], [(0, 7), (1, 6), (2, 5), (3, 4)]]
# The 64 powers of two all differ modulo this, so it finds a bit's place.
BIT_MODULUS = 67


@inner
def _add_link(
    a: int, b: int, level: int, row: int, ends: np.ndarray, links: np.ndarray, counts: np.ndarray
) -> None:
    place = np.uint32(atomic_add(counts, row, 1))
    if place < links.shape[1]:
        ends[row, place], links[row, place] = pair(a, b), pair(place, level)


@separate
def mark_faces(
    uphill: np.ndarray,
    higher: np.ndarray,
    spans: np.ndarray,
    plane: int,
    line: int,
    marks: np.ndarray,
) -> None:
    """Mark the faces that lead up into another basin, in bits 0 to 5.

    Most are left out, because one step up within the voxel's basin lies a higher, parallel link.
    """
    for row in range(first_plane(), marks.shape[0], plane_step()):
        for span in range(first_row(), spans.shape[0], row_step()):
            start = np.int64(spans[span, 0])
            for lane in range(first_thread(), np.int64(spans[span, 1]), thread_step()):
                site = start + lane
                peak, faces = uphill[row, np.uint64(site)], higher[row, np.uint64(site)]
                inside = np.uint8(0)
                for number in range(6):
                    same = uphill[row, np.uint64(site + face(number, plane, line))] == peak
                    inside = np.uint8(inside | np.uint8(same) << np.uint8(number))
                inside = np.uint8(inside & faces)
                spare = inside
                for number in range(6):
                    onward = higher[row, np.uint64(site + face(number, plane, line))]
                    bit = np.uint8(1 << number)
                    spare = np.uint8(spare | (onward if inside & bit else np.uint8(0)))
                    spare = np.uint8(spare | (bit if onward & inside else np.uint8(0)))
                marks[row, FACES, np.uint64(site)] = np.uint8(faces & ~spare)


@inner
def _bridge(a: float, b: float, top: float, bottom: float, bit: int) -> np.uint32:
    """The bit, if two corners have one sign and pass all that lies between `bottom` and `top`."""
    above = (a > top) & (b > top) & (a > 0) & (b > 0)
    below = (a < bottom) & (b < bottom) & (a < 0) & (b < 0)
    return np.uint32(np.uint32(above | below) << np.uint32(bit))


@inner
def _square(a: float, b: float, c: float, d: float, bit: int) -> np.uint32:
    """The diagonals a-d and b-c."""
    first = _bridge(a, d, max(b, c), min(b, c), bit)
    return np.uint32(first | _bridge(b, c, max(a, d), min(a, d), bit + 1))


@separate
def mark_diagonals(
    heights: np.ndarray, spans: np.ndarray, plane: int, line: int, marks: np.ndarray
) -> None:
    """Mark the diagonals that no shorter links can replace, in the cube from each site."""
    for row in range(first_plane(), marks.shape[0], plane_step()):
        for span in range(first_row(), spans.shape[0], row_step()):
            start = np.int64(spans[span, 0])
            for lane in range(first_thread(), np.int64(spans[span, 1]), thread_step()):
                near, far = start + lane, start + lane + plane
                v0, v1 = heights[row, np.uint64(near)], heights[row, np.uint64(near + 1)]
                v2 = heights[row, np.uint64(near + line)]
                v3 = heights[row, np.uint64(near + line + 1)]
                v4, v5 = heights[row, np.uint64(far)], heights[row, np.uint64(far + 1)]
                v6 = heights[row, np.uint64(far + line)]
                v7 = heights[row, np.uint64(far + line + 1)]
                found = _square(v0, v1, v2, v3, 0) | _square(v0, v1, v4, v5, 2)
                marks[row, SQUARES, np.uint64(near)] = np.uint8(found | _square(v0, v2, v4, v6, 4))
                top0, top1, top2, top3 = max(v0, v7), max(v1, v6), max(v2, v5), max(v3, v4)
                low0, low1, low2, low3 = min(v0, v7), min(v1, v6), min(v2, v5), min(v3, v4)
                found = _bridge(v0, v7, max(top1, top2, top3), min(low1, low2, low3), 0)
                found |= _bridge(v1, v6, max(top0, top2, top3), min(low0, low2, low3), 1)
                found |= _bridge(v2, v5, max(top0, top1, top3), min(low0, low1, low3), 2)
                found |= _bridge(v3, v4, max(top0, top1, top2), min(low0, low1, low2), 3)
                marks[row, CUBES, np.uint64(near)] = np.uint8(found)


@separate
def list_marks(words: np.ndarray, n_kinds: int, lists: np.ndarray, counts: np.ndarray) -> None:
    """List the kind and place of each word of eight sites' marks that is not empty."""
    for row in range(first_row(), counts.shape[0], row_step()):
        for kind in range(n_kinds):
            for place in range(first_thread(), words.shape[2], thread_step()):
                marked = words[row, kind, place] != 0
                append_if(marked, lists[row], counts, row, np.uint32(4 * place + kind))


@separate
def link_marks(
    words: np.ndarray,
    lists: np.ndarray,
    n_listed: np.ndarray,
    steps: np.ndarray,
    bits: np.ndarray,
    uphill: np.ndarray,
    numbers: np.ndarray,
    ends: np.ndarray,
    links: np.ndarray,
    counts: np.ndarray,
) -> None:
    """For each kind and bit of a word, `steps` leads from its first site to the link's ends."""
    for row in range(first_row(), counts.shape[0], row_step()):
        for index in range(first_thread(), n_listed[row], thread_step()):
            kind, place = np.uint32(lists[row, index] & 3), np.uint32(lists[row, index] >> 2)
            left, first = words[row, kind, place], 8 * np.int64(place)
            while left:
                rest = left & (left - np.uint64(1))
                bit = (left - rest) % np.uint64(BIT_MODULUS)
                one = np.uint32(first + steps[kind, bit, 0])
                two = np.uint32(first + steps[kind, bit, 1])
                a, b = uphill[row, one], uphill[row, two]
                if a != b:
                    level = min(bits[row, one] & WITHOUT_SIGN, bits[row, two] & WITHOUT_SIGN)
                    _add_link(numbers[row, a], numbers[row, b], level, row, ends, links, counts)
                left = rest


@separate
def link_edges(
    edges: np.ndarray,
    bits: np.ndarray,
    basins: np.ndarray,
    stride: int,
    width: int,
    recent: np.ndarray,
    ends: np.ndarray,
    links: np.ndarray,
    counts: np.ndarray,
) -> None:
    """For a graph. `recent` remembers some listed links, so that lower ones can be left out.

    Its length is 2 ** `width`, and `stride` is at least the number of basins. A word is written
    whole and is always true, so threads may overwrite each other's.
    """
    low_bits = np.uint64(recent.shape[1] - 1)
    for row in range(first_row(), basins.shape[0], row_step()):
        for edge in range(first_thread(), edges.shape[0], thread_step()):
            one, two = edges[edge, 0], edges[edge, 1]
            a, b, first, second = basins[row, one], basins[row, two], bits[row, one], bits[row, two]
            # Positive only if the basins differ, neither is the background, and the signs agree.
            if np.int64(min(a, b, a ^ b)) | np.int64(first ^ second) >> 31 > 0:
                level = np.uint64(min(first & WITHOUT_SIGN, second & WITHOUT_SIGN))
                key = np.uint64(min(a, b)) * np.uint64(stride) + np.uint64(max(a, b))
                tag = key >> np.uint64(width)
                word = recent[row, key & low_bits]
                if word >> np.uint64(31) != tag or word & np.uint64(WITHOUT_SIGN) < level:
                    recent[row, key & low_bits] = tag << np.uint64(31) | level
                    _add_link(a, b, level, row, ends, links, counts)
