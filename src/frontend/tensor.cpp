#include "frontend/tensor.h"

namespace ly::frontend {

void check_size(Shape shape) {
  constexpr std::int64_t kMostEntries = 1 << 20;
  if (std::int64_t{shape.rows} * shape.cols > kMostEntries || shape.rows < 0 || shape.cols < 0) {
    reject(ErrorKind::compilation, "{} is beyond the limit of {} entries; use a field",
           describe(shape), kMostEntries);
  }
}

Scalar promote(Scalar a, Scalar b) {
  if (is_float(a) != is_float(b)) return is_float(a) ? a : b;
  if (bit_width(a) != bit_width(b)) return bit_width(a) > bit_width(b) ? a : b;
  return is_signed_integer(a) ? b : a;
}

std::string describe(Shape shape) {
  if (shape.rank == 0) return "a scalar";
  if (shape.rank == 1) return strf("a vector of {}", shape.rows);
  return strf("a {}x{} matrix", shape.rows, shape.cols);
}

std::string describe(Scalar type, Shape shape) {
  if (shape.rank == 0) return std::string(name_of(type));
  return strf("{} {}{}", describe(shape), shape.rank == 2 ? "of " : "", name_of(type));
}

}  // namespace ly::frontend
