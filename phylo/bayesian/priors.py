"""Prior distributions."""

from dataclasses import dataclass

from fwerbayes.errors import InputError, check_positive

_USUAL_LENGTH = 0.1
_SMALLEST, _LARGEST = 1e-6, 1e4


@dataclass(frozen=True, kw_only=True)
class Priors:
    """The means of the exponential priors. Topologies are equally likely, and the rest is flat.

    Parameters
    ----------
    branch_length : float, optional
        Of each branch; 0.1 by default.
    tree_length : float, optional
        Of their sum instead, which the branches then share by a flat Dirichlet. That does not pull
        the branches of a large tree towards one length.
    shape : float
        Of the gamma distribution of rates.

    References
    ----------
    Rannala, Zhu and Yang (2012). Tail paradox, partial identifiability, and influential priors in
    Bayesian branch length inference. Molecular Biology and Evolution 29: 325-335.

    Examples
    --------
    >>> import phylo
    >>> phylo.Priors(tree_length=10)
    Priors(branch_length=None, tree_length=10, shape=1.0)
    """

    branch_length: float | None = None
    tree_length: float | None = None
    shape: float = 1.0

    def __post_init__(self) -> None:
        if self.branch_length is not None and self.tree_length is not None:
            raise InputError("Priors takes branch_length or tree_length. Give only one of them.")
        for name, value in vars(self).items():
            given = value is not None or name == "shape"
            if given and not _SMALLEST <= check_positive(name, value) <= _LARGEST:
                raise InputError(
                    f"{name}={value!r} is not allowed. Give one from {_SMALLEST} to {_LARGEST:g}."
                )

    def numbers(self, n_edges: int) -> list[float]:
        """The start of `Chain.numbers`."""
        if self.tree_length is None:
            return [1 / (self.branch_length or _USUAL_LENGTH), 0.0, 1 / self.shape]
        return [1 / self.tree_length, 1.0 - n_edges, 1 / self.shape]
