"""`ti.simt`: what the threads of a GPU do together.

In a loop that uses any of it, iteration `n` runs on thread `n % block_dim` of its block.
"""

from liangyi.simt import block, grid, subgroup, warp

__all__ = ["block", "grid", "subgroup", "warp"]
