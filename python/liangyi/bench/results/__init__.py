"""Folders of microbenchmark results, in the layout of Taichi's suite."""
