// Kernels as functions of arrays, for PyTorch through Python and for JAX through XLA.

#include "driver/tape/array_function.h"

#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <string>

#include "bindings/array_argument.h"
#include "bindings/bindings.h"
#include "bindings/call_recorder.h"
#include "bindings/python_caller.h"
#include "bindings/xla_ffi_abi.h"
#include "support/error.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

using driver::ArrayFunction;
using driver::KeptArray;
using Caller = PythonCaller<CopyCaller>;

/// The arrays that Python passes to a function.
class Passed {
 public:
  Passed(const ArrayFunction& function, const nb::list& sources) : function_(function) {
    LY_ASSERT(sources.size() == function.parameters().size());
    for (const nb::handle source : sources) {
      const std::size_t k = arrays.size();
      arrays.push_back(read(source, k, function.parameters()[k].is_written));
    }
  }

  KeptArray read(nb::handle source, std::size_t k, bool will_be_written) {
    const driver::ArrayParameter& parameter = function_.parameters()[k];
    PassedArray& array = passed_.emplace_back(reader_.read(source.ptr(), parameter.name));
    array.gradient = nb::borrow(source);
    const auto rank = static_cast<std::size_t>(parameter.rank);
    if (array.element != parameter.element ||
        (array.storage == nullptr &&
         (array.shape.size() < rank ||
          !std::ranges::equal(array.shape.subspan(rank), parameter.element_shape))) ||
        (k < arrays.size() && !std::ranges::equal(array.shape, arrays[k].shape))) {
      throw Error(
          ErrorKind::value,
          strf("the array for '{}' has changed its type or its axes since the kernel's call",
               parameter.name));
    }
    if (will_be_written) ArrayReader::note_write(array);
    return KeptArray(array);
  }

  void write_back() const { reader_.write_back(); }

  std::vector<KeptArray> arrays;

 private:
  const ArrayFunction& function_;
  std::pmr::monotonic_buffer_resource memory_;
  ArrayReader reader_{memory_};
  std::deque<PassedArray> passed_;
};

/// What a call from XLA does. It numbers the buffers: first the arguments, then the results.
struct XlaCall {
  std::shared_ptr<ArrayFunction> function;
  std::vector<int> arrays;     ///< For each parameter.
  std::vector<int> gradients;  ///< The same, with -1 for none. Empty to run the function itself.
  std::vector<int> cleared;
};

/// Never freed: XLA may run what it has compiled at any time.
std::deque<XlaCall>& xla_calls() {
  static auto* calls = new std::deque<XlaCall>;
  return *calls;
}

/// Leading axes that the parameters lack are those of a batch, which all buffers have.
void run_for_xla(const XlaCall& call, const xla::CallFrame& frame) {
  const std::vector<driver::ArrayParameter>& parameters = call.function->parameters();
  const auto buffer = [&](int number) -> const xla::Buffer& {
    return number < frame.arguments.count ? *frame.arguments.buffers[number]
                                          : *frame.results.buffers[number - frame.arguments.count];
  };
  const xla::Buffer& first = buffer(call.arrays[0]);
  const std::int64_t batch_axes = first.rank - parameters[0].axes();
  const std::int64_t batch = layout::product({first.extents, first.extents + batch_axes});
  Caller caller;
  for (std::int64_t item = 0; item < batch; ++item) {
    const auto array_in = [&](int number, std::size_t parameter) {
      const xla::Buffer& whole = buffer(number);
      const Scalar element = parameters[parameter].element;
      runtime::View view = runtime::packed_view(
          whole.data, element, {whole.extents + batch_axes, whole.extents + whole.rank});
      const std::int64_t bytes = layout::product(view.shape) * byte_size(element);
      view.data += item * bytes;
      if (std::ranges::count(call.cleared, number) != 0) {
        std::memset(view.data, 0, static_cast<std::size_t>(bytes));
      }
      return KeptArray({view.data, view.shape, view.strides});
    };
    std::vector<KeptArray> arrays;
    std::vector<ArrayFunction::Gradient> gradients(call.gradients.size());
    for (std::size_t k = 0; k < parameters.size(); ++k) {
      arrays.push_back(array_in(call.arrays[k], k));
      if (gradients.empty() || call.gradients[k] < 0) continue;
      gradients[k].array = [array = array_in(call.gradients[k], k)](bool) { return array; };
    }
    gradients.empty() ? call.function->run(arrays, /*has_gradient=*/true, caller)
                      : call.function->pull_back(arrays, gradients, caller);
  }
}

/// Its one attribute is the number of an `XlaCall`.
void* handle_xla_call(xla::CallFrame* frame) {
  xla::Extension* extension = frame->header.extensions;
  if (extension != nullptr && extension->type == xla::Extension::kMetadata) {
    xla::Metadata& metadata = *reinterpret_cast<xla::MetadataExtension*>(extension)->metadata;
    metadata.version = {{sizeof(xla::Version), nullptr}, 0, 3};
    metadata.traits = 0;
    return nullptr;
  }
  const nb::gil_scoped_acquire lock;
  try {
    const auto& number = *static_cast<const xla::ScalarAttribute*>(frame->attributes.values[0]);
    run_for_xla(xla_calls().at(*static_cast<const std::uint64_t*>(number.value)), *frame);
    return nullptr;
  } catch (const std::exception& failure) {
    std::string message = failure.what();
    if (const auto* error = dynamic_cast<const Error*>(&failure);
        error && error->where().line > 0) {
      message = strf("{}, line {}: {}", error->where().file, error->where().line, message);
    }
    xla::ErrorDescription description{
        {sizeof description, nullptr}, message.c_str(), xla::ErrorDescription::kUnknown};
    return frame->api->create_error(&description);
  }
}

}  // namespace

void bind_array_functions(nb::module_& module) {
  nb::class_<ArrayFunction>(module, "ArrayFunction")
      .def_prop_ro("draws_random_numbers", &ArrayFunction::draws_random_numbers)
      .def_prop_ro("identity", &ArrayFunction::identity)
      .def("reads", &ArrayFunction::reads)
      .def("writes", [](const ArrayFunction& self,
                        std::size_t k) { return self.parameters().at(k).is_written; })
      .def("tangent", &ArrayFunction::tangent)
      .def("run",
           [](ArrayFunction& self, const nb::list& sources, bool has_gradient) {
             const Passed passed(self, sources);
             Caller caller;
             self.run(passed.arrays, has_gradient, caller);
             passed.write_back();
           })
      // `supply(position, will be written)` gives a gradient.
      .def("pull_back", [](ArrayFunction& self, const nb::list& sources,
                           const std::vector<bool>& is_wanted, const std::vector<bool>& is_seeded,
                           const nb::callable& supply) {
        Passed passed(self, sources);
        std::vector<ArrayFunction::Gradient> gradients(sources.size());
        for (std::size_t k = 0; k < gradients.size(); ++k) {
          if (!is_wanted.at(k) && !is_seeded.at(k)) continue;
          gradients[k] = {[&, k](bool writes) { return passed.read(supply(k, writes), k, writes); },
                          !is_wanted[k]};
        }
        Caller caller;
        self.pull_back(passed.arrays, gradients, caller);
        passed.write_back();
      });

  // Gives the function and what was passed for each of its arrays. Scalar arguments that were given
  // one of `placeholders` become arrays.
  module.def("captured_function", [](CallRecorder& recorder, const nb::list& placeholders,
                                     bool feeds_fields) {
    std::pmr::monotonic_buffer_resource memory;
    ArrayReader reader(memory);
    nb::list sources;
    std::vector<bool> constant;
    for (const CallPlan::Array& step : recorder.captured_plan().arrays) {
      const nb::object& source = recorder.captured_->arrays[step.argument];
      if (step.is_gradient || reader.read(source.ptr(), "array").struct_dtype != nullptr) {
        throw nb::type_error(
            "a kernel that takes an array of structs, or uses the .grad of an array, cannot be a "
            "function of another library's");
      }
      sources.append(source);
      constant.push_back(step.is_constant);
    }
    std::vector<driver::CellArgument> cells;
    for (const auto& [given, slot, scalars] : recorder.captured_->unusual_values) {
      if (std::ranges::none_of(std::vector<nb::handle>(placeholders.begin(), placeholders.end()),
                               [&](nb::handle each) { return each.is(given); })) {
        continue;
      }
      const PassedArray array = reader.read(given.ptr(), "scalar");
      cells.push_back({slot, array.element, {array.shape.begin(), array.shape.end()}});
      if (layout::product(cells.back().shape) != scalars) {
        throw Error(ErrorKind::value,
                    strf("an argument of {} numbers was given an array of the shape {}", scalars,
                         layout::to_string(cells.back().shape)));
      }
      sources.append(given);
      constant.push_back(false);
    }
    auto kernel = recorder.captured_kernel();
    if (!cells.empty()) kernel = kernel->through_cells(cells, false);
    return nb::make_tuple(ArrayFunction(std::move(kernel), recorder.captured_scalars(),
                                        std::move(constant), feeds_fields),
                          sources);
  });

  module.def("xla_handler", [] { return nb::capsule(reinterpret_cast<void*>(handle_xla_call)); });
  module.def("add_xla_call", [](const ArrayFunction& function, std::vector<int> arrays,
                                std::vector<int> gradients, std::vector<int> cleared) {
    xla_calls().push_back({std::make_shared<ArrayFunction>(function), std::move(arrays),
                           std::move(gradients), std::move(cleared)});
    return xla_calls().size() - 1;
  });
}

}  // namespace ly::bindings
