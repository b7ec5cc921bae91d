// `_core.Expr`: the operators and methods of a kernel value.

#include "bindings/expr.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "bindings/hooks.h"
#include "frontend/algebra.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

using namespace frontend;
using namespace nb::literals;

struct Operator {
  std::string_view python;  ///< The name of the special method, without its underscores.
  std::string_view numpy;
  Binary op;
};

constexpr Operator kOperators[] = {
    {"add", "add", Binary::add},
    {"sub", "subtract", Binary::sub},
    {"mul", "multiply", Binary::mul},
    {"truediv", "divide", Binary::truediv},
    {"floordiv", "floor_divide", Binary::floordiv},
    {"mod", "remainder", Binary::mod},
    {"pow", "power", Binary::pow},
    {"lshift", "left_shift", Binary::lshift},
    {"rshift", "right_shift", Binary::rshift},
    {"and", "bitwise_and", Binary::bit_and},
    {"or", "bitwise_or", Binary::bit_or},
    {"xor", "bitwise_xor", Binary::bit_xor},
    {"eq", "equal", Binary::eq},
    {"ne", "not_equal", Binary::ne},
    {"lt", "less", Binary::lt},
    {"le", "less_equal", Binary::le},
    {"gt", "greater", Binary::gt},
    {"ge", "greater_equal", Binary::ge},
};

using Method = Tensor (*)(Emitter&, const Tensor&);
using PairMethod = Tensor (*)(Emitter&, const Tensor&, const Tensor&);
/// A kernel value, unless the other operand has had its say.
using Outcome = nb::typed<nb::object, Expr>;
using NormMethod = Tensor (*)(Emitter&, const Tensor&, const std::optional<Tensor>&);

Expr operate(Session& session, Binary op, nb::handle left, nb::handle right) {
  const Tensor a = session.value(left);
  return session.wrap(binary(session.emitter, op, a, session.value(right)));
}

/// What the other operand makes of an operator, if it is a complex number or has operators of its
/// own, as a struct may. Otherwise null.
nb::object overloaded(std::string_view name, nb::handle left, nb::handle right) {
  const auto is_plain = [](nb::handle x) {
    return as_expr(x) != nullptr || nb::isinstance<nb::int_>(x) || nb::isinstance<nb::float_>(x);
  };
  if (is_plain(left) && is_plain(right)) return {};
  const nb::object result = hook("apply_if_overloaded")(name, left, right);
  return result.is(Py_NotImplemented) ? nb::object() : result;
}

Expr part_of(const Expr& self, Selection selection) {
  Session& session = *self.session;
  if (const Place* place = self.place()) {
    return session.wrap(narrow(session.emitter, *place, std::move(selection)));
  }
  return session.wrap(take(session.emitter, std::get<Tensor>(self.content), selection));
}

Expr item(const Expr& self, std::span<const Subscript> subscripts) {
  self.session->check_usable(self);
  const Place* place = self.place();
  const Container* container = place != nullptr ? place->container.get() : nullptr;
  if (container != nullptr && container->access.element_shape.empty() && !subscripts.empty()) {
    reject(ErrorKind::index, "an element of '{}' is a scalar, so it takes no further index",
           container->name);
  }
  const bool clamps = container != nullptr && container->clamps;
  return part_of(self, subscript(self.session->emitter, self.shape(), subscripts, clamps));
}

/// The entries of a vector, or the rows of a matrix.
nb::list parts(const Expr& self) {
  const Shape shape = self.shape();
  if (shape.rank == 0) throw nb::type_error("a scalar has no entries to iterate over");
  nb::list found;
  for (std::int64_t row = 0; row < shape.rows; ++row) {
    const Subscript subscripts[] = {row, Slice{}};
    found.append(item(self, std::span(subscripts, static_cast<std::size_t>(shape.rank))));
  }
  return found;
}

Expr attribute(const Expr& self, std::string_view name) {
  if (swizzle_indices(name).empty()) {
    const std::string what = describe(self.type(), self.shape());
    throw nb::attribute_error(strf("{} has no attribute '{}'", what, name).c_str());
  }
  self.session->check_usable(self);
  return part_of(self, swizzle(self.session->emitter, self.shape(), name));
}

/// NumPy's scalars hand their operators over this way, and its functions end up here too.
nb::object numpy_function(const Expr& self, nb::handle function, nb::handle /*method*/,
                          const nb::args& operands, const nb::kwargs& /*options*/) {
  const auto name = nb::cast<std::string>(function.attr("__name__"));
  for (const Operator& entry : kOperators) {
    if (entry.numpy != name) continue;
    if (nb::object result = overloaded(entry.python, operands[0], operands[1])) return result;
    return nb::cast(operate(*self.session, entry.op, operands[0], operands[1]));
  }
  const nb::object advice = hook("counterpart")(name);
  reject(ErrorKind::type, "NumPy's {} cannot take a kernel value{}", name,
         nb::cast<std::string>(advice));
}

void bind_operators(nb::class_<Expr>& type) {
  for (const Operator& entry : kOperators) {
    for (const bool reflects : {false, true}) {
      if (reflects && entry.op >= Binary::eq) continue;
      const auto method = [&entry, reflects](nb::handle_t<Expr> self, nb::handle other) -> Outcome {
        const nb::handle left = reflects ? other : self;
        const nb::handle right = reflects ? self : other;
        if (nb::object result = overloaded(entry.python, left, right)) return result;
        return nb::cast(operate(*as_expr(self)->session, entry.op, left, right));
      };
      type.def(strf("__{}{}__", reflects ? "r" : "", entry.python).c_str(), method,
               "other"_a.none());
    }
  }
  for (const auto& [name, op] :
       {std::pair{"__neg__", Unary::neg}, {"__invert__", Unary::invert}, {"__abs__", Unary::abs}}) {
    type.def(name, [op = op](const Expr& self) {
      return self.session->wrap(unary(self.session->emitter, op, self.session->value(self)));
    });
  }
  type.def("__hash__", [](const Expr& self) { return reinterpret_cast<std::intptr_t>(&self); });
  type.def("__array_ufunc__", numpy_function);
}

void bind_methods(nb::class_<Expr>& type) {
  const std::pair<const char*, Method> methods[] = {
      {"transpose", transpose},
      {"trace", trace},
      {"determinant", determinant},
      {"inverse", inverse},
      {"sum", sum},
      {"any", any},
      {"all", all},
      {"norm_sqr", norm_sqr},
      {"min", [](Emitter& e, const Tensor& a) { return reduce(e, Binary::min, a); }},
      {"max", [](Emitter& e, const Tensor& a) { return reduce(e, Binary::max, a); }},
      {"__pos__", [](Emitter&, const Tensor& a) { return a; }},
      {"_zero", [](Emitter& e, const Tensor& a) { return filled(e, a.type, a.shape, 0); }},
  };
  for (const auto& [name, method] : methods) {
    type.def(name, [method = method](const Expr& self) {
      return self.session->wrap(method(self.session->emitter, self.session->value(self)));
    });
  }
  const std::pair<const char*, PairMethod> pair_methods[] = {
      {"dot", dot},
      {"cross", cross},
      {"outer_product", outer_product},
      {"__rmatmul__", [](Emitter& e, const Tensor& a, const Tensor& b) { return matmul(e, b, a); }},
  };
  for (const auto& [name, method] : pair_methods) {
    const auto call = [method = method](const Expr& self, nb::handle other) {
      Session& session = *self.session;
      const Tensor a = session.value(self);
      return session.wrap(method(session.emitter, a, session.value(other)));
    };
    type.def(name, call, "other"_a.none());
  }
  const auto product = [](nb::handle_t<Expr> self, nb::handle other) -> Outcome {
    if (nb::object result = overloaded("matmul", self, other)) return result;
    Session& session = *as_expr(self)->session;
    const Tensor a = session.value(self);
    return nb::cast(session.wrap(matmul(session.emitter, a, session.value(other))));
  };
  type.def("__matmul__", product, "other"_a.none());
  const std::pair<const char*, NormMethod> norms[] = {
      {"norm", norm}, {"norm_inv", norm_inv}, {"normalized", normalized}};
  for (const auto& [name, method] : norms) {
    const auto call = [method = method](const Expr& self, nb::handle eps) {
      Session& session = *self.session;
      const Tensor a = session.value(self);
      const auto term = eps.is_none() ? std::nullopt : std::optional(session.value(eps));
      return session.wrap(method(session.emitter, a, term));
    };
    type.def(name, call, "eps"_a = nb::none());
  }
  const auto convert = [](const Expr& self, nb::handle dtype) {
    const auto to = nb::cast<Scalar>(hook("resolve_dtype")(dtype).attr("scalar"));
    return self.session->wrap(cast(self.session->emitter, self.session->value(self), to));
  };
  type.def("cast", convert, "dtype"_a.none());
  const auto fill = [](nb::handle_t<Expr> self, nb::handle value) {
    Session& session = *as_expr(self)->session;
    store(session.emitter, session.place(self), session.value(value));
  };
  type.def("fill", fill, "val"_a.none());
}

int size_along(const Expr& self, int axis) {
  const Shape shape = self.shape();
  if (axis >= shape.rank) {
    reject(ErrorKind::compilation, "{} has no .{}", describe(shape), axis == 0 ? 'n' : 'm');
  }
  return axis == 0 ? shape.rows : shape.cols;
}

void bind_structure(nb::class_<Expr>& type) {
  type.def_prop_ro("n", [](const Expr& self) { return size_along(self, 0); })
      .def_prop_ro("m", [](const Expr& self) { return size_along(self, 1); })
      .def_prop_ro("_scalar", &Expr::type)
      .def_prop_ro("_is_place", [](const Expr& self) { return self.place() != nullptr; })
      .def("get_shape",
           [](const Expr& self) -> nb::object {
             const Shape shape = self.shape();
             if (shape.rank == 2) return nb::make_tuple(shape.rows, shape.cols);
             return shape.rank == 1 ? nb::object(nb::make_tuple(shape.rows)) : nb::tuple();
           })
      .def("is_tensor", [](const Expr& self) { return self.shape().rank > 0; })
      .def("is_struct", [](const Expr&) { return false; })
      .def("element_type", [](const Expr& self) { return hook("dtype_of_scalar")(self.type()); })
      .def("__len__", [](const Expr& self) { return size_along(self, 0); })
      .def("__iter__", [](const Expr& self) { return nb::iter(parts(self)); })
      .def("__getattr__", attribute)
      .def(
          "__getitem__",
          [](const Expr& self, nb::handle key) {
            return item(self, self.session->subscripts(key));
          },
          "key"_a.none())
      .def("__repr__", [](const Expr& self) {
        return strf("<kernel value: {}>", describe(self.type(), self.shape()));
      });
  for (const char* name : {"__bool__", "__index__", "__float__", "__round__", "__array__"}) {
    type.def(name, [](const Expr& self, const nb::args&, const nb::kwargs&) {
      reject(ErrorKind::type,
             "Python code that runs at compile time cannot know this kernel value ({}); use ti's "
             "functions on it, or make the Python function a @ti.func",
             describe(self.type(), self.shape()));
    });
  }
}

}  // namespace

void bind_expr(nb::module_& module) {
  nb::class_<Expr> type(module, "Expr");
  bind_operators(type);
  bind_methods(type);
  bind_structure(type);
  module.def("swizzle_indices", swizzle_indices);
}

}  // namespace ly::bindings
