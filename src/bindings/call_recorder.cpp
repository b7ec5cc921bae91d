// Which recorder a call goes to, and how it is described to a tape.

#include "bindings/call_recorder.h"

#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstddef>
#include <deque>
#include <utility>

#include "bindings/array_argument.h"
#include "bindings/bindings.h"
#include "bindings/container.h"
#include "bindings/expr.h"
#include "bindings/hooks.h"
#include "bindings/numpy_abi.h"
#include "bindings/python_caller.h"
#include "driver/kernel_draft.h"
#include "driver/program.h"
#include "driver/tape/clearing.h"
#include "driver/tape/tape.h"
#include "runtime/launch_queue.h"
#include "support/error.h"

namespace nb = nanobind;

namespace ly::bindings {

struct CallRecorder::Gradients {
  std::pmr::monotonic_buffer_resource memory;
  ArrayReader reader{memory};
  std::deque<PassedArray> passed;
};

namespace {

using driver::Allocation;
using driver::Field;
using Caller = PythonCaller<CopyCaller>;
using Recipient = CallRecorder::Recipient;

/// What becomes of one thread's calls.
struct RecordingState {
  nb::object recorder;  ///< Null leaves them to the tapes that other threads have opened.
  bool is_hidden = false;
  bool is_paused = false;  ///< No recorder hears of them.
};

/// The same in a form that needs no destructor, since a thread ends without the interpreter's lock.
struct ThreadRecording {
  PyObject* held;
  CallRecorder* recorder;
  bool is_hidden;
  bool is_paused;
};
thread_local ThreadRecording own{};

/// Those that take the calls of threads which have no recorder.
std::vector<CallRecorder*> open_tapes;

RecordingState exchange_recording(const RecordingState& next) {
  if (next.recorder)
    runtime::run_deferred_launches();  // A tape reads memory that it has not claimed.
  RecordingState before{nb::steal(own.held), own.is_hidden, own.is_paused};
  CallRecorder::threads_recording += (next.recorder ? 1 : 0) - (before.recorder ? 1 : 0);
  own = {next.recorder.inc_ref().ptr(),
         next.recorder ? nb::cast<CallRecorder*>(next.recorder) : nullptr, next.is_hidden,
         next.is_paused};
  return before;
}

/// This thread's recorder, or else the open tape that `knows` some memory. What is new to all of
/// them concerns a tape only if it `has_gradient`.
template <class Knows>
Recipient find_tape(const Knows& knows, bool has_gradient) {
  if (own.is_paused) return {};
  if (own.recorder != nullptr) return {own.recorder, own.is_hidden};
  std::vector<CallRecorder*> concerned;
  std::ranges::copy_if(open_tapes, std::back_inserter(concerned), knows);
  if (concerned.empty() && has_gradient) concerned = open_tapes;
  if (concerned.size() > 1) {
    throw Error(ErrorKind::runtime,
                "several threads have a ti.ad.Tape open, and this thread's work could belong to "
                "more than one; do it on the thread of its tape");
  }
  if (concerned.empty()) return {};
  return {concerned[0], own.is_hidden || concerned[0]->is_in_step};
}

bool has_gradient(const Field& field) {
  const auto& gradient = field.whole()->adjoint;
  return gradient && gradient->is_placed();
}

bool may_carry_gradient(PyObject* value) {
  return (PyFloat_Check(value) && !PyFloat_CheckExact(value)) ||
         (numpy::as_array(value) != nullptr && Py_TYPE(value) != numpy::types.ndarray);
}

/// Marks the open block with a read of a variable that nothing else uses.
void stop_gradient(Session& s, driver::KernelDraft& draft, const frontend::Container& field) {
  ir::Builder& ir = s.emitter.ir();
  const ir::Value marker = ir.get(ir.variable(Scalar::u1));
  for (const auto& component : field.access.components) {
    draft.gradient_stops.emplace_back(marker, component.array);
  }
}

}  // namespace

CallRecorder::CallRecorder(Mode mode) : mode_(mode) {}
CallRecorder::~CallRecorder() { std::erase(open_tapes, this); }

CallRecorder::Turn::Turn(CallRecorder& recorder) : recorder_(recorder) {
  while (recorder.turns_ != 0 && recorder.holder_ != std::this_thread::get_id()) {
    if (!held_) held_ = nb::find(recorder);
    {
      const InterpreterScope scope(InterpreterScope::Lock::released);
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    Caller().check_interrupt();
  }
  if (own.recorder != &recorder) held_ = nb::find(recorder);
  recorder.holder_ = std::this_thread::get_id();
  ++recorder.turns_;
}

driver::Tape& CallRecorder::tape() const {
  if (!tape_) throw Error(ErrorKind::state, "this recorder has no tape, or that has ended");
  return *tape_;
}

bool CallRecorder::follows(const Field& field) const {
  const driver::Store* store = tape().stores().find(field);
  return tape().stores().has_own_gradient(field) || (store != nullptr && store->is_varied);
}

bool CallRecorder::minds(const Field& field) const {
  return !field.whole()->holds_derivative &&
         (tape().options().keeps_start || tape().stores().knows(field));
}

Recipient CallRecorder::tape_for(const Field& field) {
  const auto knows = [&](const CallRecorder* each) { return each->tape().stores().knows(field); };
  const Recipient found = find_tape(knows, open_tapes.size() == 1 && has_gradient(field));
  return found.recorder != nullptr && found.recorder->has_tape() ? found : Recipient{};
}

Recipient CallRecorder::tape_for(const RecordedCall& call) {
  if (own.recorder != nullptr || own.is_paused || open_tapes.empty()) {
    return find_tape([](const CallRecorder*) { return false; }, false);
  }
  std::vector<const Field*> fields;
  for (const auto& field : call.differentiable()->kernel()->signature().fields) {
    fields.push_back(field.get());
  }
  std::pmr::monotonic_buffer_resource memory;
  ArrayReader reader(memory);
  std::vector<const std::byte*> addresses;
  bool any_has_gradient = std::ranges::any_of(fields, [](auto* f) { return has_gradient(*f); });
  for (const nb::object& source : call.arrays) {
    const PassedArray array = reader.read(source.ptr(), "array");
    array.storage != nullptr ? fields.push_back(array.storage) : addresses.push_back(array.data);
    any_has_gradient |= nb::cast<bool>(hook("has_companion")(source, "grad"));
  }
  const auto knows = [&](const CallRecorder* each) {
    const driver::Stores& stores = each->tape().stores();
    return std::ranges::any_of(fields, [&](auto* field) { return stores.knows(*field); }) ||
           std::ranges::any_of(addresses, [&](auto* at) { return stores.find(at, at + 1); });
  };
  return find_tape(knows, any_has_gradient);
}

bool CallRecorder::deactivate(driver::FieldTree& tree, layout::NodeId node) {
  const auto knows = [&](const CallRecorder* each) {
    for (layout::NodeId top = 1; top < tree.nodes().size(); ++top) {
      if (each->tape().stores().find(tree, top) != nullptr) return true;
    }
    return false;
  };
  CallRecorder* recorder = may_watch() ? find_tape(knows, false).recorder : nullptr;
  if (recorder == nullptr || !recorder->has_tape()) return false;
  const Turn turn(*recorder);
  if (recorder->is_closed_) return false;
  Caller caller;
  recorder->tape().deactivate(tree.shared_from_this(), node, caller);
  return true;
}

std::vector<Bits> CallRecorder::run(RecordedCall& call, std::span<PyObject* const> captured) {
  const auto [recorder, is_hidden] = tape_for(call);
  if (recorder == nullptr) return call.run();
  if (recorder->mode_ == Mode::tape) return recorder->run_on_tape(call, is_hidden, captured);
  if (is_hidden) return call.run();
  if (recorder->mode_ == Mode::forward) return call.run_forward_mode();
  recorder->captured_ = call;
  return std::vector<Bits>(call.differentiable()->kernel()->info().results.size());
}

std::shared_ptr<driver::Differentiable> CallRecorder::captured_kernel() const {
  return captured_->differentiable();
}

const std::vector<std::pair<int, Bits>>& CallRecorder::captured_scalars() const {
  return captured_->scalars_;
}

const CallPlan& CallRecorder::captured_plan() const { return captured_->specialization_->plan; }

driver::TapeArray CallRecorder::describe(const PassedArray& passed, nb::handle source,
                                         Scalar element, std::size_t member, bool is_written,
                                         const std::string& name) {
  driver::TapeArray array{driver::KeptArray(passed)};
  driver::Stores& stores = tape_->stores();
  Caller caller;
  if (passed.storage != nullptr) {
    array.store = &stores.of(*passed.storage, caller);
    return array;
  }
  if (layout::product(array.shape) == 0) {
    array.store = &stores.add_memory(element, byte_size(element), name);
    return array;
  }
  const nb::object found = nb::find(*this).attr("_owner_of")(source, member, is_written);
  if (const Field* field = nullptr; nb::try_cast(found, field)) {
    array.store = &stores.of(*field, caller);
    return array;
  }
  const auto [first, last] = runtime::span_of({array.data, element, array.shape, array.strides});
  const auto [owner, begin, bytes, kind, check] =
      nb::cast<std::tuple<nb::object, std::uintptr_t, std::int64_t, Allocation::Kind,
                          std::optional<std::function<void()>>>>(found);
  Allocation allocation{
      std::bit_cast<std::byte*>(begin),
      bytes,
      element,
      passed.cuda_device >= 0 ? Allocation::Kind::on_device : kind,
      name,
      std::make_shared<std::array<nb::object, 2>>(std::array{owner, passed.exported}),
      check.value_or(nullptr)};
  if (first < allocation.begin || last > allocation.begin + bytes) {
    allocation.begin = first;
    allocation.bytes = last - first;
  }
  array.store = &stores.of(std::move(allocation));
  return array;
}

void CallRecorder::add_arrays(const RecordedCall& call, const driver::Kernel& kernel,
                              ArrayReader& reader, std::vector<driver::TapeArray>& arrays) {
  for (const CallPlan::Array& step : call.specialization_->plan.arrays) {
    const std::string& name = kernel.signature().arrays[arrays.size()].name;
    nb::object source = call.arrays.at(step.argument);
    PassedArray passed = reader.read(source.ptr(), name);
    if (step.is_gradient) {
      passed = reader.read_gradient(passed, name);
      source = passed.gradient;
    }
    const bool is_own = as_container(source.ptr()) != nullptr;
    const bool is_tensor_with_gradient = !is_own && !step.is_gradient &&
                                         tape_->options().uses_own_gradients &&
                                         nb::cast<bool>(hook("has_companion")(source, "grad"));
    for (std::size_t member = 0; const std::int64_t offset : step.member_offsets) {
      const driver::ArrayParameter& parameter = kernel.signature().arrays[arrays.size()];
      driver::TapeArray& array = arrays.emplace_back(
          describe(passed, source, parameter.element, member++, parameter.is_written, name));
      array.data += offset;
      array.is_constant = step.is_constant;
      array.store->is_gradient |= step.is_gradient;
      if (parameter.is_written) ArrayReader::note_write(passed);
      if (!is_tensor_with_gradient) continue;
      array.gradient = [this, source, name = name + ".grad", shape = array.shape,
                        element = parameter.element](bool will_be_written) {
        PassedArray like;
        like.source = source.ptr();
        like.element = element;
        like.shape = shape;
        const PassedArray& gradient =
            gradients_->passed.emplace_back(gradients_->reader.read_gradient(like, name));
        if (will_be_written) ArrayReader::note_write(gradient);
        return driver::KeptArray(gradient);
      };
    }
  }
}

std::vector<Bits> CallRecorder::run_on_tape(RecordedCall& call, bool is_hidden,
                                            std::span<PyObject* const> captured) {
  const Turn turn(*this);
  if (is_closed_) return call.run();
  Caller caller;
  if (!call.seed_) call.seed_ = tape_->next_seed();
  driver::TapeCall taped{call.differentiable(), call.scalars_, {}, is_hidden, *call.seed_};
  const std::shared_ptr<driver::Kernel> kernel = taped.kernel->kernel();
  std::pmr::monotonic_buffer_resource memory;
  ArrayReader reader(memory);
  add_arrays(call, *kernel, reader, taped.arrays);
  if (call.binding_->is_always_recorded) {
    std::uint64_t addresses = 0;
    for (const auto& array : taped.arrays)
      addresses = mix(addresses, std::bit_cast<Bits>(array.data));
    call.note_launch(addresses);
  }

  // Scalars have gradients by way of small arrays.
  const std::vector<Scalar>& types = kernel->info().results;
  bool keeps_results = std::ranges::any_of(types, is_float);
  const bool reads_gradients = keeps_results && tape_->varies_results(taped, caller);
  std::vector<driver::CellArgument> cells;
  const auto add_cell = [&](nb::handle cell) {
    const PassedArray passed = reader.read(cell.ptr(), "scalar");
    taped.arrays.push_back(describe(passed, cell, passed.element, 0, false, "scalar"));
    return passed.element;
  };
  if (follows_values && !is_hidden) {
    for (PyObject* value : captured) {
      if (may_carry_gradient(value)) nb::find(*this).attr("_check_captured")(nb::handle(value));
    }
    for (const auto& [given, slot, scalars] : call.unusual_values) {
      const nb::object cell = nb::find(*this).attr("_argument_cell")(given, scalars);
      if (!cell.is_none()) cells.push_back({slot, add_cell(cell), {scalars}});
    }
  }
  keeps_results &= reads_gradients || !cells.empty();
  if (keeps_results) {
    call.result_cells = nb::find(*this).attr("_result_cells")(types);
    for (const nb::handle cell : call.result_cells.attr("arrays")) add_cell(cell);
  }
  if (keeps_results || !cells.empty())
    taped.kernel = taped.kernel->through_cells(cells, keeps_results);

  std::vector<Bits> results;
  tape_->run(taped, caller, &results);
  reader.write_back();
  results.resize(types.size());
  return results;
}

void CallRecorder::open() { open_tapes.push_back(this); }

void CallRecorder::close() {
  const Turn turn(*this);
  is_closed_ = true;
  std::erase(open_tapes, this);
}

void CallRecorder::run_backward() {
  const Turn turn(*this);
  Caller caller;
  gradients_ = std::make_unique<Gradients>();
  tape().run_backward(caller);
  std::exchange(gradients_, nullptr)->reader.write_back();
}

void CallRecorder::clear() {
  close();
  captured_.reset();
  gradients_.reset();
  const auto ended = std::move(tape_);
}

void bind_recorder(nb::module_& module) {
  nb::enum_<CallRecorder::Mode>(module, "CallRecorderMode")
      .value("tape", CallRecorder::Mode::tape)
      .value("forward", CallRecorder::Mode::forward)
      .value("capture", CallRecorder::Mode::capture);
  nb::enum_<Allocation::Kind>(module, "AllocationKind")
      .value("changeable", Allocation::Kind::changeable)
      .value("settled", Allocation::Kind::settled)
      .value("staged_copy", Allocation::Kind::staged_copy);
  nb::class_<CallRecorder> type(module, "CallRecorder");
  type.def(nb::init<CallRecorder::Mode>())
      .def_prop_ro("mode", &CallRecorder::mode)
      .def_rw("follows_values", &CallRecorder::follows_values)
      .def_rw("is_in_step", &CallRecorder::is_in_step);
  bind_tape_methods(type);

  const nb::class_<RecordingState> recording(module, "ThreadRecording");
  module.def(
      "swap_recorder",
      [](nb::handle next) {
        if (nb::isinstance<RecordingState>(next))
          return exchange_recording(nb::cast<RecordingState>(next));
        if (!next.is_none()) return exchange_recording({nb::borrow(next)});
        return exchange_recording({nb::borrow(own.held), true, own.is_paused});
      },
      nb::arg().none());
  module.def("pause_recording",
             [] { return exchange_recording({nb::borrow(own.held), false, true}); });
  module.def("is_paused", [] { return own.is_paused; });
  module.def("is_hidden_on_tape", [] {
    return own.recorder != nullptr && own.recorder->has_tape() && own.is_hidden && !own.is_paused;
  });
  module.def("is_any_recording", CallRecorder::may_watch);
  module.def("has_own_recorder",
             [] { return own.recorder != nullptr && !own.is_paused && !own.is_hidden; });
  module.def(
      "recorder",
      []() -> CallRecorder* {
        const auto [found, is_hidden] =
            find_tape([](const CallRecorder*) { return false; }, open_tapes.size() == 1);
        return is_hidden ? nullptr : found;
      },
      nb::rv_policy::reference);
  module.def(
      "tape_for",
      [](const Field& field) {
        return CallRecorder::may_watch() ? CallRecorder::tape_for(field).recorder : nullptr;
      },
      nb::rv_policy::reference);
  module.def("clear_gradients", [](std::vector<const Field*> fields) {
    Caller caller;
    driver::clear_gradients(std::move(fields), caller);
  });
  module.def("stop_gradient", stop_gradient);
}

}  // namespace ly::bindings
