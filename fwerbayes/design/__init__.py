"""Formulas, contrasts and exchangeability: tables in, matrices out."""
