"""Write maps in the data's format, and tables so that text stays text."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.io.intents import Intent, with_intent
from fwerbayes.spaces import Columns, Samples, Space
from fwerbayes.spaces.surface_formats import HEMISPHERES, Hemispheres, gifti_image


def _inert(value: Any) -> Any:
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if risky else value


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write a TSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = frame.select_dtypes(exclude=["number", "bool"])
    frame.assign(**{name: text[name].map(_inert) for name in text}).to_csv(
        path, sep="\t", index=False, float_format="%.8g", na_rep="n/a", encoding="utf-8"
    )


def write_map(space: Space, image: Any, path: Path, intent: Intent | None = None) -> list[Path]:
    """Write what `space.image` gave, and list the files. `intent` is for hemispheres."""
    written = [path]
    if isinstance(space, Columns):
        write_table(image.reset_index(), path)
    elif isinstance(space, Samples):
        np.save(path, image)
    elif isinstance(image, np.ndarray):
        np.savetxt(path, image, "%.8g", "\t")
    elif isinstance(image, pd.DataFrame):
        named = image.rename(columns=_inert).rename_axis(None).reset_index(names="")
        write_table(named, path)
    elif isinstance(space, Hemispheres):
        # GIFTI holds one hemisphere, so the name gets hemi-L or hemi-R.
        stem, written = path.name.removesuffix(space.suffix), []
        for side, values in image.data.parts.items():
            half = gifti_image(values.reshape(len(values), -1).T, HEMISPHERES[side])
            written.append(path.with_name(f"{stem}_hemi-{side[0].upper()}{space.suffix}"))
            (with_intent(half, intent) if intent else half).to_filename(written[-1])
    else:
        image.to_filename(path)
    return written
