#pragma once

// What exists on the host: element types, views of the caller's memory, options and errors.

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <source_location>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#define LIANGYI_API __attribute__((visibility("default")))

namespace liangyi {

/// A 16-bit float. On the host it is only stored, and computes as a `float`.
class LIANGYI_API Half {
 public:
  Half() = default;
  explicit Half(double value);
  operator float() const;

 private:
  std::uint16_t bits_ = 0;
};

template <class T>
concept Real = std::floating_point<T> || std::same_as<T, Half>;
template <class T>
concept Number = (std::integral<T> || Real<T>) && sizeof(T) <= 8;

template <Number T, int N>
struct Vector {
  T entries[N];

  T& operator[](int k) { return entries[k]; }
  const T& operator[](int k) const { return entries[k]; }
  bool operator==(const Vector&) const = default;
};

template <Number T, int Rows, int Cols>
struct Matrix {
  T entries[Rows][Cols];

  T& operator()(int row, int col) { return entries[row][col]; }
  const T& operator()(int row, int col) const { return entries[row][col]; }
  bool operator==(const Matrix&) const = default;
};

template <int N>
using Shape = std::array<std::int64_t, N>;

/// The caller's memory, as an array of `N` axes. It owns nothing.
template <class T, int N>
struct View {
  /// Row-major, with no gaps.
  View(T* data, const Shape<N>& shape) : data(data), shape(shape) {
    std::int64_t stride = 1;
    for (int axis = N - 1; axis >= 0; stride *= shape[axis--]) strides[axis] = stride;
  }
  View(T* data, const Shape<N>& shape, const Shape<N>& strides)
      : data(data), shape(shape), strides(strides) {}

  template <std::ranges::contiguous_range Range>
    requires(N == 1 && std::same_as<std::ranges::range_value_t<Range>, std::remove_const_t<T>> &&
             std::convertible_to<std::ranges::range_reference_t<Range>, T&>)
  View(Range&& range) : View(std::ranges::data(range), {std::ranges::ssize(range)}) {}

  template <std::same_as<std::remove_const_t<T>> Mutable>
  View(const View<Mutable, N>& other) : View(other.data, other.shape, other.strides) {}

  T* data;
  Shape<N> shape;
  Shape<N> strides{};  ///< In elements.
};

/// How a field stores each number in a few bits. Kernels and transfers see the field's own type.
class Quant {
 public:
  enum class Kind : std::uint8_t { integer = 1, fixed, real };

  /// An integer, which wraps.
  static Quant integer(int bits, bool is_signed = true) { return {Kind::integer, is_signed, bits}; }
  /// Evenly spaced numbers, which end just short of `max_value`.
  static Quant fixed(int bits, double max_value = 1, bool is_signed = true) {
    return {Kind::fixed, is_signed, bits, 0, max_value};
  }
  /// A float, whose `fraction_bits` include the sign.
  static Quant real(int exponent_bits, int fraction_bits, bool is_signed = true) {
    return {Kind::real, is_signed, fraction_bits, exponent_bits};
  }
  /// The same float, with one exponent for all entries of a vector or a matrix.
  Quant with_shared_exponent() const {
    Quant shared = *this;
    shared.shares_exponent = true;
    return shared;
  }

  Kind kind;
  bool is_signed;
  bool shares_exponent = false;
  int bits;
  int exponent_bits;
  double max_value;

 private:
  Quant(Kind kind, bool is_signed, int bits, int exponent_bits = 0, double max_value = 1)
      : kind(kind),
        is_signed(is_signed),
        bits(bits),
        exponent_bits(exponent_bits),
        max_value(max_value) {}
};

enum class Arch : std::uint8_t { cpu, cc, cuda, vulkan, opengl, metal };

struct Options {
  Arch arch = Arch::cpu;  ///< One that is not available is an error.
  int threads = 0;        ///< 0 for all that the process may use.
  bool fast_math = true;
  bool debug = false;  ///< Overflow, and a read that is out of range, are errors too.
  std::uint64_t random_seed = 0;
  std::string cache_folder{};  ///< Where to keep compiled kernels; empty for nowhere.
  /// What to print of each kernel, such as "layout", "shallow", "deep", "llvm" or "asm".
  std::vector<std::string> print_stages{};
};

/// A mistake in a program or its data. `what()` starts with the file and the line.
class LIANGYI_API Error : public std::runtime_error {
 public:
  Error(const std::string& message, std::string file, int line);
  ~Error() override;

  const std::string& file() const { return file_; }
  int line() const { return line_; }

 private:
  std::string file_;
  int line_;
};

namespace detail {

using Where = std::source_location;

enum class Scalar : std::uint8_t { u1 = 1, i8, i16, i32, i64, u8, u16, u32, u64, f16, f32, f64 };

struct Type {
  Scalar scalar;
  int rank = 0;
  int rows = 1;
  int cols = 1;
};

template <Number T>
constexpr Scalar scalar_code() {
  if (std::same_as<T, bool>) return Scalar::u1;
  if (std::same_as<T, Half>) return Scalar::f16;
  if (std::floating_point<T>) return sizeof(T) == 4 ? Scalar::f32 : Scalar::f64;
  const int doublings = (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4);
  return Scalar(static_cast<int>(std::is_signed_v<T> ? Scalar::i8 : Scalar::u8) + doublings);
}

template <class T>
struct Traits {};

template <Number T>
struct Traits<T> {
  using Entry = T;
  template <class Other>
  using With = Other;
  static constexpr Type type{scalar_code<T>()};
};

template <class T, int N>
struct Traits<Vector<T, N>> {
  using Entry = T;
  template <class Other>
  using With = Vector<Other, N>;
  static constexpr Type type{scalar_code<T>(), 1, N};
};

template <class T, int Rows, int Cols>
struct Traits<Matrix<T, Rows, Cols>> {
  using Entry = T;
  template <class Other>
  using With = Matrix<Other, Rows, Cols>;
  static constexpr Type type{scalar_code<T>(), 2, Rows, Cols};
};

template <class T>
using EntryOf = typename Traits<T>::Entry;
/// The shape of `T`, with other entries.
template <class T, class Entry>
using With = typename Traits<T>::template With<Entry>;
template <class T>
inline constexpr Type type_of = Traits<T>::type;

}  // namespace detail

/// A number, a vector or a matrix.
template <class T>
concept Element = requires { typename detail::EntryOf<T>; };

}  // namespace liangyi
