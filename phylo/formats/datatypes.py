"""The datatype of a matrix whose file does not state one."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from fwerbayes.errors import InputError
from phylo.alphabets import DNA

_DIGITS = "0123456789"
# So many sites in a row do not look like another datatype by chance.
_LEAST_RUN = 20
# The letters that DNA lacks, and those that morphology is written in.
_HALLMARKS = {"protein": "EFIJLOPQZefijlopqz", "standard": _DIGITS}


def _by_letters(counts: Counter[str]) -> str:
    total = counts.total()
    if 2 * sum(counts[digit] for digit in _DIGITS) > total:
        return "standard"
    # Nearly pure DNA with a stray letter is DNA with a mistake in it, not a protein.
    if set(counts) <= set(DNA.letters()) or _nearly_all_bases(counts):
        return "dna"
    return "protein"


def _nearly_all_bases(counts: Counter[str]) -> bool:
    return sum(counts[base] for base in "ACGTUN") > 0.9 * counts.total()


def _sites_with(letters: str, codes: np.ndarray) -> np.ndarray:
    wanted, found = np.zeros(2**16, bool), np.zeros(codes.shape[1], bool)
    wanted[[ord(letter) for letter in letters]] = True
    for row in codes:
        found |= wanted[row]
    return found


def _runs_without(letters: str, codes: np.ndarray) -> list[slice]:
    """Long runs of sites that have letters, but none of these."""
    edges = np.flatnonzero(np.concatenate([[True], _sites_with(letters, codes), [True]]))
    lettered = np.append(0, np.cumsum(_sites_with("ACGTUacgtu" + _HALLMARKS["protein"], codes)))
    starts, stops = edges[:-1], edges[1:] - 1
    long = lettered[stops] - lettered[starts] >= _LEAST_RUN
    return [slice(*ends) for ends in zip(starts[long], stops[long], strict=True)]


def guess_datatype(
    codes: np.ndarray, sites: np.ndarray, count: Callable[[np.ndarray], Counter[str]]
) -> str:
    """`codes` are letters by (taxon, site), at the `sites` of the file. `count` counts them.

    Bases are amino acids and morphological states too, so a mixture would pass for one of those.
    """
    datatype = _by_letters(count(codes))
    for run in _runs_without(_HALLMARKS[datatype], codes) if datatype != "dna" else ():
        counts = count(codes[:, run])
        # Silk and its like are nearly all A and G, but lack C or T.
        rarest = min(counts["A"], counts["C"], counts["G"], counts["T"] + counts["U"])
        is_dna = _nearly_all_bases(counts) and rarest > 0.02 * counts.total()
        if is_dna or datatype == "standard":
            span, other = f"{sites[run][0] + 1}-{sites[run][-1] + 1}", _by_letters(counts)
            raise InputError(
                f"The data look like {datatype}, but sites {span} or so like {other}. If they are "
                "mixed, give partitions= a file with a line for each part, as in 'DNA, cox1 = "
                f"1-600' and 'LG, rag1 = 601-900'. If not, give datatype={datatype!r}."
            )
    return datatype
