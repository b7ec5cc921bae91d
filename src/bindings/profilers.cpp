// The times of tasks for `ti.profiler`, and the work of launches for `liangyi profile`.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <memory>
#include <mutex>

#include "bindings/bindings.h"
#include "bindings/element_watch.h"
#include "driver/engine.h"
#include "driver/program.h"
#include "driver/recorder.h"
#include "driver/sampled_code.h"
#include "passes/emit/remarks.h"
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
  std::weak_ptr<driver::Engine> engine;
  std::shared_ptr<ElementWatch> elements;
};

double seconds(runtime::Nanoseconds time) { return time.count() * 1e-9; }
double seconds(runtime::Clock::time_point time) { return seconds(time.time_since_epoch()); }

/// The innermost line of Python that is running, outside the folder `library` or in one of its
/// `programs`.
SourceLocation present_line(std::string_view library, const std::vector<std::string>& programs) {
  if (PyGILState_Check() == 0) return {};
  nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (frame.is_valid()) {
    auto* own = reinterpret_cast<PyFrameObject*>(frame.ptr());
    const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(own)));
    std::string file;
    const auto is_in = [&](std::string_view folder) { return file.starts_with(folder); };
    if (nb::try_cast(code.attr("co_filename"), file) &&
        (!is_in(library) || std::ranges::any_of(programs, is_in)))
      return {std::move(file), PyFrame_GetLineNumber(own), ""};
    frame = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(own)));
  }
  return {};
}

nb::dict by_direction(nb::object to_device, nb::object to_host) {
  nb::dict both;
  both["to_device"] = to_device;
  both["to_host"] = to_host;
  return both;
}

nb::list lines_of(const std::vector<SourceLocation>& locations) {
  nb::list lines;
  for (const SourceLocation& each : locations) lines.append(nb::make_tuple(each.file, each.line));
  return lines;
}

nb::dict to_python(const driver::SampledCode& code, std::size_t number,
                   const driver::TaskTotals& totals) {
  const ir::Kernel& deep = code.deep();
  const ir::Inst& task = code.task(number);
  nb::dict busy;
  for (const auto& [thread, time] : totals.busy_by_thread) busy[nb::int_(thread)] = seconds(time);
  nb::dict samples;
  for (const auto& [location, count] : totals.samples) samples[nb::int_(location)] = count;
  nb::dict lanes;
  for (const auto& [location, count] : totals.lanes) {
    lanes[nb::int_(location)] = nb::make_tuple(count.live, count.all);
  }
  nb::list strides;
  for (const passes::Stride& stride : passes::find_strides(deep, task)) {
    const ir::Array& array = deep.arrays[stride.array];
    strides.append(nb::make_tuple(stride.location, passes::subject_of(deep, array), stride.is_write,
                                  stride.bytes, stride.axis,
                                  std::ssize(array.axes) - array.element_axes));
  }
  const SourceLocation& where = code.info().tasks[number].where;
  nb::dict all;
  all["where"] = nb::make_tuple(where.file, where.line);
  all["report"] =
      task.op == ir::Op::range_for
          ? nb::cast(deep.reports[static_cast<std::size_t>(task.imm)], nb::rv_policy::copy)
          : nb::none();
  all["has_masks"] = totals.has_masks;
  all["seconds"] = seconds(totals.time);
  all["busy"] = busy;
  all["samples"] = samples;
  all["lanes"] = lanes;
  all["strides"] = strides;
  return all;
}

nb::dict to_python(const driver::CodeTotals& totals) {
  nb::list tasks;
  for (const driver::TaskTotals& task : totals.tasks) {
    tasks.append(to_python(*totals.code, tasks.size(), task));
  }
  nb::list widenings;
  for (const auto& [location, cause, literal] : totals.widenings) {
    widenings.append(nb::make_tuple(location, cause, literal));
  }
  nb::dict all;
  all["kernel"] = totals.code->info().name;
  all["lines"] = lines_of(totals.code->deep().locations);
  all["is_slowed_by_counting"] = totals.is_slowed_by_counting;
  all["widenings"] = widenings;
  all["tasks"] = tasks;
  return all;
}

nb::dict timeline_of(const driver::Recorder& recorder) {
  nb::list launches;
  for (const auto& [totals, thread, start, end, call, data] : recorder.events) {
    const nb::object line =
        call != nullptr ? nb::object(nb::make_tuple(call->file, call->line)) : nb::none();
    launches.append(
        nb::make_tuple(totals->kernel, thread, seconds(start), seconds(end), line, data));
  }
  nb::list stints;
  for (const auto& [code, task, thread, start, end] : recorder.stints) {
    const KernelInfo& info = code->code->info();
    stints.append(nb::make_tuple(info.name, info.tasks[task].where.line,
                                 info.tasks[task].policy != ThreadPolicy::serial, thread,
                                 seconds(start), seconds(end)));
  }
  nb::list own_work;
  for (const auto& [start, end] : recorder.own_work) {
    own_work.append(nb::make_tuple(seconds(start), seconds(end)));
  }
  nb::dict all;
  all["launches"] = launches;
  all["stints"] = stints;
  all["own_work"] = own_work;
  all["last_end"] = seconds(recorder.last_end);
  return all;
}

/// Holds the recorder's lock meanwhile. Collecting garbage could run any code, even a launch.
template <class Read>
auto read_locked(driver::Recorder& recorder, const Read& read) {
  const auto resume = [was_enabled = PyGC_Disable()](void*) {
    if (was_enabled != 0) PyGC_Enable();
  };
  const std::unique_ptr<void, decltype(resume)> paused(&recorder, resume);
  const std::lock_guard lock(recorder.mutex);
  return read(recorder);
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
  all["loops"] = lines_of(totals.loops);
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
             return read_locked(*self.recorder, [](const driver::Recorder& recorder) {
               nb::list all;
               for (const auto& entry : recorder.totals) all.append(to_python(entry.second));
               return all;
             });
           })
      .def("codes",
           [](const Recording& self) {
             return read_locked(*self.recorder, [](const driver::Recorder& recorder) {
               nb::list all;
               for (const auto& entry : recorder.codes) all.append(to_python(entry.second));
               return all;
             });
           })
      .def("timeline",
           [](const Recording& self) { return read_locked(*self.recorder, timeline_of); })
      .def("elements",
           [](const Recording& self) {
             const ElementWatch& watch = *self.elements;
             nb::list lines;
             for (const auto& [where, line] : watch.lines) {
               lines.append(nb::make_tuple(where, line.accesses, seconds(line.time)));
             }
             nb::dict all;
             all["rounds"] = by_direction(nb::int_(watch.rounds[1]), nb::int_(watch.rounds[0]));
             all["observed"] = watch.observed;
             all["lines"] = lines;
             return all;
           })
      .def("stop",
           [](const Recording& self) {
             self.elements->stop();
             const auto engine = self.engine.lock();
             if (engine && engine->recorder() == self.recorder) engine->stop_recording();
           })
      .def("transfers", [](const Recording& self) {
        const auto [up, down] =
            self.accelerator ? self.accelerator->transfers() : runtime::Transfers{};
        const auto row = [](const runtime::Transfers::Direction& each) {
          return nb::make_tuple(each.count, each.bytes, each.time.count() * 1e-9);
        };
        return by_direction(row(up), row(down));
      });
  module.def("start_recording", [](driver::Program& program, const std::string& library,
                                   const std::vector<std::string>& programs) {
    const auto& recorder = program.engine()->start_recording();
    recorder->find_call = [=] { return present_line(library, programs); };
    const auto elements = std::make_shared<ElementWatch>(recorder);
    elements->start();
    return Recording{recorder, program.engine()->accelerator(), program.engine(), elements};
  });
  module.def("recording_clock", [] { return seconds(runtime::Clock::now()); });
  module.def("recording_thread", driver::thread_number);
  module.def("cache_bytes", [](driver::Program& program) {
    const std::int64_t chosen = program.engine()->options().cache_bytes;
    return chosen > 0 ? chosen : codegen::Cpu::host().cache_bytes;
  });
}

}  // namespace

void bind_profilers(nb::module_& module) {
  bind_task_times(module);
  bind_recording(module);
}

}  // namespace ly::bindings
