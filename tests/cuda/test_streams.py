"""Other libraries' memory passes in the order of their streams, both into kernels and out.

The libraries here are mocks. Their streams are non-blocking, and the stand-in runs a command only
when something waits for it, so a missing wait gives a wrong number.
"""

import ctypes
import functools
import gc
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import liangyi as ti
from liangyi.data import cuda_memory

pytestmark = pytest.mark.only_on("cuda")
Array = ti.types.ndarray()
LENGTH = 8
BYTES = ctypes.c_size_t(4 * LENGTH)


class Stream:
    """A library's stream, and what the library does on it."""

    def __init__(self, stand_in):
        self._stand_in, self._driver = stand_in, stand_in.library
        self._handle, self._event = ctypes.c_void_p(), ctypes.c_void_p()
        self._call("cuStreamCreate", ctypes.byref(self._handle), 1)
        self._call("cuEventCreate", ctypes.byref(self._event), 0)
        self.ptr = self.cuda_stream = self._handle.value

    def _call(self, name, *arguments):
        assert getattr(self._driver, name)(*arguments) == 0

    def allocate(self):
        address = ctypes.c_uint64()
        self._call("cuMemAlloc_v2", ctypes.byref(address), BYTES)
        return address.value

    def fill(self, address, value):
        count = ctypes.c_size_t(LENGTH)
        self._call("cuMemsetD32Async", ctypes.c_uint64(address), value, count, self._handle)

    def copy(self, to, source):
        self._call("cuMemcpyDtoDAsync_v2", *map(ctypes.c_uint64, (to, source)), BYTES, self._handle)

    def read(self, address):
        values = (ctypes.c_int32 * LENGTH)()
        self._call("cuMemcpyDtoHAsync_v2", values, ctypes.c_uint64(address), BYTES, self._handle)
        return list(values)

    def go_before(self, other):
        self._call("cuEventRecord", self._event, self._handle)
        self._call("cuStreamWaitEvent", ctypes.c_void_p(other), self._event, 0)

    def calls(self):
        """What the driver has been asked since the last time."""
        calls = self._stand_in.take_calls()
        return ", ".join(f"{name} {'theirs' if queue else 'ours'}" for name, queue in calls)


@pytest.fixture
def theirs(gpu, cuda_stand_in):
    return Stream(cuda_stand_in)


class InterfaceArray:
    """As Numba's and PyCUDA's."""

    def __init__(self, address, stream, **changes):
        self.interface = {
            "version": 3,
            "data": (address, False),
            "shape": (LENGTH,),
            "typestr": "<i4",
            "stream": stream.ptr,
        } | changes

    @property
    def __cuda_array_interface__(self):
        return self.interface

    def capsule(self):
        return cuda_memory.capsule_of(self.interface, self, 0, versioned=False)


class DlpackArray:
    def __init__(self, address, stream):
        self._array, self._stream = InterfaceArray(address, stream), stream

    def __dlpack_device__(self):
        return (2, 0)

    def __dlpack__(self, stream=None):
        self._stream.go_before(stream)
        return self._array.capsule()


@pytest.fixture
def cupy(theirs, monkeypatch):
    module = SimpleNamespace(
        ndarray=type("ndarray", (DlpackArray,), {}),
        cuda=SimpleNamespace(get_current_stream=lambda: theirs),
    )
    monkeypatch.setitem(sys.modules, "cupy", module)
    return module


@pytest.fixture
def torch(theirs, monkeypatch):
    class Tensor(InterfaceArray):
        is_cpu, is_cuda, requires_grad, device = False, True, False, SimpleNamespace(index=0)

        def is_neg(self):
            return False

        is_conj = is_neg

        dtype = "int32"

        @property
        def shape(self):
            return self.interface["shape"]

        def detach(self):
            return self

        def reshape(self, shape):
            return Tensor(self.interface["data"][0], theirs, shape=shape)

    def new(shape, dtype, device, value):
        address = theirs.allocate()
        theirs.fill(address, value)
        return Tensor(address, theirs, shape=shape)

    module = SimpleNamespace(
        Tensor=Tensor,
        autograd=SimpleNamespace(graph=SimpleNamespace(increment_version=lambda tensor: None)),
        int32="int32",
        empty=functools.partial(new, value=-1),
        zeros=functools.partial(new, value=0),
        device=lambda kind, index=None: SimpleNamespace(type=kind, index=index),
        as_tensor=lambda x, device: Tensor(x.__cuda_array_interface__["data"][0], theirs),
        cuda=SimpleNamespace(current_stream=lambda device: theirs, current_device=lambda: 0),
        utils=SimpleNamespace(dlpack=SimpleNamespace(to_dlpack=Tensor.capsule)),
    )
    monkeypatch.setitem(sys.modules, "torch", module)
    return module


@ti.kernel
def add(to: Array, source: Array):
    for i in range(min(to.shape[0], source.shape[0])):  # It cannot fail, so no report is read.
        to[i] += source[i]


BEFORE, AFTER = "record theirs, wait ours, ", "record ours, wait theirs"


@pytest.mark.parametrize(
    ("library", "calls"),
    [
        ("interface", f"{BEFORE}launch ours, {AFTER}"),
        ("torch", f"{BEFORE}launch ours, {AFTER}"),
        # Asked through DLPack, an array adds a wait of its own.
        ("cupy", f"{BEFORE * 3}launch ours, {AFTER}"),
        # DLPack does not say which stream its owner goes on with.
        ("dlpack", f"{BEFORE * 2}launch ours, synchronize ours"),
    ],
)
def test_a_kernel_comes_between_what_the_owner_does(theirs, torch, cupy, library, calls):
    kinds = {"interface": InterfaceArray, "dlpack": DlpackArray}
    kind = (kinds | {"torch": torch.Tensor, "cupy": cupy.ndarray})[library]
    to, source = theirs.allocate(), theirs.allocate()
    theirs.fill(to, 40), theirs.fill(source, 2)
    theirs.calls()
    add(kind(to, theirs), kind(source, theirs))
    assert theirs.calls() == calls
    theirs.fill(source, 1000)
    assert theirs.read(to) == [42] * LENGTH


def test_an_array_that_names_no_stream_is_not_waited_for(theirs):
    address = theirs.allocate()
    theirs.fill(address, 1), theirs.read(address)
    theirs.fill(address, 2)
    total = ti.ndarray(ti.i32, LENGTH)
    theirs.calls()
    add(total, InterfaceArray(address, SimpleNamespace(ptr=None)))
    assert (theirs.calls(), total[0]) == ("launch ours", 1)


def test_the_default_stream_needs_no_events(theirs, torch):
    tensor = torch.Tensor(theirs.allocate(), theirs)
    theirs.cuda_stream = 0
    theirs.calls()
    add(tensor, tensor)
    assert theirs.calls() == "launch ours"


def test_strided_empty_and_read_only_arrays(theirs):
    address, seen = theirs.allocate(), np.zeros(4, np.int32)
    theirs.fill(address, 0)
    add(InterfaceArray(address, theirs), np.arange(LENGTH, dtype=np.int32))
    last = {"data": (address + 28, True), "shape": (4,), "strides": (-8,)}
    add(seen, InterfaceArray(0, theirs, **last))
    assert seen.tolist() == [7, 5, 3, 1]
    add(InterfaceArray(0, theirs, shape=(0,)), seen)
    with pytest.raises(ValueError, match="read-only"):
        add(InterfaceArray(0, theirs, **last), seen)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"mask": True}, ValueError, "'source' has a mask"),
        ({"data": (64, False)}, ValueError, "'source' has an address that CUDA does not know"),
        ({"stream": "main"}, TypeError, "by its number"),
        ({"stream": -2}, ValueError, "-2 is not the number"),
        ({"typestr": "<f16", "shape": (1,)}, ValueError, "'source' cannot share its memory"),
    ],
)
def test_a_bad_interface_is_refused(theirs, changes, error, words):
    source = InterfaceArray(theirs.allocate(), theirs)
    source.interface |= changes
    with pytest.raises(error, match=words):
        add(np.zeros(2, np.int32), source)


def test_the_cpu_refuses_a_cuda_array():
    ti.init(arch=ti.cpu)
    with pytest.raises(ValueError, match="'source' is in a CUDA device's memory"):
        add(np.zeros(2, np.int32), InterfaceArray(4096, SimpleNamespace(ptr=None)))


def contents_of(capsule, is_versioned=False):
    """The address, the kind of device and its number."""
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    tensor = pointer_of(capsule, b"dltensor_versioned" if is_versioned else b"dltensor")
    tensor += 32 * is_versioned
    return ctypes.c_uint64.from_address(tensor).value, *(ctypes.c_int * 2).from_address(tensor + 8)


def pending_data():
    """Sevens that are queued, and a first element that only the host has."""
    x = ti.ndarray(ti.i32, LENGTH)
    x.fill(7)
    x[0] = 5
    return x


@pytest.mark.parametrize("is_versioned", [False, True])
def test_dlpack_gives_the_memory_in_the_order_of_the_taker(theirs, is_versioned):
    x = pending_data()
    theirs.calls()
    capsule = x.__dlpack__(stream=theirs.ptr, max_version=(1, 0) if is_versioned else None)
    assert theirs.calls() == f"upload ours, {AFTER}"
    address, *device = contents_of(capsule, is_versioned)
    assert tuple(device) == x.__dlpack_device__() == (2, 0)
    assert theirs.read(address) == [5] + [7] * 7
    theirs.fill(address, 3), theirs.go_before(1)
    assert x[0] == 3

    theirs.calls()
    for stream in (None, 1, -1):
        assert contents_of(x.__dlpack__(stream=stream))[0] == address
    assert theirs.calls() == ""
    with pytest.raises(BufferError, match="only a view"):
        x.__dlpack__(stream=1, copy=True)


def test_a_torch_view_follows_what_the_host_has_changed(theirs, torch):
    x = pending_data()
    view = x.to_torch(copy=False)
    assert theirs.calls().endswith(f"upload ours, {AFTER}")
    assert theirs.read(view.interface["data"][0]) == [5] + [7] * 7


def sparse_with_one_block():
    x = ti.field(ti.i32)
    ti.root.pointer(ti.i, 2).dense(ti.i, 4).place(x)
    x[0] = 1
    return x


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: ti.ndarray(ti.i32, LENGTH), (LENGTH,)),
        (lambda: ti.field(ti.i32, (2, 4), offset=(-1, 3), order="ji"), (2, 4)),
        (lambda: ti.Vector.field(2, ti.i32, 4, layout=ti.Layout.SOA), (4, 2)),
        (sparse_with_one_block, (LENGTH,)),
    ],
)
def test_copies_from_and_to_torch_stay_on_the_device(theirs, torch, make, shape):
    x, address = make(), theirs.allocate()
    theirs.fill(address, 0)
    add(InterfaceArray(address, theirs), np.arange(1, LENGTH + 1, dtype=np.int32))
    theirs.calls()
    x.from_torch(torch.Tensor(address, theirs, shape=shape))
    copy = x.to_torch(device="cuda")
    calls = theirs.calls()
    assert calls.startswith(BEFORE) and calls.endswith(AFTER)
    assert "load" not in calls and "synchronize" not in calls
    expected = list(range(1, LENGTH + 1))
    assert (copy.shape, theirs.read(copy.interface["data"][0])) == (shape, expected)
    assert x.to_numpy().ravel().tolist() == expected


def test_a_layout_without_strides_is_only_copied_on_request(gpu):
    sparse = ti.field(ti.i32)
    ti.root.pointer(ti.i, 2).dense(ti.i, 2).place(sparse)
    sparse[3] = 1
    with pytest.raises(BufferError):
        np.from_dlpack(sparse)
    assert np.from_dlpack(sparse, copy=True).tolist() == [0, 0, 0, 1]


def test_later_work_on_shared_memory_takes_its_turn_on_torchs_stream(theirs, torch):
    x, private = pending_data(), pending_data()
    address = x.to_torch(copy=False).interface["data"][0]
    theirs.fill(address, 20)
    add(x, private)
    assert theirs.read(address) == [25] + [27] * 7
    theirs.fill(address, 1)
    assert x[3] == 1
    x.fill(4)
    assert theirs.read(address) == [4] * LENGTH


def test_shared_memory_is_not_reused_while_another_stream_may_read_it(theirs):
    capsule, kept = pending_data().__dlpack__(stream=theirs.ptr), theirs.allocate()
    gc.collect()
    others = [ti.ndarray(ti.i32, LENGTH)]
    theirs.copy(kept, contents_of(capsule)[0])
    del capsule
    gc.collect()
    others.append(ti.ndarray(ti.i32, LENGTH))
    ti.sync()
    assert theirs.read(kept) == [5] + [7] * 7
