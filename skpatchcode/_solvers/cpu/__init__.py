"""The solvers' Numba kernels."""
