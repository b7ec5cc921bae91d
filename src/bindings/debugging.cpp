// The notes for `src/debug`, and the interpreter as `liangyi._stepping` drives it.

#include "bindings/debugging.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "bindings/expr.h"
#include "bindings/hooks.h"
#include "bindings/interpreter_lock.h"
#include "bindings/value_argument.h"
#include "debug/interpreter.h"
#include "driver/kernel_draft.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

using debug::Interpreter;
using debug::Probe;
using Index = std::tuple<std::string, std::uint32_t, int>;
using Pairs = std::vector<std::pair<std::uint32_t, std::uint32_t>>;

/// A launch as Python sees it, which may keep this for longer than the launch lasts.
struct PausedLaunch {
  Interpreter& get() const {
    if (interpreter == nullptr) throw Error(ErrorKind::state, "the kernel's call has ended");
    return *interpreter;
  }

  Interpreter* interpreter = nullptr;
};

/// Calls Python that no debugger is to see.
nb::object call_untraced(nb::handle function) {
  const auto resume = [](PyThreadState* thread) {
#if PY_VERSION_HEX >= 0x030B0000
    PyThreadState_LeaveTracing(thread);
#else
    --thread->tracing;
    thread->cframe->use_tracing =
        thread->c_tracefunc != nullptr || thread->c_profilefunc != nullptr;
#endif
  };
  const std::unique_ptr<PyThreadState, decltype(resume)> hidden(PyThreadState_Get(), resume);
#if PY_VERSION_HEX >= 0x030B0000
  PyThreadState_EnterTracing(hidden.get());
#else
  ++hidden->tracing;
  hidden->cframe->use_tracing = 0;
#endif
  return function();
}

/// Calls what `next` gives until that is None. A debugger sees those calls as its caller's own.
void drive(nb::handle next) {
  calling_python([&] {
    for (nb::object action; !(action = call_untraced(next)).is_none();) action();
  });
}

void conduct_in_python(Interpreter& interpreter, std::int64_t script) {
  const nb::object launch = nb::cast(PausedLaunch{&interpreter});
  const auto end = [](PausedLaunch* paused) { paused->interpreter = nullptr; };
  const std::unique_ptr<PausedLaunch, decltype(end)> running(nb::cast<PausedLaunch*>(launch), end);
  const nb::object start = nb::cpp_function([&] { return hook("begin_stepping")(script, launch); });
  drive(calling_python([&] { return call_untraced(start); }));
}

/// `probes` are pairs of a location and whether it is a breakpoint. `script` is 0 if there are
/// none.
void note(driver::KernelDraft& draft, bool checks_nan, bool checks_races, bool is_interpreted,
          const Pairs& callers, const std::vector<std::uint32_t>& allow_nan,
          const std::vector<std::pair<std::uint32_t, std::vector<Index>>>& loops,
          const Pairs& probes, std::int64_t script) {
  const auto notes =
      std::make_shared<debug::Notes>(debug::Notes{checks_nan,
                                                  checks_races,
                                                  {callers.begin(), callers.end()},
                                                  {allow_nan.begin(), allow_nan.end()}});
  for (const auto& [location, indices] : loops) {
    debug::LoopNote& loop = notes->loops.emplace_back(debug::LoopNote{location, {}});
    for (const auto& [name, id, position] : indices) loop.indices.push_back({name, {id}, position});
  }
  for (const auto& [location, stops] : probes) {
    notes->probes[location] = stops != 0 ? Probe::breakpoint : Probe::line;
  }
  if (is_interpreted) {
    notes->conduct = [script](Interpreter& interpreter) {
      if (interpreter.run_to(Probe::breakpoint)) conduct_in_python(interpreter, script);
    };
  }
  draft.debugging = notes;
}

/// The number of a loop's index, its position if it is a parameter, and its location.
std::tuple<std::uint32_t, std::int64_t, std::uint32_t> describe_index(Session& s,
                                                                      const Expr& index) {
  const ir::Value v = s.value(index)[0];
  const ir::Inst& inst = s.emitter.kernel()[v];
  return {v.id, inst.op == ir::Op::param ? inst.imm : -1, inst.location};
}

/// Ends what `begin_operand` began, as a probe that yields the entries of some values.
void end_probe(Session& s, std::uint32_t location, nb::handle values) {
  ir::Builder& b = s.emitter.ir();
  ir::Values entries;
  ir::Block unused;
  for (const frontend::Tensor& value : s.values(values)) {
    entries.insert(entries.end(), value.entries.begin(), value.entries.end());
    unused.yields.resize(entries.size(), b.undef(value.type));
  }
  ir::Block arm = s.emitter.close(std::move(entries));
  const std::uint32_t outer = std::exchange(b.location, location);
  b.if_(b.undef(Scalar::u1), std::move(arm), std::move(unused));
  b.location = outer;
}

}  // namespace

void bind_debugging(nb::module_& module) {
  module.def("note_debugging", note);
  module.def("describe_index", describe_index);
  module.def("end_probe", end_probe);
  module.def("drive", drive);
  nb::class_<PausedLaunch>(module, "PausedLaunch")
      .def("run",
           [](const PausedLaunch& self, bool by_lines) {
             return self.get().run_to(by_lines ? Probe::line : Probe::breakpoint);
           })
      .def("activations",
           [](const PausedLaunch& self) {
             std::vector<std::pair<std::uint64_t, std::uint32_t>> found;
             for (const auto& each : self.get().activations())
               found.emplace_back(each.serial, each.probe);
             return found;
           })
      .def("inspect",
           [](const PausedLaunch& self, std::size_t activation, std::uint32_t probe) {
             nb::list found;
             for (const auto& [type, bits] : self.get().inspect(activation, probe)) {
               found.append(scalar_to_python(bits, type));
             }
             return found;
           })
      .def("view", [](const PausedLaunch& self, std::size_t array) {
        const Interpreter::View view = self.get().view(array);
        return std::tuple(std::bit_cast<std::uintptr_t>(view.data), view.shape, view.strides);
      });
}

}  // namespace ly::bindings
