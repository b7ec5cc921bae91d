"""What fields and ndarrays have in common: elements, bulk transfers and views."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from liangyi import _core
from liangyi._base import programs
from liangyi._base.errors import TaichiCompilationError
from liangyi._base.numpy_habits import NOT_ITERABLE_IN_KERNELS, WholeArray
from liangyi._base.primitives import DataType, dtype_of_numpy
from liangyi._base.scope import current_scope
from liangyi._values.matrix import followed_from
from liangyi._values.struct import Struct, StructView
from liangyi.data import complex_parts, cuda_copies, cuda_memory, interop
from liangyi.data.claims import claim
from liangyi.data.fitting import require_fit
from liangyi.types.complex_type import parts_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

_Self = TypeVar("_Self", bound="Container")

_DECLARING_MODULES = ("liangyi.data.", "liangyi._values.", "liangyi.types.", "liangyi._translate.")


class ShapeError(ValueError, AssertionError):
    """Data of the wrong shape. Taichi raises one base or the other, by the kind of container."""


class _MissingMemberError(KeyError, ValueError):
    def __str__(self) -> str:
        return str(self.args[0])


class Container(_core.Container, WholeArray):
    """A field or an ndarray. One of structs has a container for each member, and no storage."""

    _members: Mapping[str, Container] = {}
    _element_shape: tuple[int, ...] = ()
    _is_distributed = False
    _dtype: DataType
    _value_type: Any
    #: The whole of which this is a member, a component or a companion, and how to get the part.
    _part_of: tuple[weakref.ref[Container], Callable[[Any], Any]] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis, without those of an element."""
        storage = self._first._storage
        if storage.tree is None:
            raise AttributeError(f"{storage.description} has no shape, since it is not placed yet")
        return tuple(storage.shape)

    @property
    def dtype(self) -> DataType:
        """The type of a scalar, or of an element's first one. Complex numbers count as scalars."""
        return self._value_type if complex_parts.holds_complex(self) else self._first._dtype

    def fill(self, val: ArrayLike) -> None:
        """Sets every element to a scalar, or to a vector or matrix of the element's shape."""
        require_python_scope("fill")
        writes = list(self._filled(val))
        if _core.has_deferred_launches():
            writes = [
                (to, array) for to, array in writes if not to._storage.try_to_defer_fill(array)
            ]
        _write_all(writes, _core.Cells.active)
        _note_in_forward_mode(writes)

    def from_numpy(self, arr: ArrayLike | Mapping[str, object]) -> None:
        """Copies an array in, converting its scalars. Structs take a dict of arrays.

        Of a sparse field, this activates the cells that are given anything but zero.
        """
        require_python_scope("loading an array")
        if cuda_copies.load(self, arr):
            return
        writes = list(self._matched(arr, ""))
        _write_all(writes, _core.Cells.any)
        _note_in_forward_mode(writes)

    def from_torch(self, arr: ArrayLike | Mapping[str, object]) -> None:
        """Copies a PyTorch tensor in, as `from_numpy` does."""
        self.from_numpy(arr)

    def from_paddle(self, arr: ArrayLike | Mapping[str, object]) -> None:
        """Copies a Paddle tensor in, as `from_numpy` does."""
        self.from_numpy(arr)

    def to_numpy(
        self,
        dtype: DTypeLike | DataType | None = None,
        *,
        keep_dims: bool = False,
        copy: bool = True,
    ) -> Any:
        """A copy in logical index order, or with `copy=False` a view. Structs give a dict."""
        if dtype is not None and complex_parts.holds_complex(self):
            array = type(self).to_numpy(self, copy=copy)
            wanted: Any = getattr(dtype, "numpy", dtype)
            if not copy and wanted != array.dtype:
                raise ValueError(f"converting {array.dtype} to {dtype} needs a copy")
            return array.astype(wanted, copy=False)
        return self._each(lambda leaf: leaf._followed_array(dtype, keep_dims, copy), copy)

    def to_torch(self, device: Any = None, keep_dims: bool = False, *, copy: bool = True) -> Any:
        """As `to_numpy`, but PyTorch tensors. On CUDA, a view is a tensor on the device."""
        if not copy and cuda_memory.cuda_device() is not None:
            return self._each(lambda leaf: interop.view_in_torch(leaf, device, keep_dims), copy)
        if not copy and complex_parts.holds_complex(self):
            return interop.to_torch(self.to_numpy(copy=False), device, copy)

        def convert(leaf: Container) -> Any:
            tensor = cuda_copies.new_tensor(leaf, device, keep_dims)
            if tensor is not None:
                return tensor
            return interop.to_torch(leaf._array(None, keep_dims, copy), device, copy)

        return self._each(convert, copy)

    def to_paddle(
        self, place: object = None, keep_dims: bool = False, *, device: Any = None
    ) -> Any:
        """As `to_numpy`, but Paddle tensors. `device` is another name for `place`."""
        place = device if place is None else place
        return self._each(
            lambda leaf: interop.to_paddle(
                leaf._array(None, keep_dims or len(leaf._element_shape) == 2, True), place
            )
        )

    def to_dlpack(self) -> Any:
        """A DLPack capsule that shares the memory, for `torch.utils.dlpack.from_dlpack`."""
        return self.__dlpack__()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        require_python_scope("exporting an array")
        if complex_parts.holds_complex(self):
            return self.to_numpy(dtype, copy=copy is not False)
        if self._members:
            raise TypeError("a field of structs is not one array; use to_numpy(), or a member")
        if copy is None:
            converts = dtype is not None and np.dtype(dtype) != self._dtype.numpy
            copy = converts or self._storage.is_on_device or self._storage.export() is None
        return self._array(dtype, False, copy)

    def __dlpack__(self, **options: Any) -> Any:
        kind, device = self.__dlpack_device__()
        asked = tuple(options.get("dl_device") or (kind, device))
        if kind != cuda_memory.DLPACK_CUDA or asked != (kind, device):
            # Writes to a copy would be lost, so only a taker that asks for one gets it.
            try:
                array = self.__array__(copy=bool(options.get("copy")))
            except ValueError as error:
                raise BufferError(f"{error}; pass copy=True, or use to_numpy()") from None
            return array.__dlpack__(**options)
        require_python_scope("exporting an array")
        if options.get("copy"):
            raise BufferError("on CUDA, DLPack gives only a view; copy that, or use to_numpy()")
        is_foreign = cuda_memory.is_foreign(options.get("stream"))
        interface = self.__cuda_array_interface__  # This uploads what the host has changed.
        if is_foreign:
            cuda_memory.hand_to(options["stream"])
        is_versioned = (options.get("max_version") or (0, 0))[0] >= 1
        return cuda_memory.capsule_of(interface, self._export()[0], device, is_versioned)

    def __dlpack_device__(self) -> tuple[int, int]:
        device = cuda_memory.cuda_device()
        if device is None or self._members or self._storage.export() is None:
            return (1, 0)  # The CPU.
        return (cuda_memory.DLPACK_CUDA, device)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._members or cuda_memory.cuda_device() is None:
            raise AttributeError("only an array of numbers on CUDA has __cuda_array_interface__")
        shape = self._full_shape()
        _, address, strides = self._export(on_device=True)
        return {
            "version": 3,
            "data": (address, False),
            "shape": shape,
            "strides": strides,
            "typestr": self._dtype.numpy.str,
            "stream": cuda_memory.DEFAULT_STREAM,
        }

    def __copy__(self) -> Container:
        return self  # A shallow copy shares the memory.

    def __iter__(self) -> Iterator[Any]:
        if current_scope() is not None:
            raise TypeError(NOT_ITERABLE_IN_KERNELS)
        raise NotImplementedError(
            "a field or an ndarray can be looped over only in a kernel; in Python, use to_numpy()"
        )

    def _axis_count(self) -> int | None:
        return len(self.shape) if hasattr(self, "shape") else None

    @property
    def _first(self) -> Container:
        return next(iter(self._members.values()))._first if self._members else self

    def _add_part(self, part: Any, getter: Callable[[Any], Any]) -> Any:
        if part is not None and part._part_of is None:
            part._part_of = weakref.ref(self), getter
        return part

    def _leaves(self: _Self) -> Iterator[_Self]:
        if not self._members:
            yield self
        for member in self._members.values():
            yield from cast(_Self, member)._leaves()

    def _each(self: _Self, convert: Callable[[_Self], object], copy: bool = True) -> Any:
        require_python_scope("exporting an array")
        if not self._members:
            return convert(self)
        with claim(reads=self._leaves()):
            parts = {key: cast(_Self, x)._each(convert, copy) for key, x in self._members.items()}
        if complex_parts.holds_complex(self):
            return complex_parts.joined(parts["real"], parts["imag"], copy)
        return parts

    def _full_shape(self) -> tuple[int, ...]:
        self._storage.require_memory()
        return (*self._storage.shape, *self._element_shape)

    def _exported_element(self, keep_dims: bool) -> tuple[int, ...]:
        """The trailing axes of an exported array."""
        return self._element_shape

    def _loadable_elements(self) -> list[tuple[int, ...]]:
        """The trailing axes that an array may have, to be loaded."""
        return [self._exported_element(False), self._exported_element(True)]

    def _array(self, dtype: Any, keep_dims: bool, copy: bool) -> np.ndarray:
        shape = self._full_shape()
        own = self._dtype.numpy
        wanted = own if dtype is None else np.dtype(getattr(dtype, "numpy", dtype))
        if copy:
            make = np.empty if self._storage.is_plain else np.zeros  # Inactive cells are skipped.
            converts_later = dtype_of_numpy(wanted) is None or self._device_lacks(wanted)
            array = make(shape, own if converts_later else wanted)
            self._storage.read(array)
            array = array.astype(wanted, copy=False)
        elif wanted != own:
            raise ValueError(f"converting {own} to {wanted} needs a copy")
        else:
            array = self._view(shape, own)
        rank = len(shape) - len(self._element_shape)
        return array.reshape(shape[:rank] + self._exported_element(keep_dims))

    def _followed_array(self, dtype: Any, keep_dims: bool, copy: bool) -> np.ndarray:
        array = self._array(dtype, keep_dims, copy)
        return followed_from(self, array) if copy else array

    def _export(self, on_device: bool = False) -> tuple[_core.Buffer, int, tuple[int, ...]]:
        exported = self._storage.export(on_device)
        if exported is None:
            raise ValueError(
                f"{self._storage.description} is sparse, quantised, or laid out in blocks or "
                "unevenly, which strides cannot describe, so it can only be copied"
            )
        return exported

    def _view(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        if self._storage.is_on_device:
            raise ValueError(
                f"{self._storage.description} is in a GPU's memory, so it can only be copied"
            )
        return self._host_memory(shape, dtype)

    def _host_memory(
        self, shape: tuple[int, ...], dtype: np.dtype, is_lent: bool = True
    ) -> np.ndarray:
        """On a GPU its contents may be stale, but a kernel takes it for the device's memory."""
        owner, address, strides = self._export()
        interface = {
            "version": 3,
            "data": (address, False),
            "shape": shape,
            "strides": strides[: len(shape)],
            "typestr": dtype.str,
        }
        is_lent = is_lent and not self._storage.is_on_device
        return np.asarray(FieldMemory(self._storage, owner, interface, is_lent)).view(dtype)

    def _filled(self, value: Any) -> Iterator[tuple[Container, np.ndarray]]:
        if not self._members:
            yield self, self._repeated(value)
        parts = parts_of(value) if complex_parts.holds_complex(self) else {}
        for name, member in self._members.items():
            yield from member._filled(parts.get(name, value))

    def _repeated(self, value: ArrayLike) -> np.ndarray:
        array = interop.as_numpy(value)
        if array.shape != () and _without_ones(array.shape) != _without_ones(self._element_shape):
            raise ShapeError(
                f"an element of {self._storage.description} has the shape {self._element_shape}, "
                f"so it cannot be filled with a value of the shape {array.shape}"
            )
        require_fit(self, array)
        array = followed_from(value, array)
        element = array.reshape(self._element_shape) if array.shape else array
        return np.broadcast_to(element, self._full_shape())

    def _matched(self, data: Any, path: str) -> Iterator[tuple[Container, np.ndarray]]:
        """Each leaf with its array, which has been checked and has the leaf's full shape."""
        if not self._members:
            array = followed_from(data, interop.as_numpy(data))
            yield self, self._fitted(array, f"the array for '{path}'" if path else "the array")
            return
        if complex_parts.holds_complex(self):
            data = complex_parts.split(data)
        given = data.dtype.names if isinstance(data, np.ndarray) else data
        if not isinstance(given, Mapping | tuple):
            raise TypeError(
                f"the members {list(self._members)} need a dict of arrays or a structured array, "
                f"but got {type(data).__name__}"
            )
        for name, member in self._members.items():
            inner = f"{path}.{name}" if path else name
            if name not in given:
                raise _MissingMemberError(
                    f"there is no array for the member '{inner}', of the shape "
                    f"{member.shape + member._element_shape}; got only {list(given)}"
                )
            yield from member._matched(data[name], inner)

    def _fitted(self, array: np.ndarray, what: str) -> np.ndarray:
        shape = self._full_shape()
        cells = shape[: len(shape) - len(self._element_shape)]
        usual = cells + self._exported_element(False)
        if array.shape not in (cells + each for each in self._loadable_elements()):
            raise ShapeError(
                f"{what} has the shape {array.shape}, but {self._storage.description} needs {usual}"
            )
        return array.reshape(shape)

    def _write_cells(self, array: np.ndarray, cells: _core.Cells) -> None:
        """`cells` says which to write, should the field be sparse."""
        if self._storage.is_plain:
            self._storage.write(array)
        elif cells == _core.Cells.active:
            self._storage.write(np.require(array, requirements="A"))
        else:
            dtype = self._dtype.numpy if self._device_lacks(array.dtype) else None
            self._storage.write_cells(np.require(array, dtype, "A"), cells)

    def _device_lacks(self, dtype: np.dtype) -> bool:
        """Whether moving this type would take a kernel that the device cannot run."""
        if dtype != np.float64 or self._storage.is_plain:
            return False
        device = _core.device_of(programs.current())
        return device is not None and not device.has_f64

    def _copy_from(self, other: Container) -> None:
        require_python_scope("copy_from")
        pairs = list(self._paired_leaves(other))
        if self.shape != other.shape:
            raise ShapeError(f"cannot copy from the shape {other.shape} to {self.shape}")
        if other._is_distributed:
            return other._copy_to(self)  # type: ignore[attr-defined]
        tapes = (_core.tape_for(leaf._storage) for pair in pairs for leaf in pair)
        if (tape := next(filter(None, tapes), None)) is not None:
            _require_like_elements(pairs)
            if tape.copy(pairs):
                return
        if (
            _core.has_deferred_launches()
            and not self._members
            and self._storage.try_to_defer_copy(other._storage)
        ):
            return
        with claim(reads=other._leaves(), writes=self._leaves()):
            if not self._first._storage.is_on_device:
                _write_all(list(self._matched(other._each(_unfollowed_array), "")), _core.Cells.all)
            else:
                _require_like_elements(pairs)
                for leaf, source in pairs:
                    leaf._storage.copy_from(source._storage, _core.Cells.all)
        _note_in_forward_mode(pairs)

    def _paired_leaves(self, other: Container) -> Iterator[tuple[Container, Container]]:
        if self._members.keys() != other._members.keys():
            raise ShapeError(
                f"cannot copy from the members {list(other._members)} to {list(self._members)}"
            )
        if not self._members:
            yield self, other
        for name, member in self._members.items():
            yield from member._paired_leaves(other._members[name])


class FieldMemory:
    """Describes native memory to NumPy, whose array then keeps the owner alive.

    A tape looks out for writes to a field while memory of it `is_lent`.
    """

    def __init__(
        self, storage: _core.Storage, owner: object, interface: dict[str, Any], is_lent: bool
    ) -> None:
        self.storage = storage
        self.owner = owner
        self.__array_interface__ = interface
        self._is_lent = is_lent
        storage.count_views(1, is_lent)
        if is_lent and (tape := _core.tape_for(storage)) is not None:
            tape.watch(storage)

    def __del__(self) -> None:
        self.storage.count_views(-1, self._is_lent)


def struct_element(container: Container, key: object) -> Any:
    """`container[key]`, as a live view of a struct, or as a complex number."""
    container._first._element(key)  # Checks the key.
    if complex_parts.holds_complex(container):
        parts = {name: member[key] for name, member in container._members.items()}
        return container._value_type.from_members(parts)
    return StructView(container._value_type, container._members, key)


def assign_struct(container: Container, key: object, value: object) -> None:
    """`container[key] = value`, which changes nothing unless every member fits."""
    # A view may be of this very element, so all is read before anything is written.
    values = list(
        _member_values(container, Struct.to_dict(value) if isinstance(value, Struct) else value)
    )
    for leaf, member in values:
        leaf._element(key).check(member)
    with claim(writes=container._leaves()):
        for leaf, member in values:
            leaf[key] = member


def describe_caller(kind: str) -> str:
    """Names a new container in messages, by the line of the user's that makes it."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_DECLARING_MODULES):
        frame = frame.f_back
    return f"the {kind} made at {frame.f_code.co_filename}:{frame.f_lineno}"


def _member_values(container: Container, value: object) -> Iterator[tuple[Container, Any]]:
    if not container._members:
        yield container, value
        return
    if complex_parts.holds_complex(container):
        value = parts_of(value)
    if not isinstance(value, Struct | Mapping):
        raise TypeError(f"an element of structs takes a Struct or a dict, not {value!r}")
    for name, member in container._members.items():
        yield from _member_values(member, value[name])


def _write_all(writes: list[tuple[Container, np.ndarray]], cells: _core.Cells) -> None:
    # One member's source may be a view of another member, which is written first.
    for later, (leaf, array) in enumerate(writes):
        if any(earlier._storage.may_share_memory(array) for earlier, _ in writes[:later]):
            writes[later] = leaf, array.copy()
    if _core.is_any_recording():
        writes = [(leaf, array) for leaf, array in writes if not _left_to_tape(leaf, array, cells)]
    with claim(writes=[leaf for leaf, _ in writes]):
        for leaf, array in writes:
            leaf._write_cells(array, cells)


def _left_to_tape(leaf: Container, array: np.ndarray, cells: _core.Cells) -> bool:
    tape = _core.tape_for(leaf._storage)
    if (
        tape is None and type(array) is not np.ndarray
    ):  # Another thread's tape may follow the array.
        tape = _core.recorder()
    return tape is not None and tape.is_recording and tape.write(leaf, array, cells)


def _note_in_forward_mode(writes: Iterable[tuple[Container, Container | np.ndarray]]) -> None:
    recorder: Any = _core.recorder()
    if recorder is not None and recorder.mode is _core.CallRecorderMode.forward:
        for target, source in writes:
            recorder.record_write(target, source)


def _require_like_elements(pairs: Iterable[tuple[Container, Container]]) -> None:
    for leaf, source in pairs:
        leaf._fitted(
            np.broadcast_to(0, source.shape + source._exported_element(False)), "the source"
        )


def _unfollowed_array(leaf: Container) -> np.ndarray:
    """What a leaf holds, for a copy that no tape needs to know of."""
    outer = _core.pause_recording()
    try:
        return np.asarray(leaf)
    finally:
        _core.swap_recorder(outer)


def _without_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(extent for extent in shape if extent != 1)


def require_python_scope(what: str) -> None:
    if current_scope() is not None:
        raise TaichiCompilationError(f"{what} works only in Python scope, outside any kernel")
