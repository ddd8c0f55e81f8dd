"""Each module here is one prior: it bears the prior's name, and holds it as `PRIOR`."""

from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fwerbayes.bayes.protocol import Prior


def prior_names() -> list[str]:
    return [module.name for module in iter_modules(__path__)]


def load_prior(name: str) -> "Prior":
    return import_module(f"{__name__}.{name}").PRIOR
