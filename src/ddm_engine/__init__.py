"""Drift-diffusion models of choices and response times."""
