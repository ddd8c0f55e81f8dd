"""From a folder of gene files to a partition test, a tree with support, a test and a figure."""

import phylo

genes = phylo.concatenate("data/phylo/genes/*.fasta")
print(genes.coverage(), end="\n\n")

# Do the genes agree? Only the pairs say which one does not.
conflicts = phylo.partition_conflicts(genes, n_resamples=200)
print(conflicts, end="\n\n")
clashes = [gene for pair in conflicts.pairs.query("p_fwe <= 0.05").index for gene in pair]
odd_one = max(genes.partition, key=clashes.count) if clashes else None
kept = genes.select_sites([gene for gene in genes.partition if gene != odd_one])
print(f"Left out: {odd_one}")

model = phylo.Likelihood(phylo.select_model(kept))
best = phylo.search(kept, model)
print(best)
support = phylo.bootstrap(kept, model, n_resamples=100)
tree = support.map_onto(best.tree).rooted(["Ash", "Birch", "Cedar"])

# The null hypothesis is that Larch and Maple are not a clade.
print(phylo.sowh_test(kept, criterion=model, without=["Larch", "Maple"], n_resamples=40))

tree.plot().figure.savefig("genes.png")
phylo.write_trees(tree, "genes.nwk", support="percent")
phylo.write_alignment(kept, "genes.phy")
phylo.write_partitions(kept, "genes.partitions.nex", models=model)
