"""Does the model fit? Check a poor one and the true one, and map a character under the second."""

import phylo

alignment = phylo.read_alignment("data/phylo/species.fasta")
for model in "JC", "K80+G":
    posterior = phylo.sample_posterior(alignment, model)
    check = phylo.posterior_predictive(alignment, posterior, n_resamples=200)
    print(f"{model}:\n{check.table[['observed', 'predicted', 'pvalue']]}\n")
print(posterior)
print(f"P(Elm + Fir) = {posterior.of(['Elm', 'Fir']):.2f}")

histories = phylo.map_characters(
    alignment, posterior, sites=range(20), outgroup="Pine", n_resamples=200
)
busiest = histories.sites[histories.n_changes.mean(axis=0).argmax()]
print(histories.ancestral_states(["Ash", "Birch", "Cedar"]).loc[[busiest]])
histories.plot(busiest).figure.savefig("history.png")
check.plot()[0].figure.savefig("predictive.png")
