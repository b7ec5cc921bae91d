#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "bindings/expr.h"
#include "bindings/hooks.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

using frontend::Place;
using frontend::reject;
using frontend::Tensor;

bool is_sequence(nb::handle object) {
  return nb::isinstance<nb::list>(object) || nb::isinstance<nb::tuple>(object);
}

bool is_number(nb::handle object) {
  return nb::isinstance<nb::int_>(object) || nb::isinstance<nb::float_>(object);
}

/// A NumPy scalar as a number, a Python matrix as lists, or a captured number that changes as a
/// kernel value, of `type` if there is one. Raises for what is no value at all.
nb::object plain_data(nb::handle object, std::optional<Scalar> type = std::nullopt) {
  return hook("plain_data")(object, type);
}

std::optional<Bits> bits_if_fits(Scalar type, nb::handle integer) {
  std::uint64_t large = 0;
  if (type == Scalar::u64) return nb::try_cast(integer, large) ? large : std::optional<Bits>{};
  std::int64_t number = 0;
  if (!nb::try_cast(integer, number)) return std::nullopt;
  const Bits bits = bits_of_integer(type, number);
  return integer_value(type, bits) == number ? bits : std::optional<Bits>{};
}

[[noreturn]] void reject_integer(Scalar type, nb::handle integer) {
  const std::string text = nb::str(integer).c_str();
  for (const Scalar wider : {Scalar::i32, Scalar::u32, Scalar::i64, Scalar::u64}) {
    if (bits_if_fits(wider, integer)) {
      reject(ErrorKind::type, "{0} does not fit in {1}; give it a type, as in ti.{2}({0})", text,
             name_of(type), name_of(wider));
    }
  }
  reject(ErrorKind::type, "{} does not fit in any integer type", text);
}

std::optional<std::int64_t> slice_bound(nb::handle bound) {
  if (bound.is_none()) return std::nullopt;
  std::int64_t number = 0;
  if (as_expr(bound) != nullptr || !nb::try_cast(bound, number)) {
    reject(ErrorKind::compilation, "the bounds of a slice must be integers known at compile time");
  }
  return number;
}

}  // namespace

Scalar Expr::type() const {
  return std::visit([](const auto& held) { return held.type; }, content);
}

frontend::Shape Expr::shape() const {
  return place() != nullptr ? place()->shape() : std::get<Tensor>(content).shape;
}

const Expr* as_expr(nb::handle object) {
  static const nb::handle type = nb::type<Expr>();
  return object.type().is(type) ? nb::inst_ptr<Expr>(object) : nullptr;
}

nb::object Session::self() {
  if (!self_.is_valid()) self_ = nb::find(*this);
  return nb::borrow(self_);
}

Expr Session::wrap(Tensor value) { return {self(), this, emitter.current(), std::move(value)}; }

Expr Session::wrap(Place place) { return {self(), this, emitter.current(), std::move(place)}; }

nb::list Session::wrap(const std::vector<Tensor>& values) {
  nb::list wrapped;
  for (const Tensor& value : values) wrapped.append(wrap(value));
  return wrapped;
}

void Session::check_usable(const Expr& expr) const {
  if (expr.session != this || emitter.current() == 0) {
    reject(ErrorKind::compilation, "a kernel value was kept and used outside its kernel");
  }
  const Place* place = expr.place();
  const bool is_variable = place != nullptr && place->variable != nullptr && place->is_whole;
  if (!is_variable && !emitter.sees(expr.region)) {
    reject(ErrorKind::compilation,
           "a value is used outside the block that computed it; assign it to a variable that is "
           "declared before the block");
  }
}

Tensor Session::literal(Scalar type, nb::handle number) {
  if (!is_number(number)) {
    const nb::object plain = plain_data(number, type);
    if (const Expr* changing = as_expr(plain)) return value(*changing);
    if (!is_number(plain)) reject(ErrorKind::syntax, "ti.{} takes one scalar", name_of(type));
    return literal(type, plain);
  }
  ir::Builder& ir = emitter.ir();
  if (is_float(type)) return Tensor::scalar(type, ir.real(type, nb::cast<double>(number)));
  if (nb::isinstance<nb::float_>(number)) {
    reject(ErrorKind::type,
           "{0} is not a literal of {1}; to truncate it, write ti.cast({0}, ti.{1})",
           nb::str(number).c_str(), name_of(type));
  }
  const std::optional<Bits> bits = bits_if_fits(type, number);
  if (!bits) reject_integer(type, number);
  return Tensor::scalar(type, ir.constant(type, *bits));
}

Tensor Session::value(const Expr& expr) {
  check_usable(expr);
  return expr.place() != nullptr ? load(emitter, *expr.place()) : std::get<Tensor>(expr.content);
}

Tensor Session::value(nb::handle object) {
  if (const Expr* expr = as_expr(object)) return value(*expr);
  if (nb::isinstance<nb::bool_>(object)) return literal(Scalar::u1, object);
  if (nb::isinstance<nb::int_>(object)) return literal(emitter.options().default_ip, object);
  if (nb::isinstance<nb::float_>(object)) return literal(emitter.options().default_fp, object);
  if (is_sequence(object)) return stack(emitter, values(object));
  return value(plain_data(object));
}

std::vector<Tensor> Session::values(nb::handle iterable) {
  if (Py_EnterRecursiveCall(" in a list that holds itself") != 0) throw nb::python_error();
  struct Leave {
    ~Leave() { Py_LeaveRecursiveCall(); }
  } const leave;
  std::vector<Tensor> converted;
  for (const nb::handle item : iterable) converted.push_back(value(item));
  return converted;
}

const Place& Session::place(nb::handle object) const {
  const Expr* expr = as_expr(object);
  if (expr == nullptr || expr->place() == nullptr) {
    reject(ErrorKind::syntax,
           "this cannot be assigned: it is not a variable, or an element of a field or an array");
  }
  check_usable(*expr);
  return *expr->place();
}

void Session::add_subscripts(nb::handle key, std::vector<frontend::Subscript>& found) {
  std::int64_t number = 0;
  if (const Expr* expr = as_expr(key)) {
    const Tensor index = value(*expr);
    for (int k = 0; k < index.shape.size(); ++k) found.emplace_back(index.entry(k));
  } else if (nb::isinstance<nb::int_>(key) && nb::try_cast(key, number)) {
    found.emplace_back(number);
  } else if (is_number(key)) {
    found.emplace_back(value(key));
  } else if (is_sequence(key)) {
    for (const nb::handle item : key) add_subscripts(item, found);
  } else if (nb::isinstance<nb::slice>(key)) {
    found.emplace_back(frontend::Slice{slice_bound(key.attr("start")),
                                       slice_bound(key.attr("stop")),
                                       slice_bound(key.attr("step"))});
  } else if (!key.is_none()) {
    add_subscripts(plain_data(key), found);
  }
}

std::vector<frontend::Subscript> Session::subscripts(nb::handle key) {
  std::vector<frontend::Subscript> found;
  add_subscripts(key, found);
  return found;
}

}  // namespace ly::bindings
