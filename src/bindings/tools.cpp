// What watches the compiler and the runtime, or stands between them: stages, reports on loops, the
// profilers and the disk cache.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <mutex>

#include "bindings/bindings.h"
#include "driver/engine.h"
#include "driver/image_cache.h"
#include "driver/program.h"
#include "driver/recorder.h"
#include "runtime/accelerator.h"
#include "runtime/profiler.h"

namespace ly::bindings {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

/// A Python function that may be called, copied and dropped without holding the GIL.
class Callback {
 public:
  explicit Callback(nb::callable function) : function_(function.release().ptr(), drop) {}

  void operator()(const auto&... arguments) const {
    const nb::gil_scoped_acquire lock;
    nb::handle(function_.get())(nb::cast(arguments, nb::rv_policy::copy)...);
  }

 private:
  static void drop(PyObject* function) {
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire lock;
    Py_DECREF(function);
  }

  std::shared_ptr<PyObject> function_;
};

/// A report on a loop that runs on a GPU, whose `reason` is lines that say how.
struct GridLoopReport : ir::LoopReport {
  int block_size = 0;
  int shared_bytes = 0;
  bool fills_device = false;  ///< It has as many blocks as run at once, whatever its length.
};

std::vector<GridLoopReport> grid_loops_of(const codegen::KernelImage& image) {
  std::vector<GridLoopReport> loops;
  for (std::size_t number = 0; number < image.grid.tasks.size(); ++number) {
    if (image.info.tasks[number].schedule == Schedule::serial) continue;
    const GridTask& task = image.grid.tasks[number];
    loops.push_back({image.loops[loops.size()], task.block_size, task.shared_bytes,
                     task.threads.empty() || task.reduces});
  }
  return loops;
}

void bind_reports(nb::module_& module) {
  nb::class_<SourceLocation>(module, "ReportedLine")
      .def_ro("file", &SourceLocation::file)
      .def_ro("line", &SourceLocation::line);
  nb::enum_<ir::Tier>(module, "Tier")
      .value("independent", ir::Tier::independent)
      .value("tested", ir::Tier::tested)
      .value("ordered", ir::Tier::ordered)
      .value("sequential", ir::Tier::sequential);
  nb::enum_<ir::Remark::Kind>(module, "RemarkKind")
      .value("gather", ir::Remark::Kind::gather)
      .value("scatter", ir::Remark::Kind::scatter)
      .value("reduction", ir::Remark::Kind::reduction)
      .value("banded", ir::Remark::Kind::banded)
      .value("streamed", ir::Remark::Kind::streamed)
      .value("private_copy", ir::Remark::Kind::private_copy)
      .value("atomic", ir::Remark::Kind::atomic)
      .value("per_lane", ir::Remark::Kind::per_lane);
  nb::class_<ir::Remark>(module, "Remark")
      .def_ro("kind", &ir::Remark::kind)
      .def_ro("subject", &ir::Remark::subject)
      .def_ro("where", &ir::Remark::where);
  nb::class_<ir::LoopReport>(module, "LoopReport")
      .def_ro("where", &ir::LoopReport::where)
      .def_ro("lanes", &ir::LoopReport::lanes)
      .def_ro("lane_loop", &ir::LoopReport::lane_loop)
      .def_ro("tier", &ir::LoopReport::tier)
      .def_ro("reason", &ir::LoopReport::reason)
      .def_ro("remarks", &ir::LoopReport::remarks);
  nb::class_<GridLoopReport, ir::LoopReport>(module, "GridLoopReport")
      .def_ro("block_size", &GridLoopReport::block_size)
      .def_ro("shared_bytes", &GridLoopReport::shared_bytes)
      .def_ro("fills_device", &GridLoopReport::fills_device);

  module.def("watch_stages", [](driver::Options& options, nb::callable function) {
    options.hooks.show = Callback(std::move(function));
  });
  module.def("watch_times", [](driver::Options& options, nb::callable function) {
    options.hooks.timed = Callback(std::move(function));
  });
  module.def("watch_loops", [](driver::Options& options, nb::callable function) {
    options.hooks.compiled = [show = Callback(std::move(function))](const auto& image) {
      if (image.grid.tasks.empty()) return show(image.info.name, image.loops);
      show(image.info.name, grid_loops_of(image));
    };
  });
}

void bind_profiler(nb::module_& module) {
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
      [](driver::Program& program) { return program.engine()->executor().profiler(); },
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

void bind_disk_cache(nb::module_& module) {
  using runtime::DiskCache;
  const auto as_pair = [](DiskCache::Usage usage) { return std::pair(usage.entries, usage.bytes); };

  // Paths are bytes, since they need not be UTF-8.
  nb::class_<DiskCache>(module, "DiskCache")
      .def(
          "__init__",
          [](DiskCache* self, const nb::bytes& parent, std::int64_t max_bytes, double trim_fraction,
             bool renew_on_use) {
            new (self) DiskCache(parent.c_str(), {max_bytes, trim_fraction, renew_on_use});
          },
          "parent"_a, "max_bytes"_a, "trim_fraction"_a, "renew_on_use"_a)
      .def_prop_ro("folder",
                   [](const DiskCache& cache) { return nb::bytes(cache.folder().c_str()); })
      .def("usage", [=](const DiskCache& cache) { return as_pair(cache.usage()); })
      .def("clean", [=](const DiskCache& cache) { return as_pair(cache.trim_to(0)); });

  module.def("use_disk_cache", [](driver::Options& options, const DiskCache& cache) {
    driver::use_disk_cache(options.hooks, cache);
  });
}

}  // namespace

void bind_tools(nb::module_& module) {
  bind_reports(module);
  bind_profiler(module);
  bind_recording(module);
  bind_disk_cache(module);
}

}  // namespace ly::bindings
