#pragma once

#include <string_view>

#include "frontend/emitter.h"

namespace ly::frontend {

/// Text that a kernel completes with values when it runs.
class Report {
 public:
  explicit Report(std::string_view start = {}) { text(start); }

  Report& text(std::string_view text);
  /// `spec` is `[flags][width][.precision][conversion]`, and applies to each entry.
  Report& value(const Tensor& value, std::string_view spec = {});
  /// Integers, as "1, 2, 3".
  Report& list(Emitter& e, const ir::Values& values);

  void print(Emitter& e) const;
  /// Makes the launch raise this once the kernel has ended.
  void fail(Emitter& e) const;
  void fail_when(Emitter& e, ir::Value condition) const;
  /// Reports as the kernel does an index that is out of range, if this one is.
  void stray_when(Emitter& e, ir::Value condition, std::string indexed, bool writes) const;
  /// If `condition` holds, prints this on a line of its own, with the kernel and the source line.
  void print_when(Emitter& e, ir::Value condition) const;

 private:
  void scalar(Scalar type, ir::Value value, const std::string& format);

  Message message_;
  ir::Values values_;
};

}  // namespace ly::frontend
