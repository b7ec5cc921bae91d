#pragma once

#include <map>
#include <set>
#include <string>

#include "distribute/owners.h"

namespace ly::distribute {

/// The atomic updates of variables and ordinary arrays that go with split fields. Each rank gathers
/// a part of the total, and the program combines the parts once the kernel has ended.
struct Sums {
  Sums(const Outline& outline, const Flow& flow, const Owners& owners);

  /// The rank that makes each run of an update, where the program has not seen to that.
  std::map<ir::Value, Owner> owners;
  /// The first instruction that keeps the parts from combining to what one process would find.
  ir::Value culprit;
  std::string fault;  ///< What that does wrong.
};

}  // namespace ly::distribute
