"""Numba kernels: arrays in, arrays out. They allocate nothing and never hold the GIL."""
