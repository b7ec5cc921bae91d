#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ir/kernel.h"
#include "ir/value_table.h"

namespace ly::ir {

/// The one way to make instructions. It checks types, folds constants and identities, reuses a
/// pure instruction that is already in scope, and records the source line.
///
/// Instructions go to the innermost open block. To make a construct, open and close each of its
/// regions and then pass them to `if_`, `for_` and the like.
class Builder {
 public:
  explicit Builder(Kernel& kernel);

  Kernel& kernel() { return kernel_; }
  const Inst& operator[](Value v) const { return kernel_[v]; }
  Type type(Value v) const { return kernel_.type(v); }

  /// The index into `Kernel::locations` that new instructions get.
  std::uint32_t location = 0;
  /// Whether new float arithmetic gets the `Fast` flag.
  bool fast_math = false;
  /// Whether new sums and products that are `Fast` are `Ordered` too.
  bool keeps_order = false;

  Value constant(Type type, Bits bits);
  /// A constant of any type, integer or not.
  Value integer(Type type, std::int64_t value);
  Value real(Type type, double value);
  Value i32(std::int64_t value) { return integer(Scalar::i32, value); }
  Value i64(std::int64_t value) { return integer(Scalar::i64, value); }
  Value boolean(bool value) { return integer(Scalar::u1, value ? 1 : 0); }
  Value undef(Type type);
  Value arg(Scalar type, int slot);
  Value quantity(Scalar type, const Quantity& quantity);
  Value variable(Type type, std::int64_t count = 1);

  Value unary(Op op, Value a);
  Value binary(Op op, Value a, Value b);
  Value add(Value a, Value b) { return binary(Op::add, a, b); }
  Value sub(Value a, Value b) { return binary(Op::sub, a, b); }
  Value mul(Value a, Value b) { return binary(Op::mul, a, b); }
  Value div(Value a, Value b) { return binary(Op::div, a, b); }
  Value min(Value a, Value b) { return binary(Op::min, a, b); }
  Value max(Value a, Value b) { return binary(Op::max, a, b); }
  Value bit_and(Value a, Value b) { return binary(Op::bit_and, a, b); }
  Value bit_or(Value a, Value b) { return binary(Op::bit_or, a, b); }
  Value bit_not(Value a) { return unary(Op::bit_not, a); }
  Value eq(Value a, Value b) { return binary(Op::eq, a, b); }
  Value ne(Value a, Value b) { return binary(Op::ne, a, b); }
  Value lt(Value a, Value b) { return binary(Op::lt, a, b); }
  Value le(Value a, Value b) { return binary(Op::le, a, b); }
  Value fma(Value a, Value b, Value c);
  Value select(Value condition, Value if_true, Value if_false);
  Value cast(Scalar to, Value a, std::uint8_t flags = 0);
  Value bitcast(Scalar to, Value a);
  Value random(Scalar type);

  Value get(Value var, Value index);
  Value get(Value var) { return get(var, i32(0)); }
  void set(Value var, Value index, Value value);
  void set(Value var, Value value) { set(var, i32(0), value); }
  Value update(Combine combine, Value var, Value index, Value value);

  Value load(int array, Values indices);
  void store(int array, Values indices, Value value);
  Value atomic(Combine combine, int array, Values indices, Value value);
  /// A `print` or a `fail`, as the message says, with one value for each of its typed pieces.
  void report(Message message, Values values);

  /// Opens a block and returns its parameters.
  Values open(const std::vector<Type>& params = {});
  Block close(Values yields = {});
  /// Appends the instructions of a closed block that has no parameters, and returns its yields.
  Values splice(Block block);
  /// How many blocks are open.
  std::size_t depth() const { return open_.size(); }
  /// Whether the innermost open block ends with an exit. Instructions added after one are dropped.
  bool has_exited() const;

  /// With a constant condition, only splices the arm that is taken.
  Values if_(Value condition, Block then, Block otherwise, std::uint8_t flags = 0);
  /// The same, with the arms built by functions that return their yields.
  Values if_(Value condition, const std::function<Values()>& then,
             const std::function<Values()>& otherwise, std::uint8_t flags = 0);
  void when(Value condition, const std::function<void()>& then, std::uint8_t flags = 0);
  /// `bounds` are begin, end and step, followed by the initial carried values.
  Values for_(Values bounds, Block body, std::int64_t label = 0);
  Values while_(Values initial, Block body, std::int64_t label = 0);
  void parallel(Values bounds, Block body, int max_threads = 0, std::uint8_t flags = 0);
  /// Splices the body when no `break` names the label.
  void scope(std::int64_t label, Block body);
  std::int64_t new_label();
  void break_(std::int64_t label);
  void continue_();
  void return_(Values results);
  Values call(int function, Values args);

  /// Adds any instruction, keeping its flags. It may fold to a value that exists already.
  Value emit(Inst inst);
  /// Adds an instruction that gives several values, and returns them.
  Values emit(Inst inst, const std::vector<Type>& result_types);

  std::vector<Type> types(ValueSpan values) const;

 private:
  struct OpenBlock {
    Block block;
    std::size_t first_known = 0;
  };

  Value allocate(Inst inst);
  Value append(Inst inst);
  std::uint8_t flags_for(Op op, Type type) const;
  Value arithmetic(Op op, Type type, Values args);
  Value find_equal(const ValueTable& table, const Inst& inst, std::uint64_t hash) const;
  Value leaf(Op op, Type type, std::int64_t imm);

  Kernel& kernel_;
  std::vector<OpenBlock> open_;
  ValueTable leaves_;
  ValueTable in_scope_;  // Pure values.
  std::vector<bool> label_is_used_ = {false};
};

}  // namespace ly::ir
