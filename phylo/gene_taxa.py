"""Which taxon of one gene is which of another."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from fwerbayes.errors import InputError, listing
from phylo.taxa import NameIndex, name_key

# MAFFT's mark on a sequence that it has reversed.
_REVERSED = "_R_"
# Short words, such as the a and b of two samples, differ by a letter on purpose.
_LONG_WORD = re.compile(r"[^\W\d]{6,40}")
_MOST_WORDS, _MOST_ALIKE = 8, 10


def _numbers(taxa: Sequence[str], index: NameIndex) -> list[int]:
    """The numbers of one gene's taxa. New ones are added."""
    own = set(taxa)
    names = [n if n.removeprefix(_REVERSED) in own else n.removeprefix(_REVERSED) for n in taxa]
    found = [index.find(name) for name in names]
    counts, numbers = Counter(found), []
    for name, number in zip(names, found, strict=True):
        # Two names in one gene are two taxa, however alike.
        if number is None or (counts[number] > 1 and index.names[number] != name):
            number = index.add(name)
        numbers.append(number)
    return numbers


def _without_punctuation(name: str) -> str:
    return " ".join(re.findall(r"\w+", name_key(name)))


def _near_spellings(text: str) -> Iterator[str]:
    """The text, with one letter of a long word dropped, and cut after its first words."""
    yield text
    for word in list(_LONG_WORD.finditer(text))[:_MOST_WORDS]:
        yield from (text[:i] + text[i + 1 :] for i in range(*word.span()))
    words = text.split()
    yield from (" ".join(words[:count]) for count in range(1, min(len(words), _MOST_WORDS)))


def _lookalikes(
    taxa: Sequence[str], genes_of: Sequence[set[int]], spellings: Callable[[str], Iterable[str]]
) -> list[str]:
    """Pairs that no gene has together, of which one can be spelled as the other."""
    texts, by_text = [_without_punctuation(name) for name in taxa], defaultdict(list)
    for number, text in enumerate(texts):
        by_text[text].append(number)
    # With one letter changed, both names must drop it to meet.
    by_typo: dict[str, list[int]] = defaultdict(list)
    pairs = set()
    for b, text in enumerate(texts):
        for spelling in set(spellings(text)):
            alike = by_text.get(spelling, [])[:_MOST_ALIKE]
            if len(spelling) == len(text) - 1:
                alike += by_typo[spelling][:_MOST_ALIKE]
                by_typo[spelling].append(b)
            pairs |= {(min(a, b), max(a, b)) for a in alike if genes_of[a].isdisjoint(genes_of[b])}
    return [f"{taxa[a]} and {taxa[b]}" for a, b in sorted(pairs)]


def matched_taxa(genes: Mapping[str, Sequence[str]]) -> tuple[tuple[str, ...], list[list[int]]]:
    """All taxa, as they are first spelled, and the number among them of each gene's."""
    index = NameIndex()
    rows = [_numbers(taxa, index) for taxa in genes.values()]
    genes_of: list[set[int]] = [set() for _ in index.names]
    for gene, own in enumerate(rows):
        for number in own:
            genes_of[number].add(gene)
    for (name, taxa), own in zip(genes.items(), rows, strict=True):
        if len(genes) > 1 and all(len(genes_of[number]) == 1 for number in own):
            raise InputError(
                f"The gene {name!r} shares no taxon with the others. Its names are "
                f"{listing(taxa, 3)}. Give each taxon the same name in every file, with no "
                "accession number or gene after it."
            )
    if pairs := _lookalikes(index.names, genes_of, lambda text: [text]):
        raise InputError(
            f"Names in different genes differ only in punctuation: {listing(pairs, 4)}. For one "
            "taxon, spell them alike; for two, make them differ in a letter or digit."
        )
    if pairs := _lookalikes(index.names, genes_of, _near_spellings):
        warnings.warn(
            f"These are taken as different taxa, and no gene has both: {listing(pairs, 4)}. If "
            "they are one, spell them alike.",
            stacklevel=4,
        )
    return tuple(index.names), rows
