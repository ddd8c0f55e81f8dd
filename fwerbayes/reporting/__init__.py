"""Figures and the HTML page."""

from fwerbayes.reporting.page import Report, report

__all__ = ["Report", "report"]
