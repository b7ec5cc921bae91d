#pragma once

#include <map>
#include <vector>

#include "ir/kernel.h"

namespace ly::testing {

/// Runs scalar IR that has no loop and reaches no array, one `ir::evaluate` at a time.
class Interpreter {
 public:
  explicit Interpreter(const ir::Kernel& kernel) : kernel_(kernel), values_(kernel) {}

  std::vector<Bits> call(int function, const std::vector<Bits>& args);

 private:
  std::vector<Bits> run(const ir::Block& block, const std::vector<Bits>& params);
  void execute(ir::Value v);
  Bits read(ir::Value v) const;
  std::vector<Bits> read(const ir::Values& values) const;
  void write(const ir::Values& values, const std::vector<Bits>& bits);

  const ir::Kernel& kernel_;
  ir::ValueMap<Bits> values_;
  std::map<std::pair<ir::Value, Bits>, Bits> variables_;
};

/// A kernel whose function 0 applies `op` to `count` parameters, after `expand_library`.
ir::Kernel expanded(ir::Op op, Scalar type, std::size_t count, bool has_fma);

}  // namespace ly::testing
