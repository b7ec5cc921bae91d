// The back ends and their devices.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <optional>

#include "bindings/bindings.h"
#include "bindings/dlpack_abi.h"
#include "bindings/hooks.h"
#include "bindings/interpreter_lock.h"
#include "bindings/python_caller.h"
#include "codegen/source/system_compiler.h"
#include "driver/engine.h"
#include "driver/program.h"
#include "runtime/accelerator.h"
#include "runtime/launch_queue.h"
#include "support/error.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

runtime::Accelerator::Turn cuda_turn() {
  return runtime::Accelerator::Turn(runtime::Accelerator::of(Backend::cuda));
}

std::vector<runtime::QueueHandle> foreign_streams() {
  const InterpreterScope scope(InterpreterScope::Lock::held);
  return calling_python([] {
    const nb::object streams = hook("foreign_streams")();
    return nb::cast<std::vector<runtime::QueueHandle>>(streams);
  });
}

}  // namespace

void bind_devices(nb::module_& module) {
  using runtime::DeviceDescription;
  using runtime::Transfers;

  nb::enum_<Backend>(module, "Backend")
      .value("cpu", Backend::cpu)
      .value("cc", Backend::cc)
      .value("cuda", Backend::cuda)
      .value("vulkan", Backend::vulkan)
      .value("opengl", Backend::opengl)
      .value("metal", Backend::metal);
  const auto of_target = [](auto member) {
    return [member](const DeviceDescription& device) { return device.target.*member; };
  };
  nb::class_<DeviceDescription>(module, "DeviceDescription")
      .def_ro("name", &DeviceDescription::name)
      .def_ro("driver", &DeviceDescription::driver)
      .def_ro("ordinal", &DeviceDescription::ordinal)
      .def_ro("memory_bytes", &DeviceDescription::memory_bytes)
      .def_ro("is_software", &DeviceDescription::is_software)
      .def_prop_ro("backend", of_target(&GridTarget::backend))
      .def_prop_ro("has_f64", of_target(&GridTarget::has_f64))
      .def_prop_ro("max_shared_bytes", of_target(&GridTarget::max_shared_bytes))
      .def_prop_ro("subgroup_size", of_target(&GridTarget::subgroup_size));
  nb::class_<Transfers::Direction>(module, "TransferTotals")
      .def_ro("count", &Transfers::Direction::count)
      .def_ro("bytes", &Transfers::Direction::bytes)
      .def_prop_ro("seconds", [](const Transfers::Direction& d) { return d.time.count() * 1e-9; });
  nb::class_<Transfers>(module, "Transfers")
      .def_ro("up", &Transfers::up)
      .def_ro("down", &Transfers::down);

  module.def("list_devices", runtime::list_devices);
  module.def("open_device", [](Backend backend) {
    // Throws in a forked child, and if the device is lost.
    runtime::Accelerator& accelerator = runtime::Accelerator::of(backend);
    runtime::Accelerator::Turn(accelerator).device().drain();
    if (backend == Backend::cuda) accelerator.foreign_queues = foreign_streams;
  });
  module.def("c_compiler_problem", codegen::c_compiler_problem);
  module.def("find_c_compiler", codegen::find_c_compiler);

  module.def("device_of", [](const driver::Program& program) {
    const runtime::Accelerator* accelerator = program.engine()->accelerator();
    return accelerator != nullptr ? std::optional(accelerator->description()) : std::nullopt;
  });
  module.def("transfers_of", [](const driver::Program& program) {
    runtime::Accelerator* accelerator = program.engine()->accelerator();
    return accelerator != nullptr ? accelerator->transfers() : Transfers{};
  });
  module.def("synchronize", [](const driver::Program& program) {
    runtime::Accelerator* accelerator = program.engine()->accelerator();
    runtime::run_deferred_launches();
    if (accelerator == nullptr) {
      PythonCaller<CopyCaller> caller;
      return std::shared_ptr(program.engine())->tiers().end_round(caller);
    }
    const InterpreterScope scope(InterpreterScope::Lock::released);
    accelerator->synchronize();
  });

  module.def("order_cuda_streams", [](runtime::QueueHandle earlier, runtime::QueueHandle later) {
    cuda_turn().device().order(earlier, later);
  });
  module.def("cuda_device_of",
             [](std::uint64_t address) { return cuda_turn().device().owner_of(address); });
  // NumPy makes the capsules, and knows only of the host.
  module.def("move_capsule_to_cuda", [](const nb::capsule& capsule, int ordinal) {
    auto* tensor = const_cast<dlpack::Tensor*>(dlpack::contents_of(capsule.ptr()).tensor);
    LY_ASSERT(tensor != nullptr);
    tensor->device_type = 2;
    tensor->device_id = ordinal;
    return capsule;
  });
}

}  // namespace ly::bindings
