#pragma once

#include <optional>
#include <vector>

#include "driver/field.h"
#include "runtime/claim.h"

namespace ly::driver {

/// A thread's turn at whole fields, for the host's own reads and writes.
class FieldClaim {
 public:
  FieldClaim() = default;
  /// For a copy between a field and an array, which is written if the field is not.
  FieldClaim(const Field& field, bool writes, const runtime::View& array);

  /// Adds a field to those that `take` will wait for.
  void add(const Field& field, bool writes);
  void take() { claim_.emplace(reaches_); }
  void release() { claim_.reset(); }

  /// Waits until other threads have finished with the field. That is enough for a caller who holds
  /// a lock, such as an interpreter's, under which all claims are made.
  static void await(const Field& field, bool writes);

 private:
  std::vector<runtime::Reach> reaches_;
  std::optional<runtime::Claim> claim_;
};

}  // namespace ly::driver
