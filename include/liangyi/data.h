#pragma once

// Fields, and a kernel's array parameters.

#include <functional>
#include <numeric>

#include "liangyi/values.h"

namespace liangyi {
namespace detail {

template <class T, int N>
Argument argument_of(const View<T, N>& view) {
  return {view.data, view.shape.data(), view.strides.data()};
}

/// Indexing, for a `Self` that has a `node()`.
template <class Self, class T, int N>
class Indexed {
 public:
  static constexpr int rank = N;
  using Result = std::conditional_t<std::is_const_v<T>, Value<std::remove_const_t<T>>,
                                    Ref<std::remove_const_t<T>>>;

  /// In a kernel. It takes an integer for each axis, or a vector of them.
  template <class... Rest>
  Result operator()(std::type_identity_t<Index<N - int{sizeof...(Rest)}>> first,
                    const Rest&... rest) const {
    static_assert(((Integers<Rest> && OfRank<Rest, 0>) && ...), "an index must be an integer");
    return at(
        {first.node, node_as<std::conditional_t<Number<Rest>, int, ScalarOf<Rest>>>(rest)...});
  }
  Result operator()(Where where = Where::current()) const
    requires(N == 0)
  {
    locate(where);
    return at({});
  }

 private:
  Result at(List<Node> indices) const {
    const Node place = subscript(static_cast<const Self&>(*this).node(), indices);
    return Result(std::is_const_v<T> ? read(place) : place);
  }
};

}  // namespace detail

/// A kernel's parameter, for which the caller passes a `View<T, N>`. A const `T` is only read.
template <class T, int N>
  requires Element<std::remove_const_t<T>>
class Array : public detail::Indexed<Array<T, N>, T, N> {
 public:
  explicit Array(detail::Node node) : node_(node) {}

  Int extent(int axis, detail::Where where = detail::Where::current()) const {
    detail::locate(where);
    return Int(detail::extent(node_, axis));
  }

  detail::Node node() const { return node_; }

 private:
  detail::Node node_;
};

/// An array that a program owns and kernels capture. Copies of a `Field` share its memory.
template <Element T, int N>
class Field : public detail::Indexed<Field<T, N>, T, N> {
 public:
  explicit Field(std::shared_ptr<detail::FieldData> data) : data_(std::move(data)) {}

  Shape<N> shape(detail::Where where = detail::Where::current()) const {
    const detail::Extents extents = detail::shape_of(*data_, where);
    Shape<N> shape{};
    for (int axis = 0; axis < N; ++axis) shape[axis] = extents[axis];
    return shape;
  }

  // Outside kernels. Arrays have the field's shape and start at its lowest index.

  /// Of a sparse field, only the active cells.
  void fill(const T& value, detail::Where where = detail::Where::current()) const {
    detail::fill(*data_, &value, where);
  }
  /// Activates every cell of a sparse field.
  void write(View<const T, N> from, detail::Where where = detail::Where::current()) const {
    detail::transfer(*data_, detail::argument_of(from), true, where);
  }
  /// Skips the inactive cells of a sparse field.
  void read(View<T, N> to, detail::Where where = detail::Where::current()) const {
    detail::transfer(*data_, detail::argument_of(to), false, where);
  }
  /// In row-major order.
  std::vector<T> to_vector(detail::Where where = detail::Where::current()) const
    requires(!std::same_as<T, bool>)
  {
    const Shape<N> extents = shape(where);
    std::vector<T> all(
        std::reduce(extents.begin(), extents.end(), std::int64_t{1}, std::multiplies()));
    read({all.data(), extents}, where);
    return all;
  }

  detail::Node node() const { return detail::array_of(*data_); }
  const detail::FieldData& data() const { return *data_; }

 private:
  std::shared_ptr<detail::FieldData> data_;
};

}  // namespace liangyi
