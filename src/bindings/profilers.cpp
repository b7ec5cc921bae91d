// The times of tasks for `ti.profiler`, and the work of launches for `liangyi profile`.

#include <nanobind/stl/string.h>

#include <memory>
#include <mutex>

#include "bindings/bindings.h"
#include "driver/engine.h"
#include "driver/program.h"
#include "driver/recorder.h"
#include "runtime/accelerator.h"
#include "runtime/launch_queue.h"
#include "runtime/profiler.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

void bind_task_times(nb::module_& module) {
  using runtime::Profiler;
  const auto milliseconds = [](runtime::Nanoseconds time) { return time.count() * 1e-6; };

  nb::class_<Profiler>(module, "Profiler")
      .def("tasks",
           [=](const Profiler& profiler) {
             nb::list rows;
             for (const Profiler::Task& task : profiler.tasks()) {
               rows.append(nb::make_tuple(task.name, task.count, milliseconds(task.total),
                                          milliseconds(task.min), milliseconds(task.max)));
             }
             return rows;
           })
      .def("trace",
           [=](const Profiler& profiler) {
             nb::list rows;
             for (const auto& [task, time] : profiler.trace()) {
               rows.append(nb::make_tuple(task, milliseconds(time)));
             }
             return rows;
           })
      .def("clear", &Profiler::clear);

  module.def("start_profiling",
             [](driver::Program& program) { program.engine()->executor().start_profiling(); });
  module.def(
      "profiler_of",
      [](driver::Program& program) {
        runtime::run_deferred_launches();
        return program.engine()->executor().profiler();
      },
      nb::rv_policy::reference, nb::keep_alive<0, 1>());
}

/// What outlives a recorded program.
struct Recording {
  std::shared_ptr<driver::Recorder> recorder;
  runtime::Accelerator* accelerator;
};

nb::dict by_direction(nb::object to_device, nb::object to_host) {
  nb::dict both;
  both["to_device"] = to_device;
  both["to_host"] = to_host;
  return both;
}

nb::dict to_python(const driver::LaunchTotals& totals) {
  const auto copies = [](driver::Copies in, driver::Copies out) {
    return by_direction(nb::make_tuple(in.count, in.bytes), nb::make_tuple(out.count, out.bytes));
  };
  nb::list tasks;
  for (const auto& [iterations, read, written, updated, operations] : totals.tasks) {
    tasks.append(nb::make_tuple(read, written, updated, operations.f32, operations.f64, iterations,
                                operations.other));
  }
  nb::dict all;
  all["kernel"] = totals.kernel;
  all["launches"] = totals.launches;
  all["seconds"] = totals.seconds;
  all["tasks_in_launch"] = totals.tasks_in_launch;
  all["has_results"] = totals.has_results;
  all["tasks"] = tasks;
  all["why_uncounted"] = totals.why_uncounted;
  all["working_set"] = totals.working_set;
  all["estimates_bytes"] = totals.estimates_bytes;
  all["estimates_flops"] = totals.estimates_flops;
  all["is_slowed_by_counting"] = totals.is_slowed_by_counting;
  all["host_arrays"] = copies(totals.host_arrays_in, totals.host_arrays_out);
  all["everything"] = copies(totals.everything_in, totals.everything_out);
  return all;
}

void bind_recording(nb::module_& module) {
  nb::class_<Recording>(module, "Recording")
      .def_prop_ro("launches", [](const Recording& self) { return self.recorder->launches.load(); })
      .def_prop_ro("device",
                   [](const Recording& self) -> nb::object {
                     if (self.accelerator == nullptr) return nb::none();
                     return nb::cast(self.accelerator->description().name);
                   })
      .def("totals",
           [](const Recording& self) {
             std::unique_lock lock(self.recorder->mutex);
             const auto totals = self.recorder->totals;
             lock.unlock();  // Making Python objects may run any code.
             nb::list all;
             for (const auto& entry : totals) all.append(to_python(entry.second));
             return all;
           })
      .def("transfers", [](const Recording& self) {
        const auto [up, down] =
            self.accelerator ? self.accelerator->transfers() : runtime::Transfers{};
        const auto row = [](const runtime::Transfers::Direction& each) {
          return nb::make_tuple(each.count, each.bytes, each.time.count() * 1e-9);
        };
        return by_direction(row(up), row(down));
      });
  module.def("start_recording", [](driver::Program& program) {
    return Recording{program.engine()->start_recording(), program.engine()->accelerator()};
  });
}

}  // namespace

void bind_profilers(nb::module_& module) {
  bind_task_times(module);
  bind_recording(module);
}

}  // namespace ly::bindings
