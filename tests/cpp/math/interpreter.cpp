#include "interpreter.h"

#include <array>

#include "ir/builder.h"
#include "ir/evaluate.h"
#include "ir/verify.h"
#include "math/math.h"

namespace ly::testing {

using ir::Op;

std::vector<Bits> Interpreter::call(int function, const std::vector<Bits>& args) {
  return run(kernel_.functions.at(function).body, args);
}

std::vector<Bits> Interpreter::run(const ir::Block& block, const std::vector<Bits>& params) {
  write(block.params, params);
  for (const ir::Value v : block.body) execute(v);
  return read(block.yields);
}

void Interpreter::execute(ir::Value v) {
  const ir::Inst& inst = kernel_[v];
  const ir::Values& args = inst.args;
  switch (inst.op) {
    case Op::if_: return write(inst.results, run(inst.regions[read(args[0]) != 0 ? 0 : 1], {}));
    case Op::call: return write(inst.results, call(static_cast<int>(inst.imm), read(args)));
    case Op::set: variables_[{args[0], read(args[1])}] = read(args[2]); return;
    case Op::get: values_[v] = variables_.at({args[0], read(args[1])}); return;
    default: break;
  }
  std::array<Bits, 3> bits{};
  for (std::size_t i = 0; i < args.size(); ++i) bits.at(i) = read(args[i]);
  const Scalar operand = kernel_.type(args.back()).scalar;
  values_[v] =
      ir::evaluate(inst.op, inst.type.scalar, operand, std::span(bits).first(args.size())).value();
}

Bits Interpreter::read(ir::Value v) const {
  return kernel_[v].op == Op::constant ? static_cast<Bits>(kernel_[v].imm) : values_[v];
}

std::vector<Bits> Interpreter::read(const ir::Values& values) const {
  std::vector<Bits> bits;
  for (const ir::Value v : values) bits.push_back(read(v));
  return bits;
}

void Interpreter::write(const ir::Values& values, const std::vector<Bits>& bits) {
  for (std::size_t i = 0; i < values.size(); ++i) values_[values[i]] = bits.at(i);
}

ir::Kernel expanded(Op op, Scalar type, std::size_t count, bool has_fma) {
  ir::Kernel kernel;
  kernel.stage = ir::Stage::shallow;
  ir::Builder b(kernel);
  const std::vector<ir::Type> params(count, type);
  const ir::Values results = {b.emit({.op = op, .type = type, .args = b.open(params)})};
  kernel.functions.push_back({"f", params, b.types(results), b.close(results)});
  math::expand_library(kernel, {has_fma});
  ir::verify(kernel);
  return kernel;
}

}  // namespace ly::testing
