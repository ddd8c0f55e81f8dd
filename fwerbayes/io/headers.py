"""Which statistic a map holds: from the user's words or its header, and never by a guess."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from fwerbayes.distributions import N_DF
from fwerbayes.errors import InputError, check_choice, check_positive

_KINDS = {"z": "z", "t": "t", "f": "F", "chi2": "chi2", "x": "chi2"}
_INTENTS = {3: "t", 4: "F", 5: "z", 6: "chi2"}
_OTHER_INTENTS = {2: "correlations", 22: "p-values", 23: "log p-values", 24: "log p-values"}
_SPM = re.compile(r"SPM\{([TFZX])(?:_\[?([\d., ]*)\]?)?\}")
_SPM_EFFECT = re.compile(r"(SPM )?contrast( -)? \d+:|spm_spm:beta", re.IGNORECASE)
_NAMES_T_OR_F = re.compile(r"(?<![a-z])(spm[tf]|[tf][-_]?(stat|map)s?|stat-[tf])(?![a-z])")

Statistic = tuple[str, tuple[float, ...]]


def describe(statistic: Statistic) -> str:
    kind, df = statistic
    return kind + (f"({', '.join(f'{number:g}' for number in df)})" if df else "")


def _stated(header: Any, name: str, kind_given: bool) -> Statistic | None:
    """What a header says. Degrees of freedom that it leaves at 0 are left out."""
    fields = header.keys() if hasattr(header, "structarr") else ()
    text = header["descrip"].item().decode("latin-1") if "descrip" in fields else ""
    code = int(header["intent_code"]) if "intent_code" in fields else 0
    if match := _SPM.search(text):
        kind = _KINDS[match[1].lower()]
        numbers = [float(number) for number in re.findall(r"\d+\.?\d*", match[2] or "")]
        numbers = numbers[max(len(numbers) - N_DF[kind], 0) :]
    elif code in _INTENTS:
        kind = _INTENTS[code]
        numbers = [float(header["intent_p1"]), float(header["intent_p2"])][: N_DF[kind]]
    elif not kind_given and (code in _OTHER_INTENTS or _SPM_EFFECT.match(text)):
        held = _OTHER_INTENTS.get(code, "effects")
        raise InputError(
            f"The header of {name} says that it holds {held}. Give a z, t, F or "
            "chi-square map, or state its kind if the header is wrong."
        )
    else:
        return None
    whole = len(numbers) == N_DF[kind] and all(0 < number < np.inf for number in numbers)
    return kind, tuple(numbers) if whole else ()


def _given(kind: Any, df: Any) -> tuple[str | None, tuple[float, ...]]:
    if kind is not None:
        kind = _KINDS.get(kind.lower(), kind) if isinstance(kind, str) else kind
        check_choice("kind", kind, N_DF)
    numbers = [] if df is None else np.ravel(np.asarray(df, object)).tolist()
    if len(numbers) > 2:
        raise InputError(f"df={df!r} is not allowed. Give one number, or two for an F map.")
    return kind, tuple(check_positive("df", number) for number in numbers)


def identify(header: Any, name: str, kind: Any, df: Any) -> tuple[Statistic, str]:
    """The statistic, and a sentence on how that is known."""
    kind, df = _given(kind, df)
    stated = _stated(header, name, kind is not None or bool(df))
    if kind is None and stated and (not df or N_DF[stated[0]] == len(df)):
        kind = stated[0]
    if kind is None and not df:
        if _NAMES_T_OR_F.search(Path(name).name.lower()):
            raise InputError(
                f"{name} is named like a t or F map, and its header has no degrees of freedom. "
                "Give df, or kind='z' if it holds z scores."
            )
        return ("z", ()), "The values are taken as z scores. For t or F values, give df."
    kind = kind or ("t", "F")[len(df) - 1]
    if stated and stated[0] == kind:
        df = df or stated[1]
    if len(df) != N_DF[kind]:
        remedy = ("Leave df out", "Give df as one number", "Give df as two numbers")[N_DF[kind]]
        found = f"df is {', '.join(f'{n:g}' for n in df)}" if df else "its header has no df"
        raise InputError(f"{name} is a map of {kind} values, but {found}. {remedy}.")
    statistic = kind, df
    if stated and stated != statistic and stated != (kind, ()):
        source = f"as given, although the header says {describe(stated)}"
    else:
        source = "as the header says" if stated == statistic else "as given"
    return statistic, f"The values are {describe(statistic)}, {source}."
