"""Simulated paths: one rule, which serves the CPU and CUDA alike."""
