"""What a map holds: from the user's words, its header or its name, and never by a guess."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import nibabel as nib
import numpy as np

from fwerbayes.distributions import N_DF
from fwerbayes.errors import InputError, check_choice, check_positive

_KINDS = {"z": "z", "t": "t", "f": "F", "chi2": "chi2", "x": "chi2"}
# NIfTI's intent codes; GIFTI and AFNI use the same numbers.
_INTENTS = {
    **{3: "t", 4: "F", 5: "z", 6: "chi2", 2: "correlations", 1001: "estimates", 1002: "labels"},
    **dict.fromkeys((22, 23, 24), "p-values"),
}
_AFNI_EXTENSION = 4
_SPM = re.compile(r"SPM\{([TFZXP])(?:_\[?([\d., ]*)\]?)?\}")
# How SPM and nilearn begin their descriptions.
_DESCRIPTIONS = {
    r"(SPM )?contrast( -)? \d+:|spm_spm:beta|effect_size of contrast": "estimates",
    r"spm_spm:Residual sum|effect_variance of contrast": "variances",
    r"PPM\b|p_value of contrast": "p-values",
    r"z_score of contrast": "z",
}
# Words of the file names of FSL, SPM, PALM, FreeSurfer and BIDS. The first that matches counts,
# since a corrected p map is named after its statistic too.
_NAMES = {
    r"corrp|(fwe|fdr|unc)p|spmp|stat-p|(vox|tfce)_p|p[-_]?(val(ue)?|map)s?|log(10)?_?p": "p-values",
    r"(tfce|cluster[em])_z?[tfvg]stat": "cluster scores",
    r"varcope|resms|sigmasq(r|uareds)|gammavar|stat-variance|effect_variance": "variances",
    r"spmt|t[-_]?(stat|map|score|val(ue)?)s?|stat-t": "t",
    r"spmf|f[-_]?(stat|map)s?|stat-f": "F",
    r"spmz|z[tfvg]?stat|z[-_]?(map|score|val(ue)?)s?(?!_stat\.)|stat-z": "z",
    r"cope|pe\d+|c?beta(?=_\d)|con(?=_\d)|stat-effect|effect_size": "estimates",
}


@dataclass(frozen=True)
class Content:
    """`kind` is a key of `N_DF`, or a plural such as "p-values". `df` is empty where unknown."""

    kind: str
    df: tuple[float, ...] = ()
    source: str = "header"

    @classmethod
    def of(cls, kind: str, numbers: Any) -> "Content":
        """Many tools leave the degrees of freedom at 0."""
        df = tuple(float(number) for number in numbers)[: N_DF.get(kind, 0)]
        is_whole = len(df) == N_DF.get(kind) and all(0 < number < np.inf for number in df)
        return cls(kind, df if is_whole else ())

    def __str__(self) -> str:
        df = f"({', '.join(f'{number:g}' for number in self.df)})" if self.df else ""
        return f"{self.kind}{df} values" if self.kind in N_DF else self.kind


def _of_intent(code: int, numbers: Any) -> Content | None:
    if not code:
        return None
    other = f"values of the intent {nib.nifti1.intent_codes.label.get(code, code)!r}"
    return Content.of(_INTENTS.get(code, other), numbers)


def afni_attributes(image: Any) -> dict[str, Any]:
    """From a HEAD file, or from the XML that AFNI puts in a NIfTI file's extension."""
    header = getattr(image, "header", None)
    if isinstance(header, nib.brikhead.AFNIHeader):
        return dict(header.info)
    for extension in getattr(header, "extensions", ()):
        if extension.get_code() == _AFNI_EXTENSION:
            root = ElementTree.fromstring(extension.get_content().rstrip(b"\0").decode("latin-1"))
            texts = {each.get("atr_name", ""): each.text or "" for each in root.iter("AFNI_atr")}
            return {name: text.strip().strip('"') for name, text in texts.items()}
    return {}


def afni_statistics(image: Any) -> dict[int, tuple[int, tuple[float, ...]]]:
    """The intent code and the parameters of each sub-brick that holds a statistic."""
    listed = afni_attributes(image).get("BRICK_STATAUX", [])
    numbers = [*map(float, listed.split() if isinstance(listed, str) else np.ravel(listed))]
    found = {}
    while len(numbers) >= 3:  # Each entry is: sub-brick, code, count, and so many parameters.
        end = 3 + max(int(numbers[2]), 0)
        found[int(numbers[0])], numbers = (int(numbers[1]), tuple(numbers[3:end])), numbers[end:]
    return found


def _of_metadata(code: Any, metadata: Any) -> Content | None:
    return _of_intent(int(code), [metadata.get(f"intent_p{i}", 0) for i in (1, 2)])


def _description(image: Any) -> str:
    header = getattr(image, "header", None)
    is_analyze = isinstance(header, nib.AnalyzeHeader)
    return header["descrip"].item().decode("latin-1") if is_analyze else ""  # type: ignore[index]


def _in_header(image: Any) -> Content | None:
    if isinstance(image, nib.GiftiImage):
        # Workbench and FreeSurfer call any values a normal distribution, a shape or a time series.
        array = image.darrays[-1]
        return _of_metadata(array.intent, array.meta) if array.intent in _INTENTS else None
    if isinstance(image, nib.Cifti2Image):
        named = next(iter(image.header.get_index_map(0).named_maps), None)
        metadata = named and named.metadata
        return _of_metadata(metadata.get("intent_code", 0), metadata) if metadata else None
    header, text = getattr(image, "header", None), _description(image)
    if statistic := afni_statistics(image).get(0):
        return _of_intent(*statistic)
    if match := _SPM.search(text):
        kind, numbers = (
            _KINDS.get(match[1].lower(), "p-values"),
            re.findall(r"\d+\.?\d*", match[2] or ""),
        )
        return Content.of(kind, numbers[-N_DF.get(kind, 0) :])
    if isinstance(header, nib.Nifti1Header) and header["intent_code"]:
        return _of_intent(int(header["intent_code"]), [header["intent_p1"], header["intent_p2"]])
    kinds = (kind for start, kind in _DESCRIPTIONS.items() if re.match(start, text, re.IGNORECASE))
    return next(map(Content, kinds), None)


def content_in_name(name: str) -> Content | None:
    name = Path(name).name.lower()
    kinds = (k for words, k in _NAMES.items() if re.search(rf"(?<![a-z])({words})(?![a-z])", name))
    return next((Content(kind, source="name") for kind in kinds), None)


def stated_content(image: Any, name: str) -> list[Content]:
    """What the header says and what the name says, of those that say anything."""
    try:
        stated = _in_header(image)
    except (ValueError, OverflowError, ElementTree.ParseError):
        stated = Content("something that cannot be read")
    # Our own maps are named after the user's contrasts, which may be called anything.
    is_ours = stated and _description(image).startswith("fwerbayes")
    named = None if is_ours else content_in_name(name)
    return [each for each in (stated, named) if each]


def _given(kind: Any, df: Any) -> tuple[str | None, tuple[float, ...]]:
    if kind is not None:
        kind = _KINDS.get(kind.lower(), kind) if isinstance(kind, str) else kind
        check_choice("kind", kind, N_DF)
    numbers = [] if df is None else np.ravel(np.asarray(df, object)).tolist()
    if len(numbers) > 2:
        raise InputError(f"df={df!r} is not allowed. Give one number, or two for an F map.")
    return kind, tuple(check_positive("df", number) for number in numbers)


def _kind_of(stated: list[Content], name: str, n_df: int) -> str:
    if not stated:
        if n_df:
            return ("t", "F")[n_df - 1]
        raise InputError(
            f"{name} does not say which statistic it holds. Give df for t or F values, or "
            "kind='z' for z scores."
        )
    if stated[0].kind not in N_DF or stated[0].kind != stated[-1].kind:
        says = " and ".join(f"{each} by its {each.source}" for each in stated)
        raise InputError(
            f"{name} holds {says}. Give a z, t, F or chi-square map, or else its kind."
        )
    return stated[0].kind


def identify(image: Any, name: str, kind: Any, df: Any) -> tuple[Content, str]:
    """The statistic in a map, and a sentence on how that is known. `image` may be None."""
    given, df = _given(kind, df)
    stated = stated_content(image, name)
    kind = given or _kind_of(stated, name, len(df))
    own = stated[0] if stated else None
    found = Content(kind, df or (own.df if own and own.kind == kind else ()))
    if len(found.df) != N_DF[kind]:
        remedy = ("Leave df out", "Give df as one number", "Give df as two numbers")[N_DF[kind]]
        problem = f"df is {', '.join(f'{n:g}' for n in df)}" if df else "its header has no df"
        otherwise = "" if given else ", or state its kind"
        raise InputError(f"{name} is a map of {kind} values, but {problem}. {remedy}{otherwise}.")
    origin = "as given"
    if own and (own.kind, own.df) == (kind, found.df):
        origin = f"as the {own.source} says"
    elif own and (own.kind != kind or own.df):
        origin += f", although the {own.source} says {own}"
    return found, f"The map holds {found}, {origin}."
