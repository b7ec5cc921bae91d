"""Random mistakes in valid kernels. Each must compile, or raise our error with the user's line.

`cd tests && python -m mutants FIRST END` tries a range of seeds.
"""
