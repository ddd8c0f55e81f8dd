"""A formula as people write it, in the spelling that formulaic reads as they mean it."""

import re
from collections.abc import Collection
from typing import Any

from fwerbayes.errors import InputError

_QUOTED = r"""`[^`]*`|'[^']*'|"[^"]*\""""


def _outside_quotes(pattern: str, replacement: Any, formula: str) -> str:
    def replace(found: re.Match[str]) -> str:
        return found[0] if found["plain"] is None else replacement(found[0])

    return re.sub(f"{_QUOTED}|(?P<plain>{pattern})", replace, formula)


def _with_backticks(formula: str, columns: Collection[Any]) -> str:
    """Unquoted, the column PANSS-P would be the column PANSS without a term P."""
    odd = [
        name
        for name in columns
        if isinstance(name, str) and name in formula and re.search(r"[^\W\d]", name)
        if not re.fullmatch(r"[^\W\d][\w.]*", name)
    ]

    def quote(name: str) -> str:
        parts = re.split(r"\s*[-+*/:]\s*", name)
        if parts[1:] and all(part in columns for part in parts):
            raise InputError(
                f"In the formula, {name} could be the column of that name, or be made of the "
                f"columns {' and '.join(parts)}. Write `{name}` for the first, or put those "
                "columns in backticks."
            )
        return f"`{name}`"

    names = "|".join(map(re.escape, sorted(odd, key=len, reverse=True)))
    return _outside_quotes(rf"(?<![\w.])(?:{names})(?![\w.])", quote, formula) if odd else formula


def respelled(formula: str, columns: Collection[Any]) -> str:
    formula = _with_backticks(formula, columns)
    # Within I(), Python would take R's ^ for the exclusive or of whole numbers.
    formula = _outside_quotes(r"\^", lambda _: "**", formula)
    formula = _outside_quotes(r"(?<![\w.])(?:as\.)?factor\(", lambda _: "C(", formula)
    if random := re.search(r"\([^()|]*\|+([^()|]+)\)", re.sub(r"\w\([^()]*\)", "", formula)):
        unit = random[1].strip()
        raise InputError(
            f"The formula has the random effect {random[0]}. Subjects are the units of every test "
            f"already: write + {unit} to compare within them, and give subjects={unit!r} if that "
            f"column names them. For sites, write + C({unit})."
        )
    return formula
