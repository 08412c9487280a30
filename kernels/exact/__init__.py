"""The exact first-passage solver, on dual numbers. It runs on the CPU."""
