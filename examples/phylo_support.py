"""The shortest tree of an alignment, with bootstrap and jackknife support."""

import phylo

alignment = phylo.read_alignment("data/phylo/species.fasta")
best = phylo.search(alignment)
print(best)

support = phylo.bootstrap(alignment)
print(support)
print(phylo.jackknife(alignment, phylo.Distance("K2P"), tolerance=0.02))

phylo.write_trees(support.map_onto(best.tree), "best_with_support.nwk")
support.plot(tree=best.tree, outgroup=["Ash", "Birch", "Cedar"]).figure.savefig("support.png")
