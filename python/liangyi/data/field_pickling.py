"""How a dense field is pickled: as the arguments that declare it again, and its contents."""

from __future__ import annotations

import copyreg
from collections.abc import Iterator
from typing import Any

from liangyi.data.container import Container
from liangyi.data.declare import Layout, field, matrix_field, placed
from liangyi.data.fields import Field, MatrixField, ScalarField, StructField
from liangyi.data.pickling import element_type_of, is_placed, reduce_part, require_plain
from liangyi.runtime.pickling import Reduction, SenderOptions


def _reduce(source: Field) -> Reduction:
    storage = source._first._storage
    leaves: list[Any] = list(source._leaves())
    for leaf in leaves:
        require_plain(leaf, "pickled")
    if through_whole := reduce_part(source):
        return through_whole
    # By companion, and then by the number of the leaf.
    contents = {"": dict(enumerate(map(_contents, leaves)))}
    for which in "adjoint", "dual":
        others = enumerate(leaf._companion(which) for leaf in leaves)
        contents[which] = {k: _contents(other) for k, other in others if is_placed(other)}
    options = {
        "shape": source.shape,
        "offset": tuple(storage.lowest_index) or None,
        "order": _order(storage.strides),
        "layout": _layout(source),
        "needs_grad": len(contents["adjoint"]) == len(leaves),
        "needs_dual": len(contents["dual"]) == len(leaves),
    }
    name = source._field_name if isinstance(source, StructField) else storage.name
    dtypes = list(source._dtypes) if isinstance(source, MatrixField) else None
    return _new_field, (SenderOptions(), element_type_of(source), dtypes, name, options, contents)


def _new_field(
    _: None, element: Any, dtypes: Any, name: str, options: dict[str, Any], contents: dict[str, Any]
) -> Any:
    if dtypes is None:
        made = field(element, name=name, **options)
    else:
        made = matrix_field(element.n, element.m, dtypes, name=name, ndim=element.ndim, **options)
    leaves = list(made._leaves())
    for which, by_leaf in contents.items():
        for number, arrays in by_leaf.items():
            leaf = leaves[number]._companion(which) if which else leaves[number]
            if not is_placed(leaf):  # Only some members have this companion.
                shape, order, offset = options["shape"], options["order"], options["offset"]
                placed(leaf, shape, order, offset, False, False, options["layout"])
            for part, array in zip(_of_one_type(leaf), arrays, strict=True):
                part.from_numpy(array)
    return made


def _components(source: MatrixField) -> list[Field]:
    return [source.get_scalar_field(i, j) for i in range(source.n) for j in range(source.m)]


def _of_one_type(source: Container) -> Iterator[Container]:
    """Parts that each fit one array."""
    for leaf in source._leaves():
        is_mixed = isinstance(leaf, MatrixField) and len(set(leaf._dtypes)) > 1
        yield from _components(leaf) if isinstance(leaf, MatrixField) and is_mixed else [leaf]


def _contents(source: Container) -> list[Any]:
    return [part.to_numpy() for part in _of_one_type(source)]


def _order(strides: list[int]) -> str | None:
    axes = sorted(range(len(strides)), key=lambda axis: -strides[axis])
    return None if axes == sorted(axes) else "".join(chr(ord("i") + axis) for axis in axes)


def _layout(source: Field) -> Layout:
    parts = _components(source) if isinstance(source, MatrixField) else source._leaves()
    storages = [part._storage for part in parts]
    cells = {(s.tree.serial, s.tree.parent(s.node)) for s in storages if s.tree is not None}
    return Layout.SOA if len(cells) > 1 else Layout.AOS


for _kind in (ScalarField, MatrixField, StructField):
    copyreg.pickle(_kind, _reduce)
