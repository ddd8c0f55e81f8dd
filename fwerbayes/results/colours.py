"""The colours of a statistic, the same in a paper's figure and in the report."""

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

COLOURS = LinearSegmentedColormap.from_list(
    "effects",
    [(0, "#10106e"), (0.13, "#1544d8"), (0.3, "#1e9bf0"), (0.499, "#c9f3ff"),
     (0.501, "#fff3a8"), (0.7, "#ff9410"), (0.87, "#e01414"), (1, "#74000c")],
)  # fmt: skip
POSITIVE_COLOURS = LinearSegmentedColormap.from_list("positive", COLOURS(np.linspace(0.505, 1)))
