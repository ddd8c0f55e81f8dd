"""Are Elm and Hazel sisters after all? And Ash and Cedar? Four tests of trees, from one model."""

import phylo

alignment = phylo.read_alignment("data/phylo/species.fasta")
model = phylo.Likelihood(phylo.select_model(alignment))
best = phylo.search(alignment, model)
print(f"{best.model}: log-likelihood {best.score:.2f}")

clades = ["Elm", "Hazel"], ["Ash", "Cedar"]
for clade in clades:
    result = phylo.sowh_test(alignment, clade, model, n_resamples=100)
    print(f"SOWH, {' + '.join(clade)}: {result.statistic:.2f} behind, p = {result.pvalue}")

rivals = [phylo.search(alignment, model, constraint=clade).tree for clade in clades]
print(phylo.topology_test(alignment, [best.tree, *rivals], model))
print(phylo.parametric_bootstrap(alignment, model, n_resamples=100))
