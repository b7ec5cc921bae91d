"""A sparse matrix of square blocks, which stays where kernels run."""

import functools
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from liangyi import _language as ti
from liangyi._base.errors import TaichiIndexError, TaichiTypeError
from liangyi._base.primitives import PrimitiveLike
from liangyi._translate.translation import current_translation
from liangyi.data import interop
from liangyi.data.container import Container
from liangyi.linalg import _operands
from liangyi.linalg._jacobi import inverse_of_block, inverse_of_entries
from liangyi.linalg._operands import SizeError

Array = ti.types.ndarray()


@ti.data_oriented
class BlockMatrix:
    """A square sparse matrix with a fixed pattern, which kernels fill with `A[i, j] += block`.

    Args:
        nodes: The number of blocks on the diagonal.
        block_size: The unknowns of a node. With 1, an entry is a number.
        couplings: A table of integers, or a list of tables. The nodes in a row, such as the corners
            of an element, each get a block with each other. -1 stands for no node.
        dtype: `ti.f32` or `ti.f64`.
        max_blocks: Room for the larger patterns that `set_pattern` may bring.
    """

    def __init__(
        self,
        nodes: int,
        block_size: int = 1,
        couplings: Any = (),
        dtype: PrimitiveLike = float,
        max_blocks: int = 0,
    ) -> None:
        self.nodes, self.block_size = operator.index(nodes), operator.index(block_size)
        if not (0 < self.nodes <= _operands.MAX_EXTENT and self.block_size > 0):
            raise SizeError(f"there can be no matrix of {nodes} blocks of the size {block_size}")
        self.dtype = _operands.real_type(dtype)
        keys = _keys_of(couplings, self.nodes)
        self.max_blocks = max(len(keys), operator.index(max_blocks))
        if self.max_blocks > _operands.MAX_EXTENT:
            raise SizeError(f"a matrix has at most {_operands.MAX_EXTENT:,} blocks")
        block = ti.types.matrix(block_size, block_size, self.dtype)
        self._starts = ti.field(ti.i32, self.nodes + 1)
        self._columns = ti.field(ti.i32, self.max_blocks + 1)
        self._blocks = ti.field(block, self.max_blocks + 1)  # The last takes stray writes.
        self._inverses = ti.field(block, self.nodes)
        self._set_keys(keys)

    @classmethod
    def from_scipy(
        cls, matrix: Any, block_size: int = 1, dtype: PrimitiveLike | None = None
    ) -> "BlockMatrix":
        """A copy of a sparse matrix of SciPy's. Unless told, it is f32 if that is, or else f64."""
        if not _operands.scipy("sparse").issparse(matrix) or matrix.dtype.kind == "c":
            raise TaichiTypeError(f"from_scipy takes a real sparse matrix, not {matrix!r}")
        nodes = matrix.shape[0] // block_size
        if matrix.shape != (nodes * block_size,) * 2:
            raise SizeError(f"the shape {matrix.shape} is no square of blocks of {block_size}")
        given = matrix.tocsr().tobsr((block_size, block_size), copy=True)
        given.sum_duplicates()
        dtype = dtype or (ti.f32 if matrix.dtype == np.float32 else ti.f64)
        result = cls(nodes, block_size, (), dtype, len(given.indices))
        spare = (0, result.max_blocks + 1 - len(given.indices))
        result._starts.from_numpy(given.indptr)
        result._columns.from_numpy(np.pad(given.indices, spare))
        result._blocks.from_numpy(np.pad(given.data, [spare, (0, 0), (0, 0)]))
        return result

    def to_scipy(self) -> Any:
        """A copy, as a `bsr_array`."""
        starts = np.array(self._starts)
        blocks = np.array(self._blocks).reshape(-1, self.block_size, self.block_size)
        parts = blocks[: starts[-1]], np.array(self._columns)[: starts[-1]], starts
        return _operands.scipy("sparse").bsr_array(parts, self.shape)

    @property
    def shape(self) -> tuple[int, int]:
        """In numbers, not in blocks."""
        return (self.nodes * self.block_size,) * 2

    def set_pattern(self, couplings: Any) -> None:
        """Replaces the pattern, as when contacts change, and clears. No kernel compiles again."""
        keys = _keys_of(couplings, self.nodes)
        if len(keys) > self.max_blocks:
            raise SizeError(
                f"this pattern has {len(keys):,} blocks, but the matrix has room for "
                f"{self.max_blocks:,}; raise its max_blocks"
            )
        self._set_keys(keys)
        self.clear()

    def clear(self) -> None:
        """Sets every block to zero, and keeps the pattern."""
        self._blocks.fill(0)

    def matvec(self, x: Any, Ax: Any) -> None:
        """Writes the product with `x` into `Ax`.

        Both are fields or both arrays, with a vector or a row for each node, or all in one row.
        """
        if x is Ax:
            raise ValueError("a product cannot be written over its own vector")
        self._kernels_for(x, Ax).multiply(self, x, Ax)

    if TYPE_CHECKING:  # A kernel assigns to what `__getitem__` gives.

        def __setitem__(self, key: Any, value: Any) -> None: ...

    def __getitem__(self, key: Any) -> Any:
        """In a kernel, a block of the pattern. Any other raises once the kernel has ended."""
        if (translation := current_translation()) is None:
            raise TaichiTypeError("only kernels reach the blocks of a matrix; use its to_scipy()")
        emitter = translation.emitter
        indices = emitter.value(list(key) if isinstance(key, tuple) else key)
        if indices.get_shape() != (2,) or not indices.element_type().is_integral:
            raise TaichiIndexError("a block takes two integers, a row and a column")
        slot = self._slot_of(*indices)
        emitter.locate(translation.frames[-1].location)
        emitter.begin_if(slot == self.max_blocks)
        emitter.fail(["the pattern of the matrix has no block ", (indices, "")])
        emitter.end_if()
        block = self._block_in(slot)
        emitter.locate(translation.frames[-1].location)
        return block[0, 0] if self.block_size == 1 else block

    def _set_keys(self, keys: np.ndarray) -> None:
        self._starts.from_numpy(np.searchsorted(keys, np.arange(self.nodes + 1) * self.nodes))
        self._columns.from_numpy(np.pad(keys % self.nodes, (0, self.max_blocks + 1 - len(keys))))

    def _kernels_for(self, x: Any, y: Any) -> Any:
        is_field = isinstance(x, ti.Field)
        if isinstance(y, ti.Field) != is_field:
            raise TaichiTypeError("the vectors of a product must both be fields, or both be arrays")
        for vector in x, y:
            is_own = isinstance(vector, Container)
            shape = vector._full_shape() if is_own else tuple(vector.shape)
            if shape not in ((self.nodes, self.block_size), self.shape[:1]):
                raise SizeError(
                    f"a vector for this matrix has the shape {(self.nodes, self.block_size)} or "
                    f"{self.shape[:1]}, not {shape}"
                )
            if is_own and any(vector._storage.lowest_index):
                raise SizeError("a vector for a matrix starts at index 0, so it can have no offset")
        return _kernels(is_field)

    def _preconditioner(self, name: str) -> Any:
        if name not in ("jacobi", "block_jacobi"):
            raise ValueError(f"a preconditioner is 'jacobi' or 'block_jacobi', not {name!r}")
        self._invert_diagonal(name == "block_jacobi")
        return lambda r, z: self._kernels_for(r, z).precondition(self, r, z)

    @ti.kernel
    def _invert_diagonal(self, by_blocks: ti.template()):
        for node in self._inverses:
            slot = self._slot_of(node, node)
            block = ti.select(slot == self.max_blocks, 0, self._blocks[slot])
            if ti.static(by_blocks):
                self._inverses[node] = inverse_of_block(block)
            else:
                is_diagonal = ti.Matrix.identity(ti.i32, self.block_size)
                self._inverses[node] = ti.select(is_diagonal, inverse_of_entries(block), 0)

    @ti.func
    def _slot_of(self, row, column):
        """`max_blocks` if the pattern lacks it."""
        slot = ti.i32(self.max_blocks)
        if (row >= 0) & (row < self.nodes):
            low, end = self._starts[row], self._starts[row + 1]
            count = end - low
            while count > 1:
                half = count >> 1
                low += ti.select(self._columns[low + half] <= column, half, ti.i32(0))
                count -= half
            slot = ti.select((low < end) & (self._columns[low] == column), low, slot)
        return slot

    @ti.func
    def _block_in(self, slot):
        return self._blocks[slot]

    @ti.func
    def _unknown(self, vector: ti.template(), node, k: ti.template()):
        if ti.static(len(vector.shape) == 2):
            return vector[node, k]
        elif ti.static(vector[node].get_shape()):
            return vector[node][k]
        else:
            return vector[node * self.block_size + k]

    @ti.func
    def _get(self, vector: ti.template(), node):
        return ti.Vector([self._unknown(vector, node, k) for k in range(self.block_size)])

    @ti.func
    def _set(self, vector: ti.template(), node, value):
        for k in ti.static(range(self.block_size)):
            _assign(self._unknown(vector, node, k), value[k])


@ti.func
def _assign(place: ti.template(), value):
    place = ti.cast(value, place.element_type())


@functools.cache
def _kernels(is_field: bool) -> Any:
    vector = ti.template() if is_field else Array

    class Kernels:
        @staticmethod
        @ti.kernel
        def multiply(A: ti.template(), x: vector, result: vector):
            for row in range(A.nodes):
                total = ti.Vector.zero(A.dtype, A.block_size) + ti.cast(0, x.dtype)
                for slot in range(A._starts[row], A._starts[row + 1]):
                    total += A._blocks[slot] @ A._get(x, A._columns[slot])
                A._set(result, row, total)

        @staticmethod
        @ti.kernel
        def precondition(A: ti.template(), r: vector, z: vector):
            for node in range(A.nodes):
                A._set(z, node, A._inverses[node] @ A._get(r, node))

    return Kernels


def _keys_of(couplings: Any, nodes: int) -> np.ndarray:
    """`row * nodes + column` of each block, in order. The diagonal is always there."""
    is_list = isinstance(couplings, list | tuple) and all(
        isinstance(each, Container) or np.ndim(each) == 2 for each in couplings[:1]
    )
    keys = [np.arange(nodes) * (nodes + 1)]
    for table in map(interop.as_numpy, couplings if is_list else [couplings]):
        if table.size == 0:
            continue
        if table.ndim != 2 or table.dtype.kind not in "iu":
            raise TaichiTypeError(
                f"couplings are a table of integers, not {table.dtype} of the shape {table.shape}"
            )
        if table.min() < -1 or table.max() >= nodes:
            row = ((table < -1) | (table >= nodes)).any(axis=1).argmax()
            raise SizeError(f"coupling {row} is {table[row].tolist()}, but there are {nodes} nodes")
        first, second = table.T.astype(np.int64)[np.array(np.triu_indices(table.shape[1], 1))]
        low, high = np.minimum(first, second), np.maximum(first, second)
        above = _distinct((low * nodes + high)[low >= 0])
        keys += above, above % nodes * nodes + above // nodes
    return _distinct(np.concatenate(keys))


def _distinct(keys: np.ndarray) -> np.ndarray:
    """As `np.unique`, which hashes, and is then several times slower."""
    keys.sort()
    return keys[np.diff(keys, prepend=-1) != 0]
