#include "frontend/large_product.h"

#include <algorithm>

namespace ly::frontend {
namespace {

using ir::Value;

constexpr std::int64_t kMostUnrolledTerms = 1000;
constexpr int kShortestSide = 4;

/// Unrolled code leaves out the terms that are known to be zero.
bool is_sparse(const ir::Kernel& kernel, const Tensor& a) {
  const auto is_zero = [&](Value v) { return kernel.real(v) == 0 || kernel.integer(v) == 0; };
  return 2 * std::ranges::count_if(a.entries, is_zero) > a.shape.size();
}

Value variable_with(ir::Builder& ir, const Tensor& a) {
  const Value variable = ir.variable(a.type, a.shape.size());
  for (int k = 0; k < a.shape.size(); ++k) ir.set(variable, ir.i32(k), a[k]);
  return variable;
}

template <class Body>
void repeat(ir::Builder& ir, int count, const Body& body) {
  body(ir.open({Scalar::i32})[0]);
  ir.for_({ir.i32(0), ir.i32(count), ir.i32(1)}, ir.close({ir.boolean(true)}));
}

}  // namespace

std::optional<Tensor> product_in_loops(Emitter& e, const Tensor& a, const Tensor& b) {
  const int rows = a.shape.rows;
  const int inner = a.shape.cols;
  const int cols = b.shape.cols;
  if (std::min({rows, inner, cols}) < kShortestSide ||
      std::int64_t{rows} * inner * cols <= kMostUnrolledTerms || is_sparse(e.kernel(), a) ||
      is_sparse(e.kernel(), b)) {
    return std::nullopt;
  }
  ir::Builder& ir = e.ir();
  const auto position = [&](Value row, int width, Value col) {
    return ir.add(ir.mul(row, ir.i32(width)), col);
  };
  const Value left = variable_with(ir, a);
  const Value right = variable_with(ir, b);
  const Value product = ir.variable(a.type, std::int64_t{rows} * cols);
  repeat(ir, rows, [&](Value row) {
    ir::Values factors;
    for (int k = 0; k < inner; ++k)
      factors.push_back(ir.get(left, position(row, inner, ir.i32(k))));
    repeat(ir, cols, [&](Value col) {
      Value total;
      for (int k = 0; k < inner; ++k) {
        const Value term = ir.mul(factors[k], ir.get(right, ir.add(col, ir.i32(k * cols))));
        total = k == 0 ? term : ir.add(total, term);
      }
      ir.set(product, position(row, cols, col), total);
    });
  });
  return tabulate(a.type, Shape::matrix(rows, cols),
                  [&](int k) { return ir.get(product, ir.i32(k)); });
}

}  // namespace ly::frontend
