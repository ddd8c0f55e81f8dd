"""Results: their variables, summary, tables, figure and saved form."""

from fwerbayes.results.assembly import build_result
from fwerbayes.results.conjunctions import conjunction
from fwerbayes.results.folders import check_output
from fwerbayes.results.result import Result, load
from fwerbayes.results.variable import Variable, max_statistic_variables
from fwerbayes.results.variables import VARIABLES

__all__ = [
    "VARIABLES",
    "Result",
    "Variable",
    "build_result",
    "check_output",
    "conjunction",
    "load",
    "max_statistic_variables",
]
