"""Write the simulated sample study: 24 coarse contrast images and their participants table.

The patients have the effects of `fb.simulate_study` and the controls have none.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import fwerbayes as fb

folder, rng = Path(__file__).parent, np.random.default_rng(0)
study = fb.simulate_study(24, resolution=10, fwhm=20, effect=0)
effects = fb.simulate_study(1, resolution=10, effect=4).effects
table = pd.DataFrame(
    {
        "participant_id": [f"sub-{number:02d}" for number in range(1, 25)],
        "group": ["control", "patient"] * 12,
        "age": rng.integers(20, 70, 24),
        "sex": rng.choice(["F", "M"], 24),
        "site": np.repeat(["north", "south", "west"], 8),
    }
)
table.to_csv(folder / "participants.tsv", sep="\t", index=False)
for noise, row in zip(study.data, table.itertuples(), strict=True):
    image = study.space.image(noise + effects * (row.group == "patient"))
    image.to_filename(folder / f"{row.participant_id}_con.nii.gz")
