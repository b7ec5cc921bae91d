// `_core.Emitter`: what the walk over a syntax tree asks of the front end.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "bindings/distribution.h"
#include "bindings/expr.h"
#include "bindings/kernel_scope.h"
#include "driver/kernel_draft.h"
#include "frontend/compound_update.h"
#include "frontend/report.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

using namespace frontend;
using namespace nb::literals;

/// An argument that may be anything, None included, so that the front end words the complaint.
const auto kAny = nb::arg().none();

Shape shape_of(const std::vector<int>& sizes) {
  return {static_cast<int>(sizes.size()), sizes.empty() ? 1 : sizes[0],
          sizes.size() < 2 ? 1 : sizes[1]};
}

/// `pieces` holds text, and pairs of a value and its format.
Report report_of(Session& s, const nb::list& pieces) {
  Report report;
  for (const nb::handle piece : pieces) {
    if (nb::isinstance<nb::str>(piece)) {
      const nb::bytes text(piece.attr("encode")("utf-8", "backslashreplace"));
      report.text({text.c_str(), text.size()});
    } else {
      report.value(s.value(nb::object(piece[0])), nb::cast<std::string>(piece[1]));
    }
  }
  return report;
}

Expr typed(Session& s, Scalar type, nb::handle object) {
  const Expr* expr = as_expr(object);
  if (expr == nullptr) return s.wrap(s.literal(type, object));
  if (expr->shape().rank != 0) {
    reject(ErrorKind::syntax, "ti.{0} takes one scalar; for {1}, write ti.cast(x, ti.{0})",
           name_of(type), describe(expr->shape()));
  }
  return s.wrap(cast(s.emitter, s.value(*expr), type));
}

Expr tensor(Session& s, nb::handle entries, std::optional<Scalar> type) {
  const bool is_array = as_expr(entries) == nullptr && nb::hasattr(entries, "tolist");
  const nb::object parts = is_array ? entries.attr("tolist")() : nb::borrow(entries);
  return s.wrap(stack(s.emitter, s.values(parts), type.value_or(Scalar::none)));
}

/// A Python integer too large for the default type can still bound a loop, even one that changes.
Tensor loop_bound(Session& s, nb::handle bound) {
  if (nb::isinstance<nb::int_>(bound)) return s.literal(Scalar::i64, bound);
  return s.value(as_expr(bound) != nullptr ? nb::borrow(bound) : bound.attr("as_whole_number")());
}

nb::list begin_for(Session& s, const nb::list& axes, const LoopOptions& options) {
  std::vector<Range> ranges;
  for (const nb::handle axis : axes) {
    Range range{loop_bound(s, axis[0]), loop_bound(s, axis[1])};
    if (nb::len(axis) > 2) range.step = loop_bound(s, axis[2]);
    ranges.push_back(std::move(range));
  }
  return s.wrap(s.control.begin_for(ranges, options));
}

void bind_operator_names(nb::module_& module) {
  nb::enum_<Unary> unaries(module, "Unary");
  nb::enum_<Binary> binaries(module, "Binary");
#define LY_UNARY(name, spelling) unaries.value(#name, Unary::name);
#define LY_BINARY(name, spelling) binaries.value(#name, Binary::name);
  LY_UNARY_OPERATORS(LY_UNARY)
  LY_BINARY_OPERATORS(LY_BINARY)
#undef LY_UNARY
#undef LY_BINARY
}

void bind_setup(nb::class_<Session>& type) {
  const auto construct = [](Session* s, driver::KernelDraft& draft, Scalar default_fp,
                            Scalar default_ip, bool fast_math, bool short_circuit, bool debug,
                            bool check_bounds, bool drops_stray_writes, bool trusts_indices) {
    new (s) Session(draft.ir(), {default_fp, default_ip, fast_math, short_circuit, debug,
                                 check_bounds, drops_stray_writes, trusts_indices});
  };
  type.def("__init__", construct, nb::keep_alive<1, 2>(), "draft"_a, "default_fp"_a, "default_ip"_a,
           "fast_math"_a, "short_circuit"_a, "debug"_a, "check_bounds"_a, "drops_stray_writes"_a,
           "trusts_indices"_a)
      .def("declare_results",
           [](Session& s, std::vector<Scalar> results) {
             ir::Kernel& kernel = s.emitter.kernel();
             kernel.scratch_bytes = std::ssize(results) * std::int64_t{sizeof(Bits)};
             kernel.results = std::move(results);
           })
      .def("add_location",
           [](Session& s, std::string file, int line, std::string function) {
             return s.emitter.add_location({std::move(file), line, std::move(function)});
           })
      .def("label_loop",
           [](Session& s, std::string name, int lanes) {
             SourceLocation named = s.emitter.where();
             named.loop_name = std::move(name);
             named.loop_lanes = lanes;
             s.emitter.ir().location = s.emitter.add_location(std::move(named));
           })
      .def("locate", [](Session& s, std::uint32_t location) { s.emitter.ir().location = location; })
      .def("size", [](Session& s) { return s.emitter.kernel().insts.size(); })
      .def("warnings", [](Session& s) {
        nb::list found;
        for (const auto& [text, where] : s.emitter.warnings()) {
          found.append(nb::make_tuple(text, where.file, where.line));
        }
        return found;
      });
}

void bind_values(nb::class_<Session>& type) {
  type.def("value", [](Session& s, nb::handle x) { return s.wrap(s.value(x)); }, kAny);
  type.def("typed", typed, nb::arg(), kAny);
  type.def("tensor", tensor, kAny, kAny);
  type.def("assemble", [](Session& s, Scalar to, const std::vector<int>& shape, nb::handle parts) {
    return s.wrap(assemble(s.emitter, to, shape_of(shape), s.values(parts)));
  });
  type.def("argument", [](Session& s, Scalar scalar, int slot) {
    return s.wrap(Tensor::scalar(scalar, s.emitter.ir().arg(scalar, slot)));
  });
  type.def("random", [](Session& s, Scalar scalar) {
    return s.wrap(Tensor::scalar(scalar, s.emitter.ir().random(scalar)));
  });
  type.def(
      "unary",
      [](Session& s, Unary op, nb::handle x) { return s.wrap(unary(s.emitter, op, s.value(x))); },
      nb::arg(), kAny);
  type.def(
      "binary",
      [](Session& s, Binary op, nb::handle x, nb::handle y) {
        const Tensor a = s.value(x);
        return s.wrap(binary(s.emitter, op, a, s.value(y)));
      },
      nb::arg(), kAny, kAny);
  for (const auto& [name, convert] : {std::pair{"cast", &cast}, {"bit_cast", &bit_cast}}) {
    const auto call = [convert = convert](Session& s, nb::handle x, Scalar to) {
      return s.wrap(convert(s.emitter, s.value(x), to));
    };
    type.def(name, call, kAny, nb::arg());
  }
  type.def("select", [](Session& s, const nb::tuple& operands) {
    const std::vector<Tensor> x = s.values(operands);
    return s.wrap(select(s.emitter, x.at(0), x.at(1), x.at(2)));
  });
  type.def("frexp", [](Session& s, const Expr& x) {
    const auto [mantissa, exponent] = frexp(s.emitter, s.value(x));
    return s.wrap({mantissa, exponent});
  });
  type.def("print",
           [](Session& s, const nb::list& pieces) { report_of(s, pieces).print(s.emitter); });
  type.def("fail",
           [](Session& s, const nb::list& pieces) { report_of(s, pieces).fail(s.emitter); });
  type.def("end_assertion", [](Session& s, const nb::list& pieces) {
    s.control.end_assertion(report_of(s, pieces));
  });
}

void bind_places(nb::class_<Session>& type) {
  type.def(
      "declare", [](Session& s, nb::handle x) { return s.wrap(declare(s.emitter, s.value(x))); },
      kAny);
  type.def(
      "store",
      [](Session& s, nb::handle target, nb::handle x) {
        store(s.emitter, s.place(target), s.value(x));
      },
      kAny, kAny);
  type.def(
      "atomic",
      [](Session& s, Binary op, nb::handle target, nb::handle x) {
        return s.wrap(atomic(s.emitter, op, s.place(target), s.value(x)));
      },
      nb::arg(), kAny, kAny);
  type.def(
      "update",
      [](Session& s, Binary op, nb::handle target, nb::handle x) {
        update(s.emitter, op, s.place(target), s.value(x));
      },
      nb::arg(), kAny, kAny);
  type.def(
      "update_by_product",
      [](Session& s, nb::handle target, nb::handle x) {
        update_by_product(s.emitter, s.place(target), s.value(x));
      },
      kAny, kAny);
  type.def(
      "exchange",
      [](Session& s, nb::handle target, nb::handle x, const nb::args& expected) {
        const auto wanted = expected.empty() ? std::nullopt : std::optional(s.value(expected[0]));
        return s.wrap(exchange(s.emitter, s.place(target), s.value(x), wanted));
      },
      kAny, kAny, "expected"_a);
  type.def("update_members", [](Session& s, const nb::list& triples, std::size_t start) {
    std::vector<MemberUpdate> members;
    for (const nb::handle each : triples) {
      members.push_back({s.place(each[0]), s.value(each[1]), s.value(each[2])});
    }
    update_members(s.emitter, members, start);
  });
  type.def("is_private", [](Session& s, const Expr& x) {
    return x.place() == nullptr || is_private(s.emitter, *x.place());
  });
  type.def("address_of",
           [](Session& s, nb::handle x) { return s.wrap(address_of(s.emitter, s.place(x))); });
  type.def(
      "element",
      [](Session& s, std::shared_ptr<const Container> container, nb::handle key) {
        return s.wrap(element(s.emitter, std::move(container), s.subscripts(key)));
      },
      nb::arg(), kAny);
  type.def("extents", [](Session& s, const Container& container) {
    nb::list found;
    for (int axis = 0; axis < container.access.rank; ++axis) {
      found.append(s.wrap(container.extent(s.emitter, axis)));
    }
    return found;
  });
}

void bind_control(nb::class_<Session>& type) {
  const std::pair<const char*, void (Control::*)()> steps[] = {
      {"begin_else", &Control::begin_else},
      {"end_if", &Control::end_if},
      {"begin_while", &Control::begin_while},
      {"end_loop", &Control::end_loop},
      {"break_loop", &Control::break_loop},
      {"continue_loop", &Control::continue_loop},
      {"end_scope", &Control::end_scope},
      {"begin_operand", &Control::begin_operand},
      {"begin_other_operand", &Control::begin_other_operand},
      {"abandon_conditional", &Control::abandon_conditional},
      {"begin_call", &Control::begin_call},
      {"end_body", &Control::end_body},
  };
  for (const auto& [name, step] : steps) {
    type.def(name, [step = step](Session& s) { (s.control.*step)(); });
  }
  for (const auto& [name, step] : {std::pair{"begin_if", &Control::begin_if},
                                   {"leave_unless", &Control::leave_unless},
                                   {"begin_assertion", &Control::begin_assertion}}) {
    type.def(
        name, [step = step](Session& s, nb::handle x) { (s.control.*step)(s.value(x)); }, kAny);
  }
  for (const auto& [name, step] : {std::pair{"return_", &Control::return_},
                                   {"return_from_call", &Control::return_from_call}}) {
    type.def(name, [step = step](Session& s, nb::handle x) { (s.control.*step)(s.values(x)); });
  }
  type.def("begin_scope", [](Session& s) { return s.control.begin_scope(); });
  type.def("leave_scope", [](Session& s, std::size_t number) { s.control.leave_scope(number); });
  type.def("at_top_level", [](Session& s) { return s.emitter.at_top_level(); });
  type.def("thread_index", [](Session& s) { return s.wrap(s.control.thread_index()); });
  type.def("begin_for", begin_for);
  type.def("begin_for_each",
           [](Session& s, const Container& container, const LoopOptions& options) {
             return s.wrap(s.control.begin_for(container, options));
           });
  // The operands were read in their own blocks, which may have closed since.
  static constexpr auto held = [](const Expr& x) { return std::get<Tensor>(x.content); };
  type.def("end_logical", [](Session& s, Binary op, const Expr& a, const Expr& b) {
    return s.wrap(s.control.end_logical(op, held(a), held(b)));
  });
  type.def("end_conditional",
           [](Session& s, const Expr& condition, const nb::list& a, const nb::list& b) {
             const auto all_held = [](const nb::list& values) {
               std::vector<Tensor> found;
               for (const nb::handle x : values) found.push_back(held(nb::cast<const Expr&>(x)));
               return found;
             };
             return s.wrap(s.control.end_conditional(held(condition), all_held(a), all_held(b)));
           });
  type.def("end_call", [](Session& s) { return s.wrap(s.control.end_call()); });
  type.def("declare_function", [](Session& s, std::string name, const std::vector<Scalar>& params,
                                  const std::vector<Scalar>& results) {
    return s.control.declare_function(std::move(name), params, results);
  });
  type.def("begin_function",
           [](Session& s, int function) { return s.wrap(s.control.begin_function(function)); });
  type.def("call", [](Session& s, int function, nb::handle scalars) {
    return s.wrap(s.control.call(function, s.values(scalars)));
  });
}

}  // namespace

void bind_emitter(nb::module_& module) {
  bind_operator_names(module);
  module.def("set_kernel_scope", [](bool is_in) { in_kernel_scope = is_in; });
  nb::class_<Container>(module, "KernelContainer")
      .def(nb::init<Access, std::string, bool, bool>(), "access"_a, "name"_a, "is_field"_a,
           "clamps"_a)
      .def_prop_ro("element", [](const Container& self) { return self.access.element; })
      .def_prop_ro("element_shape", [](const Container& self) { return self.access.element_shape; })
      .def_ro("name", &Container::name)
      .def_prop_ro("arrays",
                   [](const Container& self) {
                     std::vector<int> arrays;
                     for (const auto& each : self.access.components) arrays.push_back(each.array);
                     return arrays;
                   })
      .def_prop_ro("rank", [](const Container& self) { return self.access.rank; });
  nb::class_<LoopOptions>(module, "LoopOptions")
      .def(
          "__init__",
          [](LoopOptions* self, bool is_parallel, int max_threads, bool is_unordered) {
            new (self) LoopOptions{is_parallel, max_threads, {}, is_unordered};
          },
          "is_parallel"_a, "max_threads"_a = 0, "is_unordered"_a = false);
  nb::class_<Session> type(module, "Emitter");
  bind_setup(type);
  bind_values(type);
  bind_places(type);
  bind_control(type);
  bind_distribution(module);
}

}  // namespace ly::bindings
