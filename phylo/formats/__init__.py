"""Reading and writing alignments, partitions and trees."""

from phylo.formats.alignments import read_alignment
from phylo.formats.trees import as_tree, as_trees, read_tree, read_trees
from phylo.formats.writing import write_alignment, write_partitions, write_trees

__all__ = [
    "as_tree",
    "as_trees",
    "read_alignment",
    "read_tree",
    "read_trees",
    "write_alignment",
    "write_partitions",
    "write_trees",
]
