"""Simulate the sample files in this folder: ``python data/phylo/make_samples.py``."""

from pathlib import Path

import phylo

FOLDER = Path(__file__).parent
SPECIES = (
    "(((Ash:.05,Birch:.05):.03,Cedar:.08):.04,((Elm:.04,Fir:.04):.006,Hazel:.05):.06,"
    "((Larch:.06,Maple:.06):.04,(Oak:.05,Pine:.05):.015):.03);"
)
# In the last gene, Birch and Maple have traded places.
TRANSFERRED = SPECIES.replace("Birch", "#").replace("Maple", "Birch").replace("#", "Maple")
GENES = {"gene1": SPECIES, "gene2": SPECIES, "gene3": SPECIES, "rogue": TRANSFERRED}
N_SITES = 300
# What the separate files in genes/ lack.
UNSEQUENCED = {"gene1": [], "gene2": ["Fir", "Oak"], "gene3": ["Birch"], "rogue": ["Pine"]}


def main():
    genes = [
        phylo.simulate(tree, "K80{4}+G{1}", N_SITES, rng=seed).sequences()
        for seed, tree in enumerate(GENES.values())
    ]
    rows = {name: "".join(gene[name] for gene in genes) for name in sorted(genes[0])}
    parts = "".join(
        f"DNA, {name} = {N_SITES * i + 1}-{N_SITES * (i + 1)}\n" for i, name in enumerate(GENES)
    )
    phylo.write_alignment(phylo.read_alignment(rows, parts), FOLDER / "genes.nex")
    fasta = "".join(f">{name}\n{row[: 3 * N_SITES]}\n" for name, row in rows.items())
    (FOLDER / "species.fasta").write_text(fasta)
    (FOLDER / "genes").mkdir(exist_ok=True)
    for (name, lacking), gene in zip(UNSEQUENCED.items(), genes, strict=True):
        kept = {taxon: gene[taxon] for taxon in sorted(gene) if taxon not in lacking}
        phylo.write_alignment(kept, FOLDER / f"genes/{name}.fasta")
    phylo.write_trees(SPECIES, FOLDER / "species.nwk")


if __name__ == "__main__":
    main()
