#pragma once

#include <compare>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/array.h"
#include "ir/level.h"
#include "ir/loop_report.h"
#include "ir/op.h"
#include "support/kernel_abi.h"

namespace ly::ir {

struct Type {
  Scalar scalar = Scalar::none;
  std::uint8_t lanes = 1;

  constexpr Type() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): a scalar type is a type.
  constexpr Type(Scalar scalar, int lanes = 1)
      : scalar(scalar), lanes(static_cast<std::uint8_t>(lanes)) {}

  bool is_vector() const { return lanes > 1; }
  Type with(Scalar other) const { return {other, lanes}; }
  bool operator==(const Type&) const = default;
};

/// Names an instruction, and so the value that it gives. The default names nothing.
struct Value {
  std::uint32_t id = 0;

  explicit operator bool() const { return id != 0; }
  auto operator<=>(const Value&) const = default;
};

using Values = std::vector<Value>;
using ValueSpan = std::span<const Value>;

inline Values to_values(ValueSpan values) { return {values.begin(), values.end()}; }

struct Block {
  Values params;
  Values body;
  Values yields;
};

enum Flag : std::uint8_t {
  /// Fast maths: a product may fuse with a sum, a reduction may be regrouped, adding 0 may be left
  /// out, and denormals may count as zero. Infinities and NaN still matter. On a `parallel`: the
  /// program says that its iterations may run in any order.
  Fast = 1U << 0U,
  Unlikely = 1U << 1U,  ///< On an `if`: the first arm is rare.
  NoWrap = 1U << 2U,    ///< On a widening `cast`: the operand is an index that did not overflow.
  Plain = 1U << 3U,     ///< On an access: no other thread reaches the element.
  /// On a `load` or a `read`: it cannot fault, and may be made earlier.
  Speculatable = 1U << 4U,
  /// On a store: it may bypass the caches. A `vwrite` does, and has whole, aligned registers.
  NonTemporal = 1U << 5U,
  /// Beside `Fast`: the reduction that this is a step of keeps its order. On a `parallel` and one
  /// of
  /// its writes: iterations depend on that write, and the axes along which they do are inner loops.
  Ordered = 1U << 6U,
  /// On the two accesses of an update such as `x[i] /= 2`, until `protect_updates`: no other write
  /// to the element may come between them.
  Indivisible = 1U << 7U,
};

/// Any instruction. views.h names its operands.
struct Inst {
  Op op = Op::undef;
  Type type{};  ///< `none` when it gives nothing, or gives `results`.
  std::uint8_t flags = 0;
  Combine combine = Combine::none;
  std::uint16_t in_bounds = 0;  ///< Of an access: a bit for each axis whose index is proved to be.
  std::uint32_t location = 0;   ///< An index into `Kernel::locations`.
  std::int64_t imm = 0;
  Values args{};
  Values results{};
  std::vector<Block> regions{};

  /// The region of a loop, a scope or a task.
  Block& body() { return regions.back(); }
  const Block& body() const { return regions.back(); }
};

/// Whether the steps of a reduction, of which `step` is one, may be taken in any order.
inline bool may_regroup(const Inst& step, Combine combine) {
  return !is_float(step.type.scalar) || is_extremum(combine) ||
         (step.flags & (Fast | Ordered)) == Fast;
}

/// A function that stays a call. It reaches arrays and launch slots, and no variable of its caller.
struct Function {
  std::string name;
  std::vector<Type> params;
  std::vector<Type> results;
  /// Yields the results, or in frontend IR gives them to `return`.
  Block body;
};

enum class Stage : std::uint8_t { frontend, shallow, deep };

/// The tables that a kernel's instructions refer to, which a pass carries over.
struct KernelTables : KernelInfo {
  Stage stage = Stage::frontend;
  Stray stray_reads = Stray::trusted;
  Stray stray_writes = Stray::trusted;
  std::vector<Array> arrays;
  std::vector<Level> levels;
  std::vector<SourceLocation> locations = {SourceLocation{}};
  std::vector<LoopReport> reports;  ///< One for each of `tasks`.
};

struct Kernel : KernelTables {
  std::vector<Function> functions;
  Block body;
  /// Indexed by `Value::id`. A deque, so that references survive growth.
  std::deque<Inst> insts = std::deque<Inst>(1);

  Inst& operator[](Value v) { return insts[v.id]; }
  const Inst& operator[](Value v) const { return insts[v.id]; }
  Type type(Value v) const { return insts[v.id].type; }

  const Array& array_of(const Inst& access) const {
    return arrays[static_cast<std::size_t>(access.imm)];
  }
  const SourceLocation& where(const Inst& inst) const { return locations[inst.location]; }

  /// The value of an integer constant.
  std::optional<std::int64_t> integer(Value v) const;
  /// The value of a float constant.
  std::optional<double> real(Value v) const;
  bool is_integer(Value v, std::int64_t expected) const { return integer(v) == expected; }

  int add_array(Array array);
  /// Adds a one-axis array of `count` elements to the scratch buffer.
  int add_scratch_array(std::string array_name, Scalar element, std::int64_t count);
};

/// Something known about each value of a kernel.
template <class T>
class ValueMap {
 public:
  explicit ValueMap(const Kernel& kernel, T initial = T{})
      : entries_(kernel.insts.size(), Entry{initial}) {}

  T& operator[](Value v) { return entries_[v.id].value; }
  const T& operator[](Value v) const { return entries_[v.id].value; }

 private:
  struct Entry {  // Keeps a map of bool addressable.
    T value;
  };
  std::vector<Entry> entries_;
};

/// Calls `visit(value, inst)` on each instruction of a block and of its regions, in program order.
template <class KernelType, class Visit>
void walk(KernelType& kernel, const Block& block, const Visit& visit) {
  for (const Value v : block.body) {
    visit(v, kernel[v]);
    for (const Block& region : kernel[v].regions) walk(kernel, region, visit);
  }
}

/// The same, over the kernel's body and all of its functions.
template <class KernelType, class Visit>
void walk(KernelType& kernel, const Visit& visit) {
  walk(kernel, kernel.body, visit);
  for (const Function& function : kernel.functions) walk(kernel, function.body, visit);
}

/// Calls `visit(value)` on each operand and yielded value in a block and its regions.
template <class Visit>
void for_each_use(const Kernel& kernel, const Block& block, const Visit& visit) {
  for (const Value v : block.body) {
    for (const Value arg : kernel[v].args) visit(arg);
    for (const Block& region : kernel[v].regions) for_each_use(kernel, region, visit);
  }
  for (const Value yielded : block.yields) visit(yielded);
}

}  // namespace ly::ir
