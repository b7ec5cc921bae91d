"""A kernel to export, with the array types and templates that a call from Python would supply."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Mapping, Sequence
from types import MethodType
from typing import Any, NoReturn

from liangyi import _core
from liangyi._base.primitives import resolve_dtype
from liangyi._translate.arguments import Planner
from liangyi._translate.debug_notes import NeedsProbes
from liangyi._translate.kernel_body import translate_kernel
from liangyi._translate.parameters import ByValue
from liangyi._translate.signature import Kind, Parameter
from liangyi.types.compound import MatrixType, StructType

Extent = int | str | None


class Entry:
    """One function of an export.

    Args:
        kernel: A kernel, or one bound to an object.
        name: Follows the export's own in the name of the C function. The default is the kernel's.
        shapes: For arrays, the extent of each axis: a number, None for any, or a name. Extents of
            one name must be equal. This also gives the `ndim` that an annotation leaves open.
        dtypes: For arrays, the element types that annotations leave open.
        templates: The values of the template parameters.
    """

    def __init__(
        self,
        kernel: Any,
        *,
        name: str | None = None,
        shapes: Mapping[str, Sequence[Extent]] | None = None,
        dtypes: Mapping[str, Any] | None = None,
        templates: Mapping[str, Any] | None = None,
    ) -> None:
        self._kernel = kernel.__func__ if isinstance(kernel, MethodType) else kernel
        if not isinstance(self._kernel, _core.Kernel):
            raise TypeError(f"only a @ti.kernel can be exported, and not {kernel!r}")
        self._definition = self._kernel._definition
        self.name: str = self._definition.name if name is None else name
        self._shapes = dict(shapes or {})
        self._dtypes = dict(dtypes or {})
        self._templates = dict(templates or {})

        parameters = self._definition.parameters
        arrays = [each.name for each in parameters if each.kind is Kind.array]
        statics = [each.name for each in parameters if each.kind in (Kind.template, Kind.self)]
        for given, known, kind in [
            ([*self._shapes, *self._dtypes], arrays, "array"),
            (list(self._templates), statics, "template"),
        ]:
            if unknown := [key for key in given if key not in known]:
                self._refuse(f"it has no {kind} parameter '{unknown[0]}', only {known}")
        defaults = zip(reversed(parameters), reversed(self._definition.defaults), strict=False)
        self._templates = {each.name: value for each, value in defaults} | self._templates
        if isinstance(kernel, MethodType):
            self._templates[parameters[0].name] = kernel.__self__

    def _translate(self) -> tuple[Any, ...]:
        """As `_core.export_kernels` takes it."""
        definition = self._definition
        declared = definition.parameters
        arrays = {each.name: self._array(each) for each in declared if each.kind is Kind.array}
        planner = Planner(
            definition.name,
            [self._argument(each) for each in declared],
            [
                (scalar, (1,) * len(extents) + element, len(element))
                for scalar, element, extents in arrays.values()
            ],
        )
        bound = [(each.name, planner.declare(each)) for each in declared]
        try:
            grid = translate_kernel(definition.source, planner.draft, bound, definition.results)
        except NeedsProbes:
            self._refuse("it calls breakpoint(), which needs Python; remove the call")
        if grid is not None:
            self._refuse("it reaches a distributed grid; pass the data as an ndarray")

        parameters: list[tuple[Any, ...]] = []
        for name, parameter in bound:
            if isinstance(parameter, ByValue):
                scalar, count = self._flat(parameter.type, f"the parameter '{name}'")
                parameters.append((name, scalar, count, parameter.slot, []))
            elif name in arrays:
                parameters.append((name, arrays[name][0], 0, -1, arrays[name][2]))
        results = definition.results
        results = [] if results is None else results if isinstance(results, tuple) else [results]
        flat_results = [self._flat(each, "a result") for each in results]
        doc = inspect.cleandoc(self._kernel.__doc__ or "").encode(errors="replace").decode()
        return self.name, doc, planner.draft, parameters, flat_results

    def _argument(self, parameter: Parameter) -> Any:
        if parameter.kind in (Kind.pack, Kind.dataclass):
            what = "an argpack" if parameter.kind is Kind.pack else "a dataclass"
            self._refuse(f"'{parameter.name}' is {what}; pass its members one by one")
        if parameter.kind in (Kind.array, Kind.value):
            return None
        if parameter.name not in self._templates:
            self._refuse(
                f"the template parameter '{parameter.name}' needs a value; give one with "
                f"Entry({self._definition.name}, templates={{'{parameter.name}': ...}})"
            )
        return self._templates[parameter.name]

    def _array(self, parameter: Parameter) -> tuple[Any, tuple[int, ...], list[tuple[int, str]]]:
        """Its scalar type, the shape of an element, and the number or the name of each extent."""
        name, annotation = parameter.name, parameter.annotation
        element = self._dtypes.get(name, annotation.dtype)
        shape = self._shapes.get(name)
        ndim = annotation.ndim if shape is None else len(shape)
        is_open = isinstance(element, MatrixType) and None in (element.dtype, *element.shape)
        if element is None or is_open or ndim is None:
            self._refuse(
                f"the type and the axes of '{name}' must be known; annotate it as in "
                f"{name}: ti.types.ndarray(dtype=ti.f32, ndim=2)"
            )
        scalar, _ = self._flat(element, f"an element of '{name}'")
        extents = [self._extent(name, each) for each in ([None] * ndim if shape is None else shape)]
        return scalar, element.shape if isinstance(element, MatrixType) else (), extents

    def _extent(self, array: str, extent: Extent) -> tuple[int, str]:
        if extent is None or (isinstance(extent, str) and extent.isidentifier()):
            return -1, extent or ""
        if isinstance(extent, str) or not 0 <= operator.index(extent) < 2**31:
            self._refuse(f"an extent of '{array}' must be a size, a name or None, not {extent!r}")
        return operator.index(extent), ""

    def _flat(self, value_type: Any, what: str) -> tuple[Any, int]:
        """The scalar type, and how many entries a vector or a matrix has; 0 for a scalar."""
        if isinstance(value_type, StructType):
            self._refuse(f"{what} is a struct; pass its members one by one")
        if isinstance(value_type, MatrixType):
            return value_type.dtype.scalar, math.prod(value_type.shape)
        return resolve_dtype(value_type).scalar, 0

    def _refuse(self, problem: str) -> NoReturn:
        raise ValueError(f"the kernel {self._definition.name} cannot be exported: {problem}")
