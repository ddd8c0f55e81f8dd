"""Write into a map's header what it holds, so that no tool takes it for something else."""

from dataclasses import dataclass
from typing import Any

import nibabel as nib
from nibabel.cifti2 import Cifti2MetaData

# NIfTI's names for the distributions of `distributions.N_DF`.
STATISTIC_INTENTS = {"z": "z score", "t": "t test", "F": "f test", "chi2": "chi2"}


@dataclass(frozen=True)
class Intent:
    """`code` is one of NIfTI's intents, and `df` its parameters. `units` are the values'."""

    code: str
    name: str
    df: tuple[float, ...] = ()
    units: str = ""

    @property
    def description(self) -> str:
        return self.name + (f", in {self.units}" if self.units else "")

    def metadata(self) -> dict[str, str]:
        """GIFTI's keys, which also serve for CIFTI."""
        entries = {f"intent_p{i}": repr(float(df)) for i, df in enumerate(self.df, 1)}
        return entries | ({"Units": self.units} if self.units else {})


def with_intent(image: Any, intent: Intent) -> Any:
    """Mark an image of one map, in place. Some formats, such as MGH and pconn, have no room."""
    number = nib.nifti1.intent_codes.code[intent.code]
    if isinstance(image, nib.Nifti1Image):
        image.header.set_intent(intent.code, intent.df, intent.name.encode()[:15])
        image.header["descrip"] = f"fwerbayes {intent.description}".encode()[:79]
    elif isinstance(image, nib.GiftiImage):
        image.darrays[0].intent = number
        image.darrays[0].meta.update(intent.metadata(), Name=intent.name)
    elif isinstance(image, nib.Cifti2Image) and any(image.header.get_index_map(0).named_maps):
        # The intent of the NIfTI container is taken: it says which kind of CIFTI file this is.
        named = next(image.header.get_index_map(0).named_maps)
        named.map_name = intent.name
        named.metadata = Cifti2MetaData(intent.metadata(), intent_code=str(number))
    return image
