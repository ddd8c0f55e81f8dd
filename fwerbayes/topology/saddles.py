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
from fwerbayes.topology.basins import ALL_FACES, basin_of, face

WITHOUT_SIGN = 0x7FFFFFFF
# A lattice's site has a byte of marks for each kind of link: across faces, and along the diagonals
# of squares and of cubes. A diagonal is marked at its earlier end, and takes one of these steps.
FACES, SQUARES, CUBES = 0, 1, 2
DIAGONALS = (
    [(0, 1, -1), (0, 1, 1), (1, 0, -1), (1, 0, 1), (1, -1, 0), (1, 1, 0)],
    [(1, -1, -1), (1, -1, 1), (1, 1, -1), (1, 1, 1)],
)
# As `FLOAT_LANES`, for stencils on bytes.
BYTE_LANES = 64
# Fixed when a kernel is compiled: the last kind of link that the lattice has.
LAST_KIND = FACES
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
    higher: np.ndarray, blocks: np.ndarray, plane: int, line: int, marks: np.ndarray
) -> None:
    """Mark the faces that lead up, but for the first and for those that are joined to it.

    Two faces are joined where the fourth corner of their square is higher than one of them, or
    by its diagonal.
    """
    for row in range(first_plane(), marks.shape[0], plane_step()):
        for block in range(first_row(), blocks.shape[0], row_step()):
            for lane in range(first_thread(), BYTE_LANES, thread_step()):
                site = np.int64(blocks[block]) + lane
                faces = np.uint8(higher[row, np.uint64(site)] & ALL_FACES)
                reached, needed = np.uint8(0), np.uint8(0)
                for number in range(6):
                    own = np.uint8(faces & np.uint8(1 << number))
                    onward = higher[row, np.uint64(site + face(number, plane, line))]
                    if LAST_KIND > FACES:
                        onward = np.uint8(ALL_FACES - (32 >> number))  # All but the opposite one.
                    joined = np.uint8(onward & faces | own) if own else np.uint8(0)
                    is_new = np.uint8(joined & reached) == np.uint8(0)
                    needed = np.uint8(needed | own) if is_new else needed
                    reached = np.uint8(reached | joined)
                marks[row, FACES, np.uint64(site)] = np.uint8(
                    needed & np.uint8(needed - np.uint8(1))
                )


@inner
def _towards(x: int, y: int, z: int) -> np.uint8:
    """The faces that a diagonal step leaves by."""
    back = np.int32(x < 0) + 2 * np.int32(y < 0) + 4 * np.int32(z < 0)
    return np.uint8(back + 8 * np.int32(z > 0) + 16 * np.int32(y > 0) + 32 * np.int32(x > 0))


@inner
def _bridge(
    higher: np.ndarray, site: int, plane: int, line: int, x: int, y: int, z: int, bit: int
) -> np.uint8:
    """The bit, if a diagonal's ends have one sign, and no face leads up towards the other."""
    near, far = higher[np.uint64(site)], higher[np.uint64(site + x * plane + y * line + z)]
    ahead, back = _towards(x, y, z), _towards(-x, -y, -z)
    is_needed = np.uint8(near & ahead | far & back) == np.uint8(0)
    is_needed &= np.uint8(near & far) > np.uint8(ALL_FACES)
    if LAST_KIND == CUBES:  # A face across the square leads there too.
        across = np.uint8(ALL_FACES - (ahead | back))
        is_needed &= min(np.uint8(near & across), np.uint8(far & across)) == np.uint8(0)
    return np.uint8(1 << bit) if is_needed else np.uint8(0)


@separate
def mark_diagonals(
    higher: np.ndarray, blocks: np.ndarray, plane: int, line: int, marks: np.ndarray
) -> None:
    """Mark the `DIAGONALS` that no shorter links can replace."""
    for row in range(first_plane(), marks.shape[0], plane_step()):
        own = higher[row]
        for block in range(first_row(), blocks.shape[0], row_step()):
            for lane in range(first_thread(), BYTE_LANES, thread_step()):
                site, squares, cubes = np.int64(blocks[block]) + lane, np.uint8(0), np.uint8(0)
                for bit in range(2):
                    way = 2 * bit - 1
                    squares |= _bridge(own, site, plane, line, 0, 1, way, bit)
                    squares |= _bridge(own, site, plane, line, 1, 0, way, bit + 2)
                    squares |= _bridge(own, site, plane, line, 1, way, 0, bit + 4)
                    cubes |= _bridge(own, site, plane, line, 1, -1, way, bit)
                    cubes |= _bridge(own, site, plane, line, 1, 1, way, bit + 2)
                marks[row, SQUARES, np.uint64(site)] = squares
                marks[row, CUBES, np.uint64(site)] = cubes


@separate
def list_marks(words: np.ndarray, lists: np.ndarray, counts: np.ndarray) -> None:
    """List the kind and place of each word of eight sites' marks that is not empty."""
    for row in range(first_row(), counts.shape[0], row_step()):
        for kind in range(LAST_KIND + 1):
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
    ends: np.ndarray,
    links: np.ndarray,
    counts: np.ndarray,
) -> None:
    """For each kind and bit of a word, `steps` leads from its first site to the link's ends."""
    n_sites = np.int64(bits.shape[1])
    for row in range(first_row(), counts.shape[0], row_step()):
        for index in range(first_thread(), n_listed[row], thread_step()):
            kind, place = np.uint32(lists[row, index] & 3), np.uint32(lists[row, index] >> 2)
            left, first = words[row, kind, place], 8 * np.int64(place)
            while left:
                rest = left & (left - np.uint64(1))
                bit = (left - rest) % np.uint64(BIT_MODULUS)
                one = np.uint32(first + steps[kind, bit, 0])
                two = np.uint32(first + steps[kind, bit, 1])
                a, b = basin_of(uphill[row], one, n_sites), basin_of(uphill[row], two, n_sites)
                if a != b:
                    level = min(bits[row, one] & WITHOUT_SIGN, bits[row, two] & WITHOUT_SIGN)
                    _add_link(a, b, level, row, ends, links, counts)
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
