"""The problem of regions: a bootstrap proportion depends on the shape of a clade's region.

Four taxa have three trees, and parsimony picks the one that the most sites favour. In both
alignments below, A+B leads by 14 sites. With one close rival its region has a flat boundary. With
two, the region is a wedge, replicates leave it on both sides, and the proportion understates the
confidence. The correction of Efron, Halloran and Holmes measures that curvature as z0.
"""

import phylo

FAVOURING = {"A+B": "AACC", "A+C": "ACAC", "A+D": "ACCA"}

for title, counts in {"One rival": (54, 40, 0), "Two rivals": (54, 40, 40)}.items():
    columns = [site for site, n in zip(FAVOURING.values(), counts, strict=True) for _ in range(n)]
    alignment = dict(zip("ABCD", map("".join, zip(*columns, strict=True)), strict=True))
    result = phylo.corrected_support(alignment, ["A", "B"], n_boundary=30, n_second_level=200)
    print(f"{title}: sites for each tree {counts}\n{result}\n")
