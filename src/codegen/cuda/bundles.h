#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "ir/kernel.h"

namespace ly::codegen {

/// Atomic additions to neighbouring words, as a vector's components get, whose results are unused.
/// They may belong to several fields that are placed together.
struct Bundle {
  struct Member {
    const ir::Inst* update;
    std::int64_t position;  ///< In elements, from the common offset.
  };

  std::vector<Member> members;  ///< By position.
  /// Null unless they are `Colliding`. Then the first such update of the block with this offset.
  const ir::Inst* leader = nullptr;
};

class Bundles {
 public:
  explicit Bundles(const ir::Kernel& kernel);

  bool has(const ir::Inst& inst) const { return members_.contains(&inst); }
  /// A bundle takes the place of its last member in the program. Null for the others.
  const Bundle* ending_at(const ir::Inst& inst) const;

 private:
  void search(const ir::Block& block, bool is_rare);

  const ir::Kernel& k_;
  std::set<const ir::Inst*> members_;
  std::map<const ir::Inst*, Bundle> by_last_;
};

}  // namespace ly::codegen
