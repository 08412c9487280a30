"""Numerical tools that know of no model and no data."""
