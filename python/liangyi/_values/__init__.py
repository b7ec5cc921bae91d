"""Vectors, matrices and structs, as Python holds them."""
