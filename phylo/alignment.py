"""Aligned characters, as a set of possible states for each taxon and site."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from fwerbayes.errors import InputError, listing
from phylo.alphabets import DNA, GAP, Alphabet
from phylo.site_selection import SiteSets, disjoint_parts, site_numbers
from phylo.taxa import NameIndex, check_taxa, taxon_numbers

if TYPE_CHECKING:
    import pandas as pd

MAX_CELLS = 2**29

WHOLE = "all"  # The name of the one part of an alignment that has no partition.
_DEFAULT: Any = None


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    """Aligned characters. Make one with `read_alignment` or `concatenate`; it is read-only.

    Attributes
    ----------
    taxa : tuple of str
        The names of the rows.
    states : ndarray of uint32, (taxa, sites)
        Bit i is set if state i of the site's alphabet is possible.
    alphabets, site_alphabet : tuple, ndarray
        The alphabets in use, and the number of each site's.
    weights : ndarray
        Of each site: 1 unless the file gave weights, and 0 for an excluded site.
    ordered : ndarray of bool
        Whether each site is an ordered character.
    charsets : dict
        Named sets of sites, from 0. They may overlap.
    partitions : dict
        Named ways to divide the sites, each a dict like `charsets`.
    partition : dict
        The division in force, within which sites are resampled. Empty if there is none.
    gaps : ndarray or None
        Which missing cells were written as gaps. Only for writing.
    unsupported : tuple of str
        Assumptions in the file that no analysis can honour, such as step matrices.
    models : dict
        The model that a partition file gave each part, if any.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> alignment.select_taxa(["Ash", "Elm", "Oak"]).select_sites(range(100))
    <Alignment: 3 taxa, 100 sites, dna>
    """

    taxa: tuple[str, ...]
    states: np.ndarray
    alphabets: tuple[Alphabet, ...] = (DNA,)
    site_alphabet: np.ndarray = _DEFAULT
    weights: np.ndarray = _DEFAULT
    ordered: np.ndarray = _DEFAULT
    charsets: SiteSets = field(default_factory=dict)
    partitions: dict[str, SiteSets] = field(default_factory=dict)
    partition: SiteSets = field(default_factory=dict)
    gaps: np.ndarray | None = None
    unsupported: tuple[str, ...] = ()
    models: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_taxa(self.taxa)
        for name, value in ("site_alphabet", np.uint8(0)), ("weights", 1.0), ("ordered", False):
            if getattr(self, name) is None:
                object.__setattr__(self, name, np.full(self.n_sites, value))

    @property
    def n_taxa(self) -> int:
        """The number of rows."""
        return len(self.taxa)

    @property
    def n_sites(self) -> int:
        """The number of columns, excluded ones too."""
        return int(self.states.shape[1])

    @property
    def datatype(self) -> str:
        """One of "dna", "protein", "standard" and "mixed"."""
        names = {self.alphabets[number].name for number in np.unique(self.site_alphabet)}
        return names.pop() if len(names) == 1 else "mixed"

    @property
    def all_states(self) -> np.ndarray:
        """For each site, the set that stands for missing data."""
        return np.array([a.missing for a in self.alphabets], np.uint32)[self.site_alphabet]

    @property
    def missing(self) -> np.ndarray:
        """Whether each cell says nothing: a gap, "?", or N in DNA."""
        return np.asarray(self.states == self.all_states)

    def __repr__(self) -> str:
        notes = [f"{self.n_taxa} taxa", f"{self.n_sites} sites", self.datatype]
        if excluded := np.count_nonzero(self.weights == 0):
            notes.append(f"{excluded} sites excluded")
        if self.ordered.any():
            notes.append(f"{np.count_nonzero(self.ordered)} sites ordered")
        if self.charsets:
            notes.append(f"charsets {listing(self.charsets)}")
        if self.partition:
            notes.append(f"in {len(self.partition)} partition{'s' * (len(self.partition) > 1)}")
        return f"<Alignment: {', '.join(notes)}>"

    def _row_text(self, row: int) -> str:
        cells = np.empty(self.n_sites, object)
        for number, alphabet in enumerate(self.alphabets):
            sites = self.site_alphabet == number
            cells[sites] = alphabet.spell(self.states[row, sites])
        if self.gaps is not None:
            cells[self.gaps[row]] = GAP
        return "".join(cells.tolist())

    def sequences(self) -> dict[str, str]:
        """The text of each taxon's row.

        Returns
        -------
        dict
            By name. A set of states that has no letter is in braces.

        Examples
        --------
        >>> import phylo
        >>> phylo.read_alignment({"A": "acgu", "B": "AC-R"}).sequences()
        {'A': 'ACGT', 'B': 'AC-R'}
        """
        return {name: self._row_text(row) for row, name in enumerate(self.taxa)}

    def with_states(self, states: np.ndarray) -> "Alignment":
        """Other data of the same shape, as from a permutation or a simulation."""
        return replace(self, states=states, gaps=None)

    def select_taxa(self, names: Iterable[str]) -> "Alignment":
        """An alignment of some taxa.

        Parameters
        ----------
        names : iterable of str
            The taxa to keep, in their new order.

        Returns
        -------
        Alignment
            With all the sites.

        Examples
        --------
        >>> import phylo
        >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
        >>> alignment.select_taxa(["Oak", "Ash", "Elm"]).taxa
        ('Oak', 'Ash', 'Elm')
        """
        rows = taxon_numbers(names, self.taxa)
        gaps = None if self.gaps is None else self.gaps[rows]
        taxa = tuple(self.taxa[row] for row in rows)
        return replace(self, taxa=taxa, states=self.states[rows], gaps=gaps)

    @property
    def empty_taxa(self) -> np.ndarray:
        """Whether each taxon lacks data at every included site."""
        return np.asarray((self.missing | (self.weights == 0)).all(axis=1))

    def without_empty_taxa(self) -> "Alignment":
        """The alignment of the taxa that have data, as for the tree of one gene.

        Returns
        -------
        Alignment
            With all the sites.

        Examples
        --------
        >>> import phylo
        >>> genes = phylo.concatenate("data/phylo/genes/*.fasta")
        >>> genes.select_sites("gene2").without_empty_taxa().n_taxa
        8
        """
        return self.select_taxa(compress(self.taxa, ~self.empty_taxa))

    def sorted_by_name(self) -> "Alignment":
        """Analyses start with this, so that the order of the rows never changes a result."""
        names = tuple(sorted(self.taxa))
        return self if names == self.taxa else self.select_taxa(names)

    def sites(self, which: Any) -> np.ndarray:
        """Site numbers, from a charset's name, a slice, a mask, or numbers that count from 0."""
        return site_numbers(which, self.n_sites, self.charsets | self.partition)

    def select_sites(self, which: Any) -> "Alignment":
        """An alignment of some sites, with the charsets renumbered.

        Parameters
        ----------
        which : str, list, slice or ndarray
            Names of charsets, a mask, or site numbers from 0.

        Returns
        -------
        Alignment
            With all the taxa.

        Examples
        --------
        >>> import phylo
        >>> genes = phylo.concatenate("data/phylo/genes/*.fasta")
        >>> list(genes.select_sites(["gene1", "rogue"]).partition)
        ['gene1', 'rogue']
        """
        sites = self.sites(which)

        def renumbered(sets: SiteSets) -> SiteSets:
            kept = {name: np.flatnonzero(np.isin(sites, old)) for name, old in sets.items()}
            return {name: new for name, new in kept.items() if new.size}

        used, site_alphabet = np.unique(self.site_alphabet[sites], return_inverse=True)
        return replace(
            self,
            states=np.ascontiguousarray(self.states[:, sites]),
            alphabets=tuple(self.alphabets[number] for number in used),
            site_alphabet=site_alphabet.astype(np.uint8),
            weights=self.weights[sites],
            ordered=self.ordered[sites],
            charsets=renumbered(self.charsets),
            partitions={name: renumbered(parts) for name, parts in self.partitions.items()},
            partition=renumbered(self.partition),
            gaps=None if self.gaps is None else self.gaps[:, sites],
        )

    def parts(self, partitions: Any = None) -> SiteSets:
        """Named sets of sites that do not overlap, and need not cover the alignment.

        `partitions` is the name of a partition, a list of charset names or of site numbers, a
        dict of these, or a label for each site. None means the partition in force, if any.
        """
        if partitions is None:
            return self.partition
        if isinstance(partitions, str):
            number = NameIndex(self.partitions).find(partitions)
            if number is None:
                raise InputError(
                    f"There is no partition {partitions!r}. Give a list of charsets "
                    f"({listing(self.charsets) or 'none is defined'}) or the name of a partition "
                    f"({listing(self.partitions) or 'none is defined'})."
                )
            partitions = list(self.partitions.values())[number]
        return disjoint_parts(partitions, self.n_sites, self.charsets | self.partition)

    def partitioned(self, partitions: Any) -> "Alignment":
        """The same data with another partition in force.

        Parameters
        ----------
        partitions : str, list or dict
            The name of a partition, a list of charset names or of site numbers, a dict of these, or
            a label for each site. ``[]`` for none.

        Returns
        -------
        Alignment
            A part keeps a file's model if all its sites had the same one.

        Examples
        --------
        >>> import phylo
        >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
        >>> codons = {"first": slice(0, None, 3), "third": slice(2, None, 3)}
        >>> alignment.partitioned(codons).partition["third"][:3].tolist()
        [2, 5, 8]
        """
        parts, old = self.parts(partitions), self.partition or {WHOLE: np.arange(self.n_sites)}
        if not self.models:
            return replace(self, partition=parts)
        # A new part keeps the model that the file gave to its sites, if they all have the same.
        texts = np.full(self.n_sites, "", object)
        for name, sites in old.items():
            texts[sites] = self.models.get(name, "")
        new = parts or {WHOLE: np.arange(self.n_sites)}
        kept = {name: set(texts[sites]) for name, sites in new.items()}
        models = {name: min(own) for name, own in kept.items() if len(own) == 1 and min(own)}
        return replace(self, partition=parts, models=models)

    def part_numbers(self) -> np.ndarray:
        """The number of each site's part in `partition`. Sites outside all share the next one."""
        numbers = np.full(self.n_sites, len(self.partition))
        for number, sites in enumerate(self.partition.values()):
            numbers[sites] = number
        return numbers

    def known_shares(self) -> np.ndarray:
        """For each (taxon, part), the share of the part's included sites that have data."""
        known, included = ~self.missing, self.weights > 0
        parts = [sites[included[sites]] for sites in self.partition.values()]
        shares = [known[:, own].sum(axis=1) / max(own.size, 1) for own in parts]
        return np.reshape(shares, (len(parts), self.n_taxa)).T

    def coverage(self) -> "pd.DataFrame":
        """Which taxa have data in which partitions.

        Returns
        -------
        pandas.DataFrame
            A row for each taxon. A column for each partition, and `all`, give the share of the
            included sites that have data. `empty` marks a taxon with none, and `duplicate_of` names
            an earlier taxon with the same row.

        Examples
        --------
        >>> import phylo
        >>> genes = phylo.concatenate("data/phylo/genes/*.fasta")
        >>> table = genes.coverage()
        >>> table.index[table["gene2"] == 0].tolist()
        ['Fir', 'Oak']
        """
        import pandas as pd

        table = pd.DataFrame(
            self.known_shares(), pd.Index(self.taxa, name="taxon"), list(self.partition)
        )
        whole = replace(self, partition={WHOLE: np.arange(self.n_sites)}).known_shares()[:, 0]
        first, kinds = unique_columns(self.states.T)
        twins = [
            self.taxa[f] if f != row and whole[row] else "" for row, f in enumerate(first[kinds])
        ]
        for name, column in (WHOLE, whole), ("empty", whole == 0), ("duplicate_of", twins):
            table.insert(table.shape[1], name + "_" * (name in table), column)
        return table


def check_size(n_taxa: int, n_sites: int) -> None:
    if n_taxa * n_sites > MAX_CELLS:
        raise InputError(
            f"{n_taxa:,} taxa by {n_sites:,} sites is past the limit of {MAX_CELLS:,} cells. "
            "Check the dimensions, or use fewer taxa or sites."
        )


def unique_columns(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first column of each distinct kind, and the number of each column's kind."""
    rows = np.ascontiguousarray(table.T)
    keys = rows.view(np.dtype((np.void, rows.shape[1] * rows.itemsize))).ravel()
    _, first, kinds = np.unique(keys, return_index=True, return_inverse=True)
    return first, kinds
