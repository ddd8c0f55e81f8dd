"""Keep parametric p-values valid where the residuals show that their assumptions fail."""

from fwerbayes.classical.validity.choice import Search, valid_tests

__all__ = ["Search", "valid_tests"]
