// What watches the compiler and the runtime, or stands between them: stages, reports on loops, the
// profiler and the disk cache.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "bindings/bindings.h"
#include "driver/engine.h"
#include "driver/image_cache.h"
#include "driver/program.h"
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

  module.def("watch_stages", [](driver::Options& options, nb::callable function) {
    options.hooks.show = Callback(std::move(function));
  });
  module.def("watch_times", [](driver::Options& options, nb::callable function) {
    options.hooks.timed = Callback(std::move(function));
  });
  module.def("watch_loops", [](driver::Options& options, nb::callable function) {
    options.hooks.compiled = [show = Callback(std::move(function))](const auto& image) {
      show(image.info.name, image.loops);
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
  bind_disk_cache(module);
}

}  // namespace ly::bindings
