// Hooks that watch the compiler: its stages, its times and its reports on loops.

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <memory>

#include "bindings/bindings.h"
#include "bindings/interpreter_lock.h"
#include "bindings/python_errors.h"
#include "driver/options.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

/// A Python function that may be called, copied and dropped without holding the GIL.
class Callback {
 public:
  explicit Callback(nb::callable function) : function_(function.release().ptr(), drop) {}

  void operator()(const auto&... arguments) const {
    const InterpreterScope scope(InterpreterScope::Lock::held);
    const nb::tuple given = nb::make_tuple(nb::cast(arguments, nb::rv_policy::copy)...);
    checked(calling_python([&] { return PyObject_CallObject(function_.get(), given.ptr()); }));
  }

 private:
  static void drop(PyObject* function) {
    if (!nb::is_alive()) return;
    const InterpreterScope scope(InterpreterScope::Lock::held);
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

/// Calls `visit` with the report and the task's number of each parallel loop, except those that the
/// compiler added to a user's kernel, whose reports have no line.
template <class Visit>
void for_each_loop(const codegen::KernelImage& image, const Visit& visit) {
  auto report = image.loops.begin();
  for (std::size_t number = 0; number < image.info.tasks.size(); ++number) {
    const TaskInfo& task = image.info.tasks[number];
    if (task.policy == ThreadPolicy::serial) continue;
    if (report->where.line != 0 || task.where.line == 0) visit(*report, number);
    ++report;
  }
}

std::vector<ir::LoopReport> cpu_loops_of(const codegen::KernelImage& image) {
  std::vector<ir::LoopReport> loops;
  for_each_loop(image, [&](const ir::LoopReport& report, std::size_t) { loops.push_back(report); });
  const auto is_parallel = [](const TaskInfo& task) { return task.policy != ThreadPolicy::serial; };
  loops.insert(loops.end(),
               image.loops.begin() + std::ranges::count_if(image.info.tasks, is_parallel),
               image.loops.end());
  return loops;
}

std::vector<GridLoopReport> grid_loops_of(const codegen::KernelImage& image) {
  std::vector<GridLoopReport> loops;
  for_each_loop(image, [&](const ir::LoopReport& report, std::size_t number) {
    const GridTask& task = image.grid.tasks[number];
    loops.push_back(
        {report, task.block_size, task.shared_bytes, task.threads.empty() || task.reduces});
  });
  return loops;
}

}  // namespace

void bind_watchers(nb::module_& module) {
  nb::class_<SourceLocation>(module, "ReportedLine")
      .def_ro("file", &SourceLocation::file)
      .def_ro("line", &SourceLocation::line);
  nb::enum_<ir::Tier>(module, "Tier")
      .value("independent", ir::Tier::independent)
      .value("tested", ir::Tier::tested)
      .value("ordered", ir::Tier::ordered)
      .value("by_rows", ir::Tier::by_rows)
      .value("interleaved", ir::Tier::interleaved)
      .value("sequential", ir::Tier::sequential);
  nb::enum_<ir::Order>(module, "Order")
      .value("none", ir::Order::none)
      .value("along_some_axes", ir::Order::along_some_axes)
      .value("in_panels", ir::Order::in_panels)
      .value("all", ir::Order::all);
  nb::enum_<ir::Remark::Kind>(module, "RemarkKind")
      .value("gather", ir::Remark::Kind::gather)
      .value("scatter", ir::Remark::Kind::scatter)
      .value("reduction", ir::Remark::Kind::reduction)
      .value("banded", ir::Remark::Kind::banded)
      .value("streamed", ir::Remark::Kind::streamed)
      .value("private_copy", ir::Remark::Kind::private_copy)
      .value("atomic", ir::Remark::Kind::atomic)
      .value("bounds_check", ir::Remark::Kind::bounds_check)
      .value("bounds_at_launch", ir::Remark::Kind::bounds_at_launch)
      .value("recurrence", ir::Remark::Kind::recurrence)
      .value("filtered", ir::Remark::Kind::filtered)
      .value("refilled", ir::Remark::Kind::refilled)
      .value("fused", ir::Remark::Kind::fused)
      .value("unfused", ir::Remark::Kind::unfused)
      .value("bandable", ir::Remark::Kind::bandable)
      .value("unbanded", ir::Remark::Kind::unbanded)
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
      .def_ro("order", &ir::LoopReport::order)
      .def_ro("reason", &ir::LoopReport::reason)
      .def_ro("remarks", &ir::LoopReport::remarks)
      .def_ro("schedule", &ir::LoopReport::schedule);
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
  module.def("watch_slow_kernels", [](driver::Options& options, nb::callable function) {
    options.hooks.slow = Callback(std::move(function));
  });
  module.def("watch_loops", [](driver::Options& options, nb::callable function) {
    options.hooks.compiled = [show = Callback(std::move(function))](const auto& image) {
      if (image.grid.tasks.empty()) return show(image.info.name, cpu_loops_of(image));
      show(image.info.name, grid_loops_of(image));
    };
  });
}

}  // namespace ly::bindings
