"""The public names. The manual's reference lists them, and a test checks their docstrings."""

import inspect
import pkgutil
from functools import cached_property

import fwerbayes
import phylo

# What the manual teaches from below the top of the package.
DEEPER = [
    "fwerbayes.permutation.MapStatistic",
    "fwerbayes.reporting.Report",
    "fwerbayes.reporting.maximum.plot_maximum",
    "fwerbayes.resampling.ResamplingResult",
    "fwerbayes.resampling.RunOptions",
    "fwerbayes.resampling.max_statistic_test",
    "fwerbayes.resampling.permutation_test",
    "fwerbayes.simulation.Score",
    "fwerbayes.simulation.Study",
    "fwerbayes.spaces.read_mesh",
]

# Members that only the packages' own layers use. Any other without an underscore is public.
INTERNAL = {
    "fwerbayes.Result": "declared method_facts neighbours position",
    "phylo.Alignment": "all_states empty_taxa known_shares part_numbers parts sites "
    "sorted_by_name with_states",
    "phylo.Distance": "prepare",
    "phylo.Likelihood": "for_sites prepare",
    "phylo.Parsimony": "prepare",
    "phylo.Priors": "numbers",
    "phylo.TestResult": "from_null",
    "phylo.Tree": "children clades collapsed from_parents from_splits node_splits "
    "with_support with_taxa",
    "phylo.TreeBuilder": "prepare",
}

# Users hand these on, or subclass them as the class's docstring says. They call no member.
OPAQUE = {"fwerbayes.Model", "fwerbayes.permutation.MapStatistic"}


def functions_and_classes() -> list[str]:
    """Their dotted names."""
    top = [f"{package.__name__}.{n}" for package in (fwerbayes, phylo) for n in package.__all__]
    top.remove("phylo.InputError")  # It is fwerbayes.InputError.
    return [name for name in top + DEEPER if callable(pkgutil.resolve_name(name))]


def members(name: str) -> dict[str, object]:
    """The public methods and properties of a class, inherited ones included, by dotted name."""
    item = pkgutil.resolve_name(name)
    if not inspect.isclass(item) or issubclass(item, Exception) or name in OPAQUE:
        return {}
    return {
        f"{name}.{key}": member
        for key, member in inspect.getmembers(item)
        if not key.startswith("_") and key not in INTERNAL.get(name, "").split()
        if inspect.isroutine(member) or isinstance(member, property | cached_property)
    }
