"""Sorting and prefix sums, on any back end."""

from liangyi.algorithms._prefix_sum import PrefixSumExecutor
from liangyi.algorithms._sort import parallel_sort

__all__ = ["PrefixSumExecutor", "parallel_sort"]
