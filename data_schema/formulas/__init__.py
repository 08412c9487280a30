"""Formulas and filters: their grammar, their values, and the design matrices that they give."""
