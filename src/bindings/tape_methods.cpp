// What Python may ask of a recorder's tape.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <utility>

#include "bindings/array_argument.h"
#include "bindings/call_recorder.h"
#include "bindings/numpy_abi.h"
#include "bindings/python_caller.h"
#include "driver/program.h"
#include "driver/tape/tape.h"

namespace nb = nanobind;

namespace ly::bindings {

using driver::Field;
using Caller = PythonCaller<CopyCaller>;

class TapeMethods {
 public:
  using Turn = CallRecorder::Turn;

  static void begin(CallRecorder& self, const std::shared_ptr<driver::Program>& program,
                    std::int64_t budget, int layer, bool uses_own_gradients, bool clears_ndarrays,
                    bool keeps_start, bool carries_tangents, bool is_run_again,
                    std::optional<std::uint64_t> seed) {
    self.tape_ =
        std::make_unique<driver::Tape>(program, driver::Tape::Options{
                                                    .budget = budget,
                                                    .layer = layer,
                                                    .uses_own_gradients = uses_own_gradients,
                                                    .clears_ndarrays = clears_ndarrays,
                                                    .keeps_start = keeps_start,
                                                    .carries_tangents = carries_tangents,
                                                    .is_run_again = is_run_again,
                                                    .seed = seed,
                                                });
  }

  static void insert(CallRecorder& self, nb::object forward, nb::object backward) {
    const Turn turn(self);
    if (self.is_closed_) return;
    Caller caller;
    driver::Tape::Step step;
    if (!forward.is_none()) {
      self.tape().look_after_step(caller);
      step.forward = [forward] { forward(); };
    }
    step.backward = [backward] { backward(); };
    self.tape().insert(std::move(step), caller);
  }

  /// The store of a field, or of a NumPy array.
  static driver::TapeArray find(CallRecorder& self, nb::handle target) {
    Caller caller;
    if (const Field* field = nullptr; nb::try_cast(target, field)) {
      return {{}, &self.tape().stores().of(*field, caller)};
    }
    LY_ASSERT(self.has_tape());
    std::pmr::monotonic_buffer_resource memory;
    const PassedArray passed = ArrayReader(memory).read(target.ptr(), "array");
    return self.describe(passed, target, passed.element, 0, false, "array");
  }

  /// A field for a field, and otherwise an address with strides.
  static nb::object counterpart(nb::handle target, const driver::TapeArray& array,
                                driver::Store& other) {
    if (numpy::as_array(target.ptr()) != nullptr) {
      const driver::KeptArray moved = driver::Stores::moved(array, *array.store, other);
      if (auto* field = dynamic_cast<driver::FieldStore*>(&other)) field->field->note_write();
      return nb::make_tuple(std::bit_cast<std::uintptr_t>(moved.data), moved.strides);
    }
    const Field& field = nb::cast<const Field&>(target);
    auto whole = std::const_pointer_cast<Field>(static_cast<driver::FieldStore&>(other).field);
    return nb::cast(field.whole().get() == &field ? whole : whole->part(field.first_component()));
  }

  static nb::object gradient_of(CallRecorder& self, nb::handle target, bool makes) {
    const Turn turn(self);
    const driver::TapeArray array = find(self, target);
    if (!makes && !array.store->has_own_gradient && array.store->shadow == nullptr)
      return nb::none();
    Caller caller;
    return counterpart(target, array, self.tape().stores().gradient_of(*array.store, caller));
  }

  static nb::object tangent_of(CallRecorder& self, nb::handle target) {
    const Turn turn(self);
    const driver::TapeArray array = find(self, target);
    Caller caller;
    return counterpart(target, array, self.tape().stores().tangent_of(*array.store, caller));
  }

  static void vary(CallRecorder& self, nb::handle target) {
    const Turn turn(self);
    const driver::TapeArray array = find(self, target);
    self.tape().stores().vary(*array.store);
    array.store->is_used = true;
  }

  static bool follows(CallRecorder& self, nb::handle target) {
    const Turn turn(self);
    if (const numpy::Array* array = numpy::as_array(target.ptr())) {
      const driver::Store* store = self.tape().stores().find(array->data, array->data + 1);
      return store != nullptr && store->is_varied;
    }
    if (!self.follows(nb::cast<const Field&>(target))) return false;
    return find(self, target).store->is_used = true;
  }

  /// `row` is the first index of all that is read from a field, counted from 0.
  static void look_before_read(CallRecorder& self, nb::handle target,
                               std::optional<std::int64_t> row) {
    const Turn turn(self);
    if (self.is_closed_ || !self.tape().stores().any_watched()) return;
    const driver::TapeArray array = find(self, target);
    driver::Box box = array.store->whole;
    if (const auto* memory = dynamic_cast<const driver::MemoryStore*>(array.store)) {
      const auto [first, last] =
          runtime::span_of({array.data, memory->element, array.shape, array.strides});
      box = memory->box_of(first, last);
    } else if (row && box.rank > 0 && *row >= 0 && *row < box.sides[0].end) {
      box.sides[0] = {*row, *row + 1};
    }
    Caller caller;
    self.tape().look_before_read(*array.store, box, caller);
  }

  /// The gradients that an earlier tape has left in what this one writes to.
  static std::vector<std::shared_ptr<Field>> leftovers(CallRecorder& self) {
    std::vector<std::shared_ptr<Field>> found;
    for (const auto& store : self.tape().stores().all()) {
      const auto* own = dynamic_cast<const driver::FieldStore*>(store.get());
      if (own == nullptr || !own->has_own_gradient) continue;
      const Field::Component& first = own->field->components()[0];
      const driver::Store* structure =
          self.tape().stores().find(*first.tree, top_sparse_node(*first.tree, first.node));
      const Field::Writes& writes = own->field->adjoint->writes();
      if ((structure != nullptr ? structure : own)->is_written && own->is_used &&
          !writes.are_seeds && (writes.box || writes.are_anywhere)) {
        found.push_back(own->field->adjoint);
      }
    }
    return found;
  }

  static void bind(nb::class_<CallRecorder>& type) {
    using namespace nb::literals;
    const auto with_caller = [](void (driver::Tape::*method)(runtime::Caller&)) {
      return [method](CallRecorder& self) {
        Caller caller;
        (self.tape().*method)(caller);
      };
    };
    type.def("begin_tape", begin, "program"_a, "budget"_a = 0, "layer"_a = 0,
             "uses_own_gradients"_a = true, "clears_ndarrays"_a = false, "keeps_start"_a = false,
             "carries_tangents"_a = false, "is_run_again"_a = false, "seed"_a.none() = nb::none())
        .def("open", &CallRecorder::open)
        .def("close", &CallRecorder::close)
        .def("insert", insert, nb::arg().none(), nb::arg())
        .def("run_backward", &CallRecorder::run_backward)
        .def("run_again", with_caller(&driver::Tape::run_again))
        .def("rewind", with_caller(&driver::Tape::rewind))
        .def("forget_shadows", [](CallRecorder& self) { self.tape().stores().forget_shadows(); })
        .def("vary", vary)
        .def("follows", follows)
        .def("look_before_read", look_before_read, nb::arg(), "row"_a.none() = nb::none())
        .def("minds", &CallRecorder::minds)
        .def("passes_gradient_through",
             [](CallRecorder& self, const Field& field) {
               const driver::Store* store = self.tape().stores().find(field);
               return store != nullptr && store->is_used;
             })
        .def("gradient_of", gradient_of, nb::arg(), "makes"_a = true)
        .def("tangent_of", tangent_of)
        .def("leftovers", leftovers)
        .def("watch",
             [](CallRecorder& self, const Field& field) {
               const Turn turn(self);
               Caller caller;
               self.tape().watch(field, caller);
             })
        .def_prop_ro("is_recording",
                     [](const CallRecorder& self) { return self.has_tape() && !self.is_closed_; })
        .def_prop_ro("usage",
                     [](const CallRecorder& self) {
                       const driver::Tape::Usage usage = self.tape().usage();
                       return std::tuple(usage.peak_bytes, usage.calls, usage.calls_run_again);
                     })
        .def("clear", &CallRecorder::clear);
  }
};

void bind_tape_methods(nb::class_<CallRecorder>& type) { TapeMethods::bind(type); }

}  // namespace ly::bindings
