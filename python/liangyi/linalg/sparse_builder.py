"""`ti.linalg.SparseMatrixBuilder`: the triplets that kernels append, and their assembly."""

from __future__ import annotations

import operator
from typing import Any, NoReturn

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiRuntimeError, TaichiSyntaxError
from liangyi._base.primitives import PrimitiveLike, f32, i32
from liangyi._translate import triplets
from liangyi.ad._recorder import open_tape
from liangyi.ad._recording import paused
from liangyi.data import VectorNdarray, ndarray
from liangyi.linalg import _operands
from liangyi.linalg.sparse_matrix import SparseMatrix


class SparseMatrixBuilder:
    """Collects each `A[i, j] += v` of the kernels that take it as an argument."""

    def __init__(
        self,
        num_rows: int | None = None,
        num_cols: int | None = None,
        max_num_triplets: int = 0,
        dtype: PrimitiveLike = f32,
        storage_format: str = "col_major",
    ) -> None:
        self.num_rows, self.num_cols = _operands.shape_of(num_rows, num_cols)
        self.dtype = _operands.real_type(dtype)
        _operands.scipy_format(storage_format)
        self._storage_format = storage_format
        self._capacity = operator.index(max_num_triplets)
        if not 0 <= self._capacity <= _operands.MAX_EXTENT:
            raise _operands.SizeError(
                f"max_num_triplets must be 0 to {_operands.MAX_EXTENT:,}, not {max_num_triplets}"
            )
        # A launch reads this attribute, as it does an argpack's. See lang/triplets.py.
        self.__arguments__ = {
            "count": ndarray(i32, 1),
            "places": VectorNdarray(3, i32, self._capacity + 1),
            "values": ndarray(self.dtype, self._capacity + 1),
        }

    def build(self, dtype: Any = f32, _format: str = "CSR") -> SparseMatrix:
        """Sums the triplets into a matrix, and empties the builder, even if it then raises.

        Both arguments are ignored, as in Taichi.
        """
        matrix = SparseMatrix(self.num_rows, self.num_cols, None, self.dtype, self._storage_format)
        count, places, values = self._triplets()
        self.__arguments__["count"][0] = 0
        if count > self._capacity:
            raise TaichiRuntimeError(
                f"kernels added {count:,} triplets to a builder with room for {self._capacity:,}; "
                "raise its max_num_triplets"
            )
        if (stray := _core.find_stray_triplet(places, *matrix.shape)) >= 0:
            row, column, site = places[stray].tolist()
            raise _operands.SizeError(
                f"\n{triplets.sites[site]}\nthis added to the entry [{row}, {column}], which a "
                f"matrix of the shape {matrix.shape} does not have"
            )
        if open_tape() is not None:
            values = self.__arguments__["values"].to_numpy()[: len(values)]
        matrix._assemble(places, values)
        return matrix

    def print_triplets(self) -> None:
        """Prints the triplets so far, before any are summed."""
        count, places, values = self._triplets()
        print(f"n={self.num_rows}, m={self.num_cols}, num_triplets={count} (max={self._capacity})")
        for (row, column, _), value in zip(places.tolist(), values, strict=True):
            print(f"[{row}, {column}] = {str(value).removesuffix('.0')}")

    def __getitem__(self, key: object) -> NoReturn:
        raise TaichiSyntaxError(
            "a builder is filled by a kernel that takes it as an argument annotated with "
            "ti.types.sparse_matrix_builder()"
        )

    def _triplets(self) -> tuple[int, np.ndarray, np.ndarray]:
        count = self.__arguments__["count"][0] % 2**32
        kept = slice(min(count, self._capacity))
        with paused():
            places, values = (
                np.asarray(self.__arguments__[name])[kept] for name in ("places", "values")
            )
        return count, places, values
