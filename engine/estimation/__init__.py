"""The maximum of a likelihood, its diagnosis, standard errors and tests."""
