#pragma once

// What code reads, writes and prints, for passes that move or remove it.

#include <cstdint>
#include <set>
#include <vector>

#include "ir/kernel.h"

namespace ly::analysis {

/// What running some code may do beyond computing its values and changing its own variables.
struct Effects {
  std::set<std::int64_t> reads;  ///< Array numbers.
  std::set<std::int64_t> writes;
  bool prints = false;
  bool fails = false;

  void merge(const Effects& other);
  bool changes_anything() const { return !writes.empty() || prints || fails; }
  bool operator==(const Effects&) const = default;
};

/// Effect summaries, which see through calls.
class EffectTable {
 public:
  explicit EffectTable(const ir::Kernel& kernel);

  Effects of(const ir::Block& block) const;
  const Effects& of_callee(const ir::Inst& call) const {
    return functions_[static_cast<std::size_t>(call.imm)];
  }

  bool may_alias(std::int64_t a, std::int64_t b) const;
  /// Whether some array in `arrays` may share an element with `array`.
  bool overlaps(const std::set<std::int64_t>& arrays, std::int64_t array) const;

 private:
  const ir::Kernel& kernel_;
  std::vector<Effects> functions_;
};

/// How often each value is an operand or is yielded.
ir::ValueMap<std::uint32_t> count_uses(const ir::Kernel& kernel);

}  // namespace ly::analysis
