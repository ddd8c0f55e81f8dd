"""Do four genes agree on one tree, and if not, which is at fault?"""

import phylo

alignment = phylo.read_alignment("data/phylo/genes.nex")
print(phylo.ptp_test(alignment, n_resamples=200), end="\n\n")

homogeneity = phylo.ild_test(alignment, n_resamples=200)
print(homogeneity, end="\n\n")
homogeneity.plot().figure.savefig("ild_null.png")

# Innocent genes can conflict with "the rest" too. Only the pairs single out the rogue.
print(phylo.partition_conflicts(alignment, n_resamples=200))
