#include "bindings/array_argument.h"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "bindings/container.h"
#include "bindings/dlpack_abi.h"
#include "bindings/hooks.h"
#include "bindings/numpy_abi.h"
#include "support/error.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

[[noreturn]] void refuse_element_type(PyObject* array, const std::string& name) {
  const nb::object dtype = nb::getattr(array, "dtype", nb::str("an unknown type"));
  throw Error(ErrorKind::runtime_type,
              strf("the array for '{}' holds {}, but kernels take only bool, integers, float16, "
                   "float32, float64, complex64 and complex128",
                   name, nb::str(dtype).c_str()));
}

void read_numpy(const numpy::Array& array, const std::string& name, PassedArray& passed) {
  passed.data = array.data;
  passed.shape = array.shape();
  passed.strides = array.strides();
  passed.is_read_only = !array.is_writable();
  passed.element = array.dtype->scalar();
  if (passed.element == Scalar::none) {
    if (!array.dtype->is_structured()) refuse_element_type(passed.source, name);
    passed.struct_dtype = &array.dtype->header;
  } else if (array.dtype->is_swapped()) {
    throw Error(ErrorKind::value, strf("the array for '{}' is byte-swapped; convert it with "
                                       "a.astype(a.dtype.newbyteorder('='))",
                                       name));
  }
}

void read_ndarray(const driver::Field& storage, PassedArray& passed) {
  storage.require_memory();
  const auto& view = storage.view();
  LY_ASSERT(view.has_value());
  passed.data = view->data;
  passed.shape = view->shape;
  passed.strides = view->strides;
  passed.element = view->element;
  passed.is_ndarray = true;
  passed.storage = &storage;
  passed.element_rank = static_cast<int>(storage.element_shape().size());
  passed.lacks_gradient = storage.adjoint == nullptr;
  passed.buffer = storage.components()[0].buffer;
}

void read_dlpack(const std::string& name, std::pmr::memory_resource& memory, PassedArray& passed) {
  const auto [tensor, is_read_only] = dlpack::contents_of(passed.exported.ptr());
  if (tensor == nullptr) {
    throw Error(ErrorKind::runtime_type,
                strf("the array for '{}' gave no DLPack capsule of version 1", name));
  }
  if (tensor->is_on_cuda()) {
    passed.cuda_device = tensor->device_id;
  } else if (!tensor->is_on_host()) {
    throw Error(ErrorKind::value,
                strf("the array for '{}' is in a device's memory, where kernels cannot reach it; "
                     "move it to the CPU first",
                     name));
  }
  passed.element = tensor->scalar();
  if (tensor->is_complex()) {
    passed.struct_dtype = hook("complex_dtype")(tensor->bits).ptr();  // NumPy keeps it alive.
  } else if (passed.element == Scalar::none) {
    refuse_element_type(passed.source, name);
  }

  const auto rank = static_cast<std::size_t>(tensor->rank);
  auto* strides = std::pmr::polymorphic_allocator<std::int64_t>(&memory).allocate(rank);
  std::int64_t packed = 1;
  for (std::size_t k = rank; k-- > 0; packed *= tensor->shape[k]) {
    strides[k] = (tensor->strides != nullptr ? tensor->strides[k] : packed) * tensor->bits / 8;
  }
  passed.data = tensor->data + tensor->byte_offset;
  passed.shape = {tensor->shape, rank};
  passed.strides = {strides, rank};
  passed.is_read_only = is_read_only;
}

bool has_long_extent(const PassedArray& array) {
  return std::ranges::any_of(array.shape, [](std::int64_t extent) {
    return extent > std::numeric_limits<std::int32_t>::max();
  });
}

}  // namespace

std::uint64_t classify(PassedArray& array, ArrayAnnotation annotation) {
  const std::size_t axes = array.shape.size();
  const bool is_external = array.element_rank < 0;  // These are checked less strictly.
  if (is_external) array.element_rank = std::min(annotation.element_rank, static_cast<int>(axes));
  return static_cast<std::uint64_t>(array.element) | axes << 8U |
         static_cast<std::uint64_t>(array.element_rank) << 16U |
         std::uint64_t{has_long_extent(array)} << 24U |
         std::uint64_t{annotation.needs_grad && array.lacks_gradient} << 25U |
         std::uint64_t{is_external} << 26U;
}

nb::tuple describe(const PassedArray& array) {
  nb::list shape;
  for (const std::int64_t extent : array.shape) shape.append(extent);
  const nb::object element =
      array.struct_dtype != nullptr ? nb::borrow(array.struct_dtype) : nb::cast(array.element);
  return nb::make_tuple(element, nb::tuple(shape), array.element_rank);
}

PassedArray ArrayReader::read(PyObject* source, const std::string& name) {
  PassedArray passed;
  passed.source = source;
  if (const numpy::Array* array = numpy::as_array(source)) {
    read_numpy(*array, name, passed);
    return passed;
  }
  const Container* container = as_container(source);
  if (container != nullptr && container->is_ndarray && container->storage) {
    read_ndarray(*container->storage, passed);
    return passed;
  }
  if (!staged_) staged_ = nb::dict();
  passed.exported = hook("export_array")(nb::handle(source), name, staged_);
  if (const numpy::Array* array = numpy::as_array(passed.exported.ptr())) {
    read_numpy(*array, name, passed);
  } else {
    read_dlpack(name, memory_, passed);
  }
  return passed;
}

PassedArray ArrayReader::read_gradient(const PassedArray& array, const std::string& name) {
  return read_companion(array, hook("gradient_of")(nb::handle(array.source), name), name);
}

PassedArray ArrayReader::read_companion(const PassedArray& array, nb::object gradient,
                                        const std::string& name) {
  PassedArray passed = read(gradient.ptr(), name);
  passed.gradient = std::move(gradient);
  if (passed.element != array.element || !std::ranges::equal(passed.shape, array.shape) ||
      (array.struct_dtype != nullptr &&
       !nb::handle(array.struct_dtype).equal(nb::handle(passed.struct_dtype)))) {
    throw Error(ErrorKind::value, strf("'{}' must have the type and the shape of its array", name));
  }
  return passed;
}

void ArrayReader::note_write(const PassedArray& array) {
  if (array.storage != nullptr) array.storage->note_write();
  if (array.exported) hook("note_write")(nb::handle(array.source));
}

void ArrayReader::write_back() const {
  if (staged_ && nb::len(staged_) != 0) hook("write_back")(staged_);
}

}  // namespace ly::bindings
