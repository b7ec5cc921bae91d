"""`liangyi bench`. The names here are for writing plans of your own; the rest is private."""

from liangyi.bench.errors import NotApplicable
from liangyi.bench.micro.plan import Case, Plan

__all__ = ["Case", "NotApplicable", "Plan"]
