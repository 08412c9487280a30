"""Rows as the likelihood reads them, whether in memory, streamed or on a cluster."""
