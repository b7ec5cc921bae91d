#pragma once

// Branches and loops that a kernel takes when it runs. C++'s own run once, while it is made, so
// they unroll and specialise.

#include "liangyi/data.h"

namespace liangyi {

/// The integers from `begin` up to `end`. One bound alone is the end.
struct Range {
  template <detail::Fits<int> End>
  Range(const End& end) : begin(0), end(end) {}
  explicit Range(const Int& begin, const Int& end) : begin(begin), end(end) {}

  Int begin;
  Int end;
};

namespace detail {

/// A `return` would not leave the kernel, so a lambda that gives a value is a mistake.
template <class Body, class... Indices>
concept Statements = std::is_void_v<std::invoke_result_t<const Body&, Indices...>>;

template <std::size_t>
using IndexOfAxis = Int;

/// Calls a body that takes an `Int` for each axis, or one vector.
template <class Body, std::size_t... K>
void call_body(const Body& body, [[maybe_unused]] const Node* indices, std::index_sequence<K...>) {
  if constexpr (std::invocable<Body, IndexOfAxis<K>...>) {
    static_assert(Statements<Body, IndexOfAxis<K>...>);
    body(Int(indices[K])...);
  } else {
    static_assert(Statements<Body, Value<Vector<int, sizeof...(K)>>>);
    body(Value<Vector<int, sizeof...(K)>>(Int(indices[K])...));
  }
}

template <int N, class Body>
LoopBody with_indices(const Body& body) {
  return [&](const Node* indices) { call_body(body, indices, std::make_index_sequence<N>()); };
}

template <bool IsParallel>
struct For {
  /// A template, so that `{n, m}` is two ranges and never one.
  template <std::convertible_to<Range> One, class Body>
  void operator()(const One& one, const Body& body, Where where = Where::current()) const {
    const Range range = one;
    over<1>(&range, body, where);
  }

  template <int N, class Body>
  void operator()(const Range (&ranges)[N], const Body& body,
                  Where where = Where::current()) const {
    over<N>(ranges, body, where);
  }

  template <class Self, class T, int N, class Body>
  void operator()(const Indexed<Self, T, N>& array, const Body& body,
                  Where where = Where::current()) const {
    locate(where);
    loop_over(IsParallel, static_cast<const Self&>(array).node(), with_indices<N>(body));
  }

 private:
  template <int N, class Body>
  static void over(const Range* ranges, const Body& body, Where where) {
    locate(where);
    std::vector<Node> bounds;
    for (const Range& range : std::span(ranges, N)) {
      bounds.insert(bounds.end(), {range.begin.node(), range.end.node()});
    }
    loop(IsParallel, bounds, with_indices<N>(body));
  }
};

template <class X>
Piece piece_of(const X& x) {
  if constexpr (Operand<X>) {
    return {.node = node_of(x)};
  } else {
    return {.text = x};
  }
}

}  // namespace detail

/// Each takes a range, a list of them, a field or an array, and then the body. Inside another loop,
/// `parallel_for` is serial.
inline constexpr detail::For<true> parallel_for;
inline constexpr detail::For<false> serial_for;

void if_(detail::Located<bool> condition, const detail::Statements auto& then) {
  detail::branch(condition.node, std::cref(then), {});
}

void if_(detail::Located<bool> condition, const detail::Statements auto& then,
         const detail::Statements auto& otherwise) {
  detail::branch(condition.node, std::cref(then), std::cref(otherwise));
}

void while_(const std::invocable auto& condition, const detail::Statements auto& body,
            detail::Where where = detail::Where::current()) {
  detail::locate(where);
  detail::loop_while([&] { return Bool(condition()).node(); }, std::cref(body));
}

inline void break_(detail::Where where = detail::Where::current()) {
  detail::locate(where);
  detail::leave(true);
}

inline void continue_(detail::Where where = detail::Where::current()) {
  detail::locate(where);
  detail::leave(false);
}

/// Writes text and values to standard output, and ends the line.
template <class... X>
void print(const X&... pieces) {
  detail::print({detail::piece_of(pieces)...});
}

/// Unless the condition holds, the launch throws an `Error` with this message once it has ended.
template <class... X>
void check(detail::Located<bool> condition, const X&... message) {
  detail::check(condition.node, {detail::piece_of(message)...});
}

}  // namespace liangyi
