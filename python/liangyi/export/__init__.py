"""Writes kernels as C that needs neither Python nor LLVM."""

from liangyi.export._entry import Entry
from liangyi.export._write import write

__all__ = ["Entry", "write"]
