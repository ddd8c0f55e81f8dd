"""The general linear model and its shuffles."""
