// What Python asks of a whole field: its description, bulk transfers and views.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/array_argument.h"
#include "bindings/bindings.h"
#include "bindings/call_recorder.h"
#include "bindings/numpy_abi.h"
#include "bindings/python_caller.h"
#include "driver/built_in_kernels.h"
#include "driver/engine.h"
#include "driver/field_tree.h"
#include "driver/program.h"
#include "driver/transfer.h"
#include "runtime/launch_queue.h"
#include "runtime/mirror.h"
#include "support/error.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

using driver::Field;

runtime::View view_of(nb::handle object) {
  const numpy::Array* array = numpy::as_array(object.ptr());
  LY_ASSERT(array != nullptr && !array->dtype->is_swapped());
  return {array->data,
          array->dtype->scalar(),
          {array->shape().begin(), array->shape().end()},
          {array->strides().begin(), array->strides().end()}};
}

/// `(owner, address, strides)`, or None when strides cannot describe the layout. On a GPU the
/// address is that of the host's copy, which may be stale, unless the device's is asked for.
nb::object export_view(const Field& field, bool on_device) {
  field.require_memory();
  const auto& view = field.view();
  if (!view) return nb::none();
  if (on_device) runtime::run_deferred_launches();
  field.writes().are_unseen = true;
  const auto& buffer = field.components()[0].buffer;
  const std::uint64_t address = on_device ? buffer->mirror()->share(view->data)
                                          : reinterpret_cast<std::uintptr_t>(view->data);
  return nb::make_tuple(buffer, address, nb::tuple(nb::cast(view->strides)));
}

/// For each axis, the distance between neighbours within one block, in scalars.
layout::Shape innermost_strides(const Field& field) {
  layout::Shape strides;
  for (const layout::Axis& axis : field.components()[0].placement.axes) {
    strides.push_back(axis.digits.back().stride);
  }
  return strides;
}

/// Copies between a field and a tensor of its full shape on the program's CUDA device. Returns
/// false, with nothing copied, for a view of our own memory, which might be the field's.
bool transfer_on_cuda(const Field& field, nb::handle tensor, bool writes_field) {
  std::pmr::monotonic_buffer_resource memory;
  ArrayReader reader(memory);
  const PassedArray passed = reader.read(tensor.ptr(), "tensor");
  runtime::Accelerator* accelerator = field.program()->engine()->accelerator();
  LY_ASSERT(accelerator != nullptr && passed.cuda_device >= 0);
  const bool is_foreign = runtime::Mirror::host_address_of(*accelerator, passed.data) == nullptr;
  if (is_foreign) {
    const runtime::View view{.data = passed.data,
                             .element = passed.element,
                             .shape = {passed.shape.begin(), passed.shape.end()},
                             .strides = {passed.strides.begin(), passed.strides.end()}};
    PythonCaller<CopyCaller> caller;
    using enum driver::Transfer;
    driver::transfer_cells(field, writes_field ? to_any_cells : from_active_cells, view, caller,
                           passed.cuda_device);
  }
  reader.write_back();
  return is_foreign;
}

}  // namespace

void bind_storage(nb::module_& module) {
  nb::class_<runtime::Buffer>(module, "Buffer").def("fetch", [](const runtime::Buffer& buffer) {
    buffer.fetch(buffer.data(), buffer.bytes());
  });
  nb::enum_<driver::Transfer>(module, "Cells")
      .value("active", driver::Transfer::to_active_cells)
      .value("any", driver::Transfer::to_any_cells)
      .value("all", driver::Transfer::to_all_cells)
      .value("added", driver::Transfer::added_to_active_cells);
  nb::class_<Field>(module, "Storage")
      .def_ro("adjoint", &Field::adjoint)
      .def(
          "set_ndarray_gradient",
          [](Field& field, std::shared_ptr<Field> gradient) {
            field.is_ndarray = true;
            if (gradient) gradient->holds_derivative = true;
            field.adjoint = std::move(gradient);
          },
          nb::arg().none())
      .def("count_views",
           [](const Field& field, int change, bool is_lent) {
             field.whole()->host_arrays += change;
             field.whole()->views += is_lent ? change : 0;
             if (change > 0) runtime::run_deferred_launches();
           })
      .def("try_to_defer_copy",
           [](const Field& field, const Field& source) {
             PythonCaller<CopyCaller> caller;
             return !CallRecorder::may_watch() && driver::try_to_defer_copy(field, source, caller);
           })
      .def("try_to_defer_fill",
           [](const Field& field, nb::handle array) {
             PythonCaller<CopyCaller> caller;
             return !CallRecorder::may_watch() &&
                    driver::try_to_defer_fill(field, view_of(array), caller);
           })
      .def_prop_ro("element_shape", &Field::element_shape)
      .def_prop_ro("scalars",
                   [](const Field& field) {
                     std::vector<Scalar> scalars;
                     for (const auto& each : field.components()) scalars.push_back(each.element);
                     return scalars;
                   })
      .def_ro("dual", &Field::dual)
      .def_rw("must_be_placed", &Field::must_be_placed)
      .def_prop_ro("description", &Field::description)
      .def_prop_ro("name", &Field::name)
      .def_prop_ro("shape", &Field::shape)
      .def_prop_ro("lowest_index",
                   [](const Field& field) {
                     field.require_memory();
                     layout::Shape index;
                     for (const layout::Axis& axis : field.components()[0].placement.axes)
                       index.push_back(axis.first);
                     return index;
                   })
      .def_prop_ro("strides", innermost_strides)
      .def_prop_ro("tree", [](const Field& field) { return field.components()[0].tree; })
      .def_prop_ro("node", [](const Field& field) { return field.components()[0].node; })
      .def_prop_ro("is_plain", &Field::is_plain)
      .def("write_cells",
           [](const Field& field, nb::handle array, driver::Transfer cells) {
             PythonCaller<CopyCaller> caller;
             driver::transfer_cells(field, cells, view_of(array), caller);
           })
      .def("add_leftover",
           [](const Field& gradient, nb::handle array) {
             PythonCaller<CopyCaller> caller;
             driver::transfer_cells(gradient, driver::Transfer::added_to_active_cells,
                                    view_of(array), caller);
             gradient.writes().are_seeds = false;
           })
      .def("part", &Field::part)
      .def("add_companions", &Field::add_companions)
      .def("require_memory", &Field::require_memory)
      .def("export", export_view, nb::arg("on_device") = false)
      .def_prop_ro("is_on_device",
                   [](const Field& field) {
                     field.require_memory();
                     return field.components()[0].buffer->mirror() != nullptr;
                   })
      .def("transfer_on_cuda", transfer_on_cuda, nb::arg(), nb::arg("writes_field"))
      .def("copy_from",
           [](const Field& field, const Field& source, driver::Transfer cells) {
             PythonCaller<CopyCaller> caller;
             driver::copy_field(field, source, cells, caller);
           })
      .def("may_share_memory",
           [](const Field& field, nb::handle array) {
             return driver::may_share_memory(field, view_of(array));
           })
      .def("write",
           [](const Field& field, nb::handle array) {
             PythonCaller<CopyCaller> caller;
             driver::write_field(field, view_of(array), caller);
           })
      .def("read", [](const Field& field, nb::handle array) {
        PythonCaller<CopyCaller> caller;
        driver::read_field(field, view_of(array), caller);
      });
}

}  // namespace ly::bindings
