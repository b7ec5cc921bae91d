#pragma once

// Values that exist when a kernel runs, the places that hold them, and their operators.

#include <utility>

#include "liangyi/calls.h"

namespace liangyi {

template <Element T>
class Value;
template <Element T>
class Var;
template <Element T>
class Ref;

namespace detail {

template <class T>
T element_of(const Value<T>&);
template <Element T>
T element_of(const T&);

template <class X>
using ElementOf = decltype(element_of(std::declval<const X&>()));
template <class X>
using ScalarOf = EntryOf<ElementOf<X>>;

/// A kernel's value, or a constant from the host.
template <class X>
concept Operand = requires { typename ElementOf<X>; };
template <class X>
concept KernelValue = Operand<X> && !Element<X>;
template <class X>
concept Integers = Operand<X> && std::integral<ScalarOf<X>>;
template <class X>
concept Reals = KernelValue<X> && Real<ScalarOf<X>>;
template <class X, int Rank>
concept OfRank = Operand<X> && type_of<ElementOf<X>>.rank == Rank;

/// A float beats an integer, then the wider wins, then the unsigned. A plain number takes the type
/// of the other operand where it can, so that `0.5 * x` keeps a float a float.
template <class A, class B>
constexpr auto common_scalar() {
  using S = ScalarOf<A>;
  using T = ScalarOf<B>;
  if constexpr (Real<S> != Real<T>) {
    return std::conditional_t<Real<S>, S, T>{};
  } else if constexpr (Number<A> != Number<B> && !std::same_as<S, T>) {
    using Other = std::conditional_t<Number<A>, T, S>;
    return std::conditional_t<(sizeof(Other) < 4 && !Real<Other>), int, Other>{};
  } else if constexpr (std::same_as<S, bool> || std::same_as<T, bool>) {
    return std::conditional_t<std::same_as<S, bool>, T, S>{};
  } else if constexpr (sizeof(S) != sizeof(T)) {
    return std::conditional_t<(sizeof(S) > sizeof(T)), S, T>{};
  } else {
    return std::conditional_t<std::is_signed_v<S>, T, S>{};
  }
}

template <class A, class B>
concept SameShape = std::same_as<With<ElementOf<A>, int>, With<ElementOf<B>, int>>;
template <class A, class B>
concept Broadcast = Operand<A> && Operand<B> && (OfRank<A, 0> || OfRank<B, 0> || SameShape<A, B>);
/// Operands of a kernel's operation, entry by entry.
template <class A, class B>
concept Pair = Broadcast<A, B> && (KernelValue<A> || KernelValue<B>);
template <class A, class B>
concept IntegerPair = Pair<A, B> && Integers<A> && Integers<B>;

template <class A, class B>
using CommonScalar = decltype(common_scalar<A, B>());
template <class A, class B>
using Common = With<ElementOf<std::conditional_t<OfRank<A, 0>, B, A>>, CommonScalar<A, B>>;

/// Becomes a `T` without `cast`: it is not narrowed, unless it is a plain number of the same kind.
template <class X, class T>
concept Fits =
    Operand<X> && (OfRank<X, 0> || SameShape<X, T>) &&
    (Number<X> ? Real<EntryOf<T>> || std::integral<X>
               : scalar_code<CommonScalar<X, Vector<EntryOf<T>, 1>>>() == type_of<T>.scalar);

/// Converted to have entries of the type `S`.
template <class S, Operand X>
Node node_as(const X& x) {
  if constexpr (Element<X>) {
    return constant(scalar_code<S>(), type_of<X>, &x);
  } else {
    return apply("cast", scalar_code<S>(), {x.node()});
  }
}

template <Operand X>
Node node_of(const X& x) {
  return node_as<ScalarOf<X>>(x);
}

/// An operand that also notes the caller's line, where an operator can have no default argument.
template <class T>
struct Located {
  template <Fits<T> X>
  Located(const X& x, Where where = Where::current())
      : node((locate(where), node_as<EntryOf<T>>(x))) {}

  Node node;
};

/// The same, of any type.
struct AnyValue {
  template <Operand X>
  AnyValue(const X& x, Where where = Where::current()) : node((locate(where), node_of(x))) {}

  Node node;
};

/// `N` indices: an integer, or a vector of them.
template <int N>
struct Index {
  template <Integers X>
    requires(type_of<ElementOf<X>>.rank < 2 && type_of<ElementOf<X>>.rows == N)
  Index(const X& x, Where where = Where::current())
      : node((locate(where), node_as<std::conditional_t<Number<X>, int, ScalarOf<X>>>(x))) {}

  Node node;
};

template <class T, class... X>
Value<T> applied(std::string_view operation, const X&... operands) {
  return Value<T>(apply(operation, type_of<T>.scalar, {node_of(operands)...}));
}

template <class T, class A, class B>
Value<T> combined(std::string_view operation, const A& a, const B& b) {
  using S = CommonScalar<A, B>;
  return Value<T>(apply(operation, type_of<T>.scalar, {node_as<S>(a), node_as<S>(b)}));
}

}  // namespace detail

/// A number, a vector or a matrix that a kernel computes. It never changes.
template <Element T>
class Value {
 public:
  using Entry = detail::EntryOf<T>;

  explicit Value(detail::Node node) : node_(node) {}
  Value(const Value& other) : node_(detail::read(other.node_)) {}

  /// One scalar stands for every entry.
  template <detail::Fits<T> X>
  Value(const X& x) : node_(detail::assemble(detail::type_of<T>, {detail::node_as<Entry>(x)})) {}

  /// From each entry, row by row.
  template <detail::Fits<Entry>... X>
    requires(sizeof...(X) > 1 && sizeof...(X) * sizeof(Entry) == sizeof(T))
  Value(const X&... x)
      : node_(detail::assemble(detail::type_of<T>, {detail::node_as<Entry>(x)...})) {}

  /// What must change is a `Var`.
  void operator=(const Value&) = delete;

  Value<Entry> operator[](detail::Index<1> k) const
    requires detail::OfRank<T, 1>
  {
    return Value<Entry>(detail::read(detail::subscript(node_, {k.node})));
  }
  Value<Entry> operator()(detail::Index<1> row, detail::Index<1> col) const
    requires detail::OfRank<T, 2>
  {
    return Value<Entry>(detail::read(detail::subscript(node_, {row.node, col.node})));
  }

  detail::Node node() const { return node_; }

 private:
  detail::Node node_;
};

using Bool = Value<bool>;
using Int = Value<int>;
using Float = Value<float>;
using Double = Value<double>;

/// An element of a field or an array, or an entry of a variable. It can be assigned where it is
/// written; once it has a name, as in `auto old = x(i)`, it is the value that was there.
template <Element T>
class Ref : public Value<T> {
 public:
  using Entry = detail::EntryOf<T>;

  explicit Ref(detail::Node place) : Value<T>(detail::read(place)), place_(place) {}
  Ref(const Ref&) = default;

  void operator=(detail::Located<T> value) && { detail::store(place_, value.node); }
  void operator=(const Ref& other) && { detail::store(place_, other.node()); }

  Ref<Entry> operator[](detail::Index<1> k) &&
    requires detail::OfRank<T, 1>
  {
    return Ref<Entry>(detail::subscript(place_, {k.node}));
  }
  Ref<Entry> operator()(detail::Index<1> row, detail::Index<1> col) &&
    requires detail::OfRank<T, 2>
  {
    return Ref<Entry>(detail::subscript(place_, {row.node, col.node}));
  }
  Value<Entry> operator[](detail::Index<1> k) const& { return Value<T>::operator[](k); }
  Value<Entry> operator()(detail::Index<1> row, detail::Index<1> col) const& {
    return Value<T>::operator()(row, col);
  }

  detail::Node place() const { return place_; }

 private:
  detail::Node place_;
};

/// A kernel's variable. One that is declared outside a parallel loop is shared by its iterations.
template <Element T>
class Var : public Value<T> {
 public:
  using Entry = detail::EntryOf<T>;

  Var() : Var(Entry{}) {}
  Var(const Var& other) : Value<T>(detail::declare(other.node())) {}
  template <detail::Operand... X>
    requires(sizeof...(X) > 0 && std::constructible_from<Value<T>, const X&...>)
  Var(const X&... initial) : Value<T>(detail::declare(Value<T>(initial...).node())) {}

  void operator=(detail::Located<T> value) { detail::store(place(), value.node); }
  /// A template, so that `v = 1` does not make a variable on the way.
  template <std::same_as<Var> Same>
  void operator=(const Same& other) {
    detail::store(place(), other.node());
  }
  void operator=(const volatile Var&) = delete;

  using Value<T>::operator[];
  using Value<T>::operator();
  Ref<Entry> operator[](detail::Index<1> k)
    requires detail::OfRank<T, 1>
  {
    return Ref<Entry>(detail::subscript(place(), {k.node}));
  }
  Ref<Entry> operator()(detail::Index<1> row, detail::Index<1> col)
    requires detail::OfRank<T, 2>
  {
    return Ref<Entry>(detail::subscript(place(), {row.node, col.node}));
  }

  detail::Node place() const { return this->node(); }
};

template <detail::Operand X>
Var(const X&) -> Var<detail::ElementOf<X>>;

namespace detail {

template <class P>
concept Assignable = std::same_as<P, Var<ElementOf<P>>&> || std::same_as<P, Ref<ElementOf<P>>>;

}  // namespace detail

// Updates are atomic wherever another iteration can reach the place. Functions give the old value.

#define LIANGYI_ATOMIC(function, operation)                                      \
  template <detail::Assignable P, class T = detail::ElementOf<P>>                \
  Value<T> function(P&& place, std::type_identity_t<detail::Located<T>> value) { \
    return Value<T>(detail::update(operation, place.place(), value.node));       \
  }
#define LIANGYI_UPDATE(symbol, function, operation)                              \
  LIANGYI_ATOMIC(function, operation)                                            \
  template <detail::Assignable P>                                                \
  void operator symbol(P&& place, detail::Located<detail::ElementOf<P>> value) { \
    detail::update(operation, place.place(), value.node);                        \
  }
LIANGYI_UPDATE(+=, atomic_add, "add")
LIANGYI_UPDATE(-=, atomic_sub, "sub")
LIANGYI_UPDATE(*=, atomic_mul, "mul")
LIANGYI_UPDATE(&=, atomic_and, "bit_and")
LIANGYI_UPDATE(|=, atomic_or, "bit_or")
LIANGYI_UPDATE(^=, atomic_xor, "bit_xor")
LIANGYI_ATOMIC(atomic_min, "min")
LIANGYI_ATOMIC(atomic_max, "max")
#undef LIANGYI_UPDATE
#undef LIANGYI_ATOMIC

template <detail::Assignable P, class T = detail::ElementOf<P>>
Value<T> atomic_exchange(P&& place, std::type_identity_t<detail::Located<T>> value) {
  return Value<T>(detail::exchange(place.place(), value.node));
}

/// Stores each entry of `value` where the place has the bits of `expected`.
template <detail::Assignable P, class T = detail::ElementOf<P>>
Value<T> atomic_cas(P&& place, std::type_identity_t<detail::Located<T>> expected,
                    std::type_identity_t<detail::Located<T>> value) {
  return Value<T>(detail::compare_and_swap(place.place(), expected.node, value.node));
}

// All work entry by entry, and a scalar stands for every entry.

#define LIANGYI_BINARY(name, operation, Operands, Result)                                 \
  template <class A, class B>                                                             \
    requires detail::Operands<A, B>                                                       \
  auto name(const A& a, const B& b) {                                                     \
    return detail::combined<detail::With<detail::Common<A, B>, Result>>(operation, a, b); \
  }
#define LIANGYI_COMMON detail::EntryOf<decltype(detail::Common<A, B>())>
LIANGYI_BINARY(operator+, "add", Pair, LIANGYI_COMMON)
LIANGYI_BINARY(operator-, "sub", Pair, LIANGYI_COMMON)
LIANGYI_BINARY(operator*, "mul", Pair, LIANGYI_COMMON)
/// Integers are truncated, as in C++. `floor_div` and `mod` round down, as in Python.
LIANGYI_BINARY(operator/, "raw_div", Pair, LIANGYI_COMMON)
LIANGYI_BINARY(operator%, "raw_mod", IntegerPair, LIANGYI_COMMON)
LIANGYI_BINARY(floor_div, "floordiv", Pair, LIANGYI_COMMON)
LIANGYI_BINARY(mod, "mod", Pair, LIANGYI_COMMON)
LIANGYI_BINARY(min, "min", Pair, LIANGYI_COMMON)
LIANGYI_BINARY(max, "max", Pair, LIANGYI_COMMON)
LIANGYI_BINARY(operator&, "bit_and", IntegerPair, LIANGYI_COMMON)
LIANGYI_BINARY(operator|, "bit_or", IntegerPair, LIANGYI_COMMON)
LIANGYI_BINARY(operator^, "bit_xor", IntegerPair, LIANGYI_COMMON)
LIANGYI_BINARY(operator<<, "lshift", IntegerPair, LIANGYI_COMMON)
LIANGYI_BINARY(operator>>, "rshift", IntegerPair, LIANGYI_COMMON)
LIANGYI_BINARY(operator==, "eq", Pair, bool)
LIANGYI_BINARY(operator!=, "ne", Pair, bool)
LIANGYI_BINARY(operator<, "lt", Pair, bool)
LIANGYI_BINARY(operator<=, "le", Pair, bool)
LIANGYI_BINARY(operator>, "gt", Pair, bool)
LIANGYI_BINARY(operator>=, "ge", Pair, bool)
#undef LIANGYI_COMMON
#undef LIANGYI_BINARY

template <detail::Assignable P>
void operator/=(P&& place, detail::Located<detail::ElementOf<P>> divisor) {
  detail::divide(place.place(), divisor.node);
}

template <class T>
Value<T> operator-(const Value<T>& a) {
  return detail::applied<T>("neg", a);
}

template <detail::Integers T>
Value<T> operator~(const Value<T>& a) {
  return detail::applied<T>("invert", a);
}

template <detail::Integers T>
auto operator!(const Value<T>& a) {
  return detail::applied<detail::With<T, bool>>("logical_not", a);
}

// An operator of C++ cannot skip an operand, so the second is a lambda: `i < n && [&] { return
// x(i) > 0; }`. Where both may be evaluated, use `&` and `|`.

template <std::invocable Second>
Bool operator&&(const Bool& first, const Second& second) {
  return Bool(detail::short_circuit(false, first.node(), [&] { return Bool(second()).node(); }));
}

template <std::invocable Second>
Bool operator||(const Bool& first, const Second& second) {
  return Bool(detail::short_circuit(true, first.node(), [&] { return Bool(second()).node(); }));
}

/// Both `a` and `b` have been computed; to skip one, use `if_`.
template <detail::KernelValue Condition, class A, class B>
  requires std::same_as<detail::ScalarOf<Condition>, bool> && detail::Broadcast<A, B> &&
           detail::Broadcast<Condition, detail::Common<A, B>>
auto select(const Condition& condition, const A& a, const B& b) {
  using S = detail::CommonScalar<A, B>;
  using T = detail::With<detail::Common<Condition, detail::Common<A, B>>, S>;
  return Value<T>(detail::apply("select", detail::scalar_code<S>(),
                                {condition.node(), detail::node_as<S>(a), detail::node_as<S>(b)}));
}

template <Number S, class T>
auto cast(const Value<T>& a) {
  return Value<detail::With<T, S>>(detail::node_as<S>(a));
}

template <Number S, class T>
  requires(sizeof(S) == sizeof(detail::EntryOf<T>))
auto bit_cast(const Value<T>& a) {
  return detail::applied<detail::With<T, S>>("bit_cast", a);
}

}  // namespace liangyi
