#pragma once

// Liangyi from C++. This is the one header to include.

#include <functional>
#include <string>
#include <tuple>

#include "liangyi/control.h"
#include "liangyi/data.h"
#include "liangyi/maths.h"
#include "liangyi/nodes.h"

namespace liangyi {

template <class Signature>
class Kernel;

/// It compiles when it is first called. Any thread may call it, and it keeps its fields alive.
template <class Result, class... Arguments>
class Kernel<Result(Arguments...)> {
 public:
  explicit Kernel(std::shared_ptr<detail::KernelData> data) : data_(std::move(data)) {}

  Result operator()(const Arguments&... arguments,
                    detail::Where where = detail::Where::current()) const {
    if constexpr (std::is_void_v<Result>) {
      detail::launch(*data_, {passed(arguments)...}, nullptr, where);
    } else {
      Result result{};
      detail::launch(*data_, {passed(arguments)...}, &result, where);
      return result;
    }
  }

 private:
  template <class T>
  static detail::Argument passed(const T& argument) {
    if constexpr (Element<T>) {
      return {&argument};
    } else {
      return detail::argument_of(argument);
    }
  }

  std::shared_ptr<detail::KernelData> data_;
};

namespace detail {

template <class P>
struct Parameter {
  static_assert(sizeof(P) == 0, "a kernel's parameter must be a Value<T> or an Array<T, N>");
};

template <class T>
struct Parameter<Value<T>> {
  using Passed = T;
  static Value<T> declare() { return Value<T>(parameter(type_of<T>)); }
};

template <class T, int N>
struct Parameter<Array<T, N>> {
  using Passed = View<T, N>;
  static Array<T, N> declare() {
    return Array<T, N>(array_parameter(type_of<std::remove_const_t<T>>, N));
  }
};

template <class R, class... P>
auto kernel_from(ProgramData& program, std::string name, const std::function<R(P...)>& body,
                 Where where) {
  const auto run = [&] {
    // Braces declare the parameters from left to right.
    std::tuple<std::decay_t<P>...> parameters{Parameter<std::decay_t<P>>::declare()...};
    if constexpr (std::is_void_v<R>) {
      std::apply(body, parameters);
      return Node{};
    } else {
      return node_of(std::apply(body, parameters));
    }
  };
  auto data = make_kernel(program, std::move(name), run, where);
  if constexpr (std::is_void_v<R>) {
    return Kernel<void(typename Parameter<std::decay_t<P>>::Passed...)>(std::move(data));
  } else {
    return Kernel<ElementOf<R>(typename Parameter<std::decay_t<P>>::Passed...)>(std::move(data));
  }
}

}  // namespace detail

/// A back end with its threads and memory, which lasts as long as any of its fields and kernels.
/// One thread at a time may declare things in it.
class Program {
 public:
  using Where = detail::Where;

  explicit Program(const Options& options = {}, Where where = Where::current())
      : data_(detail::open(options, where)) {}

  /// A dense, row-major field of zeros, as in `field<float>({n, m})`.
  template <Element T, int N>
  Field<T, N> field(const std::int64_t (&shape)[N], Where where = Where::current()) {
    return Field<T, N>(detail::new_field(*data_, detail::type_of<T>, N, shape, where));
  }

  /// A field of `N` axes that must be placed in a tree. With no axes it is one element, and ready.
  template <Element T, int N = 0>
  Field<T, N> field(Where where = Where::current()) {
    return Field<T, N>(detail::new_field(*data_, detail::type_of<T>, N, nullptr, where));
  }

  /// A quantised field, which must be placed in a `quant_array` or a `bitpacked` node.
  template <Element T, int N = 0>
  Field<T, N> field(const Quant& quant, Where where = Where::current()) {
    return Field<T, N>(detail::new_quantised_field(*data_, detail::type_of<T>, N, quant, where));
  }

  /// Of the tree that is being built. Making a kernel or using a field completes it.
  SNode root(Where where = Where::current()) { return SNode(detail::root(*data_, where)); }

  /// Runs `body` once, now, to record what the kernel does. It takes values and arrays, and may
  /// return a value.
  template <class Body>
  auto kernel(std::string name, const Body& body, Where where = Where::current()) {
    return detail::kernel_from(*data_, std::move(name), std::function(body), where);
  }

  /// Waits for a GPU. Results and transfers wait by themselves.
  void sync(Where where = Where::current()) { detail::synchronize(*data_, where); }

 private:
  std::shared_ptr<detail::ProgramData> data_;
};

}  // namespace liangyi
