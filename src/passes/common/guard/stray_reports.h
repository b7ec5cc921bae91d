#pragma once

#include <set>
#include <vector>

#include "ir/builder.h"

namespace ly::passes {

/// Its values are the indices, and then the extents that are not known.
Message stray_report(const ir::Kernel& kernel, const ir::Inst& access,
                     const std::vector<ir::Type>& index_types);

/// Tells the user of accesses that are out of range, with as little code as will do.
class StrayReports {
 public:
  explicit StrayReports(const ir::Kernel& kernel);

  /// Emits what an access of the kernel says, if anything, when these are its indices.
  void emit(ir::Builder& b, ir::Value access, ir::ValueSpan indices);

 private:
  void choose_reporters(const ir::Block& block);

  const ir::Kernel& k_;
  std::set<ir::Value> reporters_;
};

}  // namespace ly::passes
