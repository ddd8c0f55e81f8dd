"""Contrast weights from text such as "patient - control" or "(a + b) / 2 > c"."""

import ast
import re
from collections.abc import Callable, Mapping

import numpy as np

from fwerbayes.errors import InputError, listing

MAX_EXPRESSION_LENGTH = 20_000

Weights = Mapping[str, Callable[[], np.ndarray]]


class _NotLinear(Exception):
    pass


def _value(node: ast.expr, found: list[np.ndarray]) -> np.ndarray | float:
    """A number, or weights."""
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.Name(id=name) if re.fullmatch(r"_\d+_", name):
            return found[int(name[1:-1])]
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            return _value(operand, found) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.Compare(
            left=left, ops=[ast.Gt() | ast.Eq() | ast.Lt() as op], comparators=[right]
        ):
            difference = _value(ast.BinOp(left, ast.Sub(), right), found)
            return -difference if isinstance(op, ast.Lt) else difference
        case ast.BinOp(left=left, op=op, right=right):
            a, b = _value(left, found), _value(right, found)
            numbers = [x for x in (a, b) if isinstance(x, float)]
            if isinstance(op, ast.Add | ast.Sub) and (len(numbers) != 1 or numbers == [0]):
                return a + b if isinstance(op, ast.Add) else a - b
            if isinstance(op, ast.Mult) and numbers:
                return a * b
            if isinstance(op, ast.Div) and isinstance(b, float) and b:
                return a / b
    raise _NotLinear


def parse(text: str, names: Weights, columns: tuple[str, ...]) -> np.ndarray:
    """A row of weights for each expression; commas or semicolons separate them."""
    found: list[np.ndarray] = []

    def placeholder(match: re.Match[str]) -> str:
        parts = [part.strip() for part in match[1].split("-")]
        if match[0] == match[1] and parts[1:] and all(part in names for part in parts):
            raise InputError(
                f"In the contrast {text!r}, {match[1]} could be a name or a difference. Write "
                f"`{match[1]}` for the first, or {' - '.join(f'`{part}`' for part in parts)}."
            )
        found.append(names[match[1]]())
        return f"_{len(found) - 1}_"

    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    plain = re.sub(rf"""(?<![\w.])[`'"]?({pattern})[`'"]?(?![\w.\[])""", placeholder, text)
    plain = re.sub("[\N{MINUS SIGN}\N{EN DASH}]", "-", " ".join(plain.split()))
    plain = re.sub(r" (vs\.?|versus) ", " > ", re.sub(r"([<>])=", r"\1", plain))
    plain = re.sub(r"(?<![=<>])=(?!=)", "==", plain).replace(";", ",").strip()
    try:
        if len(plain) > MAX_EXPRESSION_LENGTH:
            raise _NotLinear
        tree = ast.parse(plain, mode="eval").body
        rows = [
            _value(row, found) for row in (tree.elts if isinstance(tree, ast.Tuple) else [tree])
        ]
        if not rows or any(isinstance(row, float) for row in rows):
            raise _NotLinear
    except (_NotLinear, SyntaxError, ValueError, IndexError, RecursionError, MemoryError):
        # A level is shown with its factor only if it has no name of its own, as numbers have not.
        others = [n for n in names if n not in columns and n.partition("[")[2][:-1] not in names]
        raise InputError(
            f"Cannot understand the contrast {text[:200]!r}. Give a term, {len(columns)} weights, "
            f"or sums and multiples of {listing([*columns, *others], 20)}."
        ) from None
    return np.array(rows)
