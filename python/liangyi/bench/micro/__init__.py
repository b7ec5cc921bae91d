"""Microbenchmarks: small kernels over every combination of a few dimensions."""
