"""Kernels that make one pass over rows, each written once for the CPU and for CUDA."""
