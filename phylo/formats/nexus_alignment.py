"""The alignment of a NEXUS file: one of its matrices, with the sets that belong to it."""

from fwerbayes.errors import InputError, listing
from phylo.alignment import Alignment
from phylo.formats.nexus import parse_blocks
from phylo.formats.nexus_assumptions import apply_sets
from phylo.formats.nexus_matrix import parse_matrix, site_labels
from phylo.formats.scanner import whole_number
from phylo.taxa import NameIndex, name_key


def _chosen_matrix(titles: list[str], matrix: str | int | None) -> int:
    if not titles:
        raise InputError("There is no DATA or CHARACTERS block. For trees, use read_trees.")
    if matrix is None and len(titles) == 1:
        return 0
    number = NameIndex(titles).find(matrix) if isinstance(matrix, str) else None
    number = whole_number(str(matrix)) if number is None else number
    if number is None or number >= len(titles):
        raise InputError(
            f"There are {len(titles)} matrices ({listing(titles)}). Choose one with "
            "read_alignment(path, matrix=...), by its title or its number from 0."
        )
    return number


def parse_nexus_alignment(
    text: str, datatype: str | None, matrix: str | int | None, *, match: str, partition: str
) -> Alignment:
    blocks = parse_blocks(text)
    places = [i for i, block in enumerate(blocks) if block.name in ("data", "characters")]
    titles = [" ".join(blocks[i].words("title")) or "untitled" for i in places]
    number = _chosen_matrix(titles, matrix)
    chosen = blocks[places[number]]
    taxa_blocks = [block for block in blocks[: places[number]] if block.name == "taxa"]
    declared = chosen.words("taxlabels")
    if not declared and taxa_blocks and "newtaxa" not in chosen.settings("dimensions"):
        link = name_key(chosen.settings("link").get("taxa", ""))
        linked = [b for b in taxa_blocks if name_key(" ".join(b.words("title"))) == link]
        declared = (linked or taxa_blocks)[-1].words("taxlabels")
    # Sets that name no matrix belong to the last one before them.
    end = (*places, len(blocks))[number + 1]
    own = blocks[places[number] : end] + [
        block
        for block in blocks[end:]
        if any(name_key(titles[number]) in name_key(c.text) for c in block.named("link", "charset"))
    ]
    modes = [b.settings(name).get("gapmode", "") for b in own for name in ("options", "pset")]
    data = parse_matrix(
        chosen, declared, datatype, gap_is_state="newstate" in map(str.lower, modes), match=match
    )
    others = set(map(name_key, titles)) - {name_key(titles[number])}
    return apply_sets(data, own, site_labels(chosen), others, partition=partition)
