#include "bindings/call_recorder.h"

#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/vector.h>

#include <cstddef>
#include <utility>

#include "bindings/bindings.h"
#include "bindings/expr.h"
#include "driver/kernel_draft.h"
#include "support/error.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

/// A tape of short launches would otherwise never heed Ctrl-C.
void check_interrupt() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// Marks the open block with a read of a variable that nothing else uses.
void stop_gradient(Session& s, driver::KernelDraft& draft, const frontend::Container& field) {
  ir::Builder& ir = s.emitter.ir();
  const ir::Value marker = ir.get(ir.variable(Scalar::u1));
  for (const auto& component : field.access.components) {
    draft.gradient_stops.emplace_back(marker, component.array);
  }
}

void bind_recorded_call(nb::module_& module) {
  nb::enum_<driver::Role>(module, "Role")
      .value("constant", driver::Role::constant)
      .value("active", driver::Role::active)
      .value("seed", driver::Role::seed);
  nb::class_<RecordedCall>(module, "RecordedCall")
      .def_rw("arrays", &RecordedCall::arrays)
      .def("reads", &RecordedCall::reads)
      .def("writes", &RecordedCall::writes)
      .def("run_reverse_mode",
           [](RecordedCall& call, std::vector<driver::Role> roles, nb::object supply) {
             const SuppliedCompanions supplied{std::move(roles), std::move(supply)};
             call.run_reverse_mode(&supplied);
           });
}

}  // namespace

std::vector<Bits> CallRecorder::run(RecordedCall call) {
  for (const nb::object& array : call.arrays) {
    if (!watcher_.is_none()) watcher_(array);
  }
  if (mode_ == Mode::forward) return call.run_forward_mode();
  std::vector<Bits> results = mode_ == Mode::tape ? call.run() : call.run_with_checksums();
  entries_.emplace_back(std::move(call));
  return results;
}

void CallRecorder::run_again() {
  LY_ASSERT(current != this);
  for (auto& entry : entries_) {
    if (auto* call = std::get_if<RecordedCall>(&entry)) {
      call->run();
    } else {
      std::get<Callbacks>(entry).forward();
    }
    check_interrupt();
  }
}

void CallRecorder::run_backward() {
  // A callback may reach this recorder, so the entries are out of its reach meanwhile.
  auto entries = std::exchange(entries_, {});
  for (std::size_t k = entries.size(); k-- > 0;) {
    if (auto* call = std::get_if<RecordedCall>(&entries[k])) {
      call->run_reverse_mode();
    } else {
      std::get<Callbacks>(entries[k]).backward();
    }
    check_interrupt();
  }
  entries_ = std::move(entries);
}

RecordedCall CallRecorder::take_last_call() {
  LY_ASSERT(!entries_.empty());
  RecordedCall call = std::get<RecordedCall>(std::move(entries_.back()));
  entries_.pop_back();
  return call;
}

void CallRecorder::clear() {
  const auto entries = std::exchange(entries_, {});
  watcher_ = nb::none();
}

void bind_recorder(nb::module_& module) {
  bind_recorded_call(module);
  nb::enum_<CallRecorder::Mode>(module, "CallRecorderMode")
      .value("tape", CallRecorder::Mode::tape)
      .value("validating_tape", CallRecorder::Mode::validating_tape)
      .value("forward", CallRecorder::Mode::forward);
  nb::class_<CallRecorder>(module, "CallRecorder")
      .def(nb::init<CallRecorder::Mode, nb::object>(), nb::arg(), nb::arg().none())
      .def_prop_ro("mode", &CallRecorder::mode)
      .def("insert",
           [](CallRecorder& recorder, nb::object forward, nb::object backward) {
             recorder.insert({std::move(forward), std::move(backward)});
           })
      .def("run_again", &CallRecorder::run_again)
      .def("run_backward", &CallRecorder::run_backward)
      .def("take_last_call", &CallRecorder::take_last_call)
      .def("clear", &CallRecorder::clear);
  module.def("recorder", [] { return CallRecorder::current; }, nb::rv_policy::reference);
  // The thread's recorder is kept alive for as long as it is current.
  module.def(
      "swap_recorder",
      [](nb::handle recorder) {
        static thread_local PyObject* held = nullptr;
        CallRecorder::current = recorder.is_none() ? nullptr : nb::cast<CallRecorder*>(recorder);
        PyObject* before = std::exchange(held, recorder.inc_ref().ptr());
        return before != nullptr ? nb::steal(before) : nb::none();
      },
      nb::arg().none());
  module.def("stop_gradient", stop_gradient);
}

}  // namespace ly::bindings
