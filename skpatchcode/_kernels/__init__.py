"""Numba primitives that several layers share."""
