"""The names of a label image's regions: from a BIDS table, an XML file, or a nilearn atlas."""

import re
from collections.abc import Mapping
from io import StringIO
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from fwerbayes.errors import InputError, listing, read_text
from fwerbayes.io.images import is_path
from fwerbayes.io.labels import IMAGE_EXTENSION

Names = dict[int, str]
_BACKGROUND = ("background", "unknown", "unclassified")


def as_text(name: Any) -> str:
    return " ".join(
        (name.decode(errors="replace") if isinstance(name, bytes) else str(name)).split()
    )


def _numbered(indices: Any, names: Any, source: str) -> Names:
    numbers = pd.to_numeric(pd.Series(list(indices), dtype=object), errors="coerce")
    if len(numbers) != len(names) or (numbers % 1 != 0).any() or numbers.duplicated().any():
        raise InputError(f"In {source}, each region needs a whole number of its own as its index.")
    return dict(zip(numbers.astype(int).tolist(), map(as_text, names), strict=True))


def _from_table(table: pd.DataFrame, source: str) -> Names:
    columns = {str(column).strip().lower(): column for column in table}
    # BIDS says "name"; XCP-D and QSIRecon write "label".
    words = columns.get("name", columns.get("label"))
    if "index" not in columns or words is None:
        raise InputError(
            f"{source} has the columns {listing(table.columns, 5)}. An atlas's table needs "
            "'index' and 'name'."
        )
    table = table[(table != "").any(axis=1)]
    return _numbered(table[columns["index"]], table[words], source)


def _read_table(path: Path) -> Names:
    # Every cell is text, since "NA" is the nucleus accumbens.
    separator = "," if path.suffix.lower() == ".csv" else "\t"
    try:
        table = pd.read_csv(StringIO(read_text(path)), sep=separator, dtype=str, na_filter=False)
    except (pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise InputError(f"Cannot read {path} as a table of regions: {error}".strip()) from None
    return _from_table(table, str(path))


def _xml(path: Path) -> ElementTree.Element:
    try:
        return ElementTree.parse(path).getroot()
    except (OSError, ElementTree.ParseError) as error:
        raise InputError(f"Cannot read {path} as an atlas ({error}). Check the file.") from None


def _xml_names(path: Path) -> Names:
    """FSL gives a label's index and name in one tag, and SPM in two tags inside it."""
    root = _xml(path)
    labels = root.findall("data/label")
    if not labels:
        raise InputError(f"{path} lists no regions. Give the XML file of an FSL or SPM atlas.")
    indices = [each.get("index", each.findtext("index")) for each in labels]
    names = _numbered(indices, [e.findtext("name", e.text or "") for e in labels], str(path))
    # These types list their volumes from 0, and their label images add 1 to that.
    shift = root.findtext("header/type", "").strip().lower().startswith(("probab", "statistic"))
    return {index + shift: name for index, name in names.items()}


def xml_image(path: Path) -> Path:
    """The first label image that the XML lists and that is there."""
    root = _xml(path)
    tags = [*root.iter("summaryimagefile"), *root.iter("imagefile")]
    listed = [each.text.strip() for each in tags if each.text]
    places = [
        path.parent / f"{name.lstrip('/')}{s}" for name in listed for s in ("", ".nii.gz", ".nii")
    ]
    for place in places:
        if place.is_file():
            return place
    raise InputError(
        f"{path} names the images {listing(listed, 2)}, which are not beside it. Give the label "
        "image and the XML as a pair: atlas=(image, xml)."
    )


def _describes(xml: Path, stem: str) -> bool:
    """FSL keeps several thresholds of a label image, of which its XML lists one."""
    try:
        listed = [e.text or "" for e in _xml(xml).iter() if e.tag.endswith("imagefile")]
    except InputError:
        return False
    plain = {
        re.sub(r"thr\d+", "", IMAGE_EXTENSION.sub("", Path(name.strip()).name)) for name in listed
    }
    return re.sub(r"thr\d+", "", stem) in plain


def names_beside(image: Path) -> Path | None:
    """The file of the same name; or by BIDS's inheritance; or where FSL keeps its XML."""
    stem, folder = IMAGE_EXTENSION.sub("", image.name), image.absolute().parent
    for suffix in (".tsv", ".xml"):
        if (folder / f"{stem}{suffix}").is_file():
            return folder / f"{stem}{suffix}"
    parts = stem.split("_")
    tables = [p for p in folder.glob("*dseg.tsv") if set(p.stem.split("_")) <= set(parts)]
    if tables:
        return max(sorted(tables), key=lambda path: path.stem.count("_"))
    candidates = sorted([*folder.glob("*.xml"), *folder.parent.glob("*.xml")])
    return next((xml for xml in candidates if _describes(xml, stem)), None)


def _from_list(names: list[Any], largest: int, probabilistic: bool) -> Names:
    """A list starts at 0 if it names the background, and otherwise at 1."""
    with_background = bool(names) and as_text(names[0]).lower() in _BACKGROUND
    first = 0 if with_background and not (probabilistic and len(names) == largest) else 1
    # Too short a list may name only the labels that occur, which need not count up.
    if len(names) <= largest if first == 0 else len(names) != largest:
        raise InputError(
            f"The atlas has labels up to {largest}, and {len(names)} names that could start at 0 "
            "or at 1, or skip numbers. Give the names as a dict from label to name."
        )
    return dict(enumerate(map(as_text, names), first))


def _matched(names: Names, largest: int, probabilistic: bool) -> Names:
    """Names that are numbered in another way than the image would label the wrong regions."""
    counts_from_0 = set(names) == set(range(largest))
    if probabilistic and counts_from_0:
        return {index + 1: name for index, name in names.items()}
    if probabilistic and max(names, default=0) > largest:
        raise InputError(
            f"The atlas has {largest} volumes, but its names are numbered up to {max(names)}. "
            "Give them as a list, in the order of the volumes."
        )
    if counts_from_0 and largest and names[0].lower() not in _BACKGROUND:
        raise InputError(
            f"The atlas has labels up to {largest}, but its names are numbered from 0 "
            f"({names[0]!r}) to {largest - 1}. Number them as the image does."
        )
    return names


def read_names(source: Any, largest: int, probabilistic: bool = False) -> Names:
    """From a file, table, dict or list, for an image whose highest label is `largest`.

    The labels of a `probabilistic` atlas are the numbers of its volumes, from 1.
    """
    if isinstance(source, pd.Series) and not source.index.equals(pd.RangeIndex(len(source))):
        source = source.to_dict()
    if isinstance(source, list | tuple | np.ndarray | pd.Series):
        return _from_list(list(source), largest, probabilistic)
    if is_path(source):
        path = Path(source).expanduser()
        names = _xml_names(path) if path.suffix.lower() == ".xml" else _read_table(path)
    elif isinstance(source, pd.DataFrame):
        names = _from_table(source, "the atlas's table")
    elif isinstance(source, Mapping):
        names = _numbered(source.keys(), list(source.values()), "the atlas's names")
    else:
        raise InputError(f"The atlas's names are a {type(source).__name__}. Give a file or a dict.")
    return _matched(names, largest, probabilistic)


def nilearn_names(atlas: Mapping[str, Any]) -> Any:
    """What `read_names` needs from a nilearn atlas, whose labels need not count up from 0."""
    if atlas.get("lut") is not None:
        return atlas["lut"]
    if atlas.get("indices") is not None:
        return _numbered(atlas["indices"], atlas["labels"], "the atlas")
    return atlas.get("labels")
