"""Likelihoods, the search for their maximum, inference, and what follows from a fit."""
