#pragma once

#include <string>

namespace ly {

/// A line of the user's program.
struct SourceLocation {
  std::string file;
  int line = 0;  ///< 0 when unknown.
  std::string function;
  std::string loop_name{};  ///< Of the loop that starts here, from `loop_config(name=...)`.
  int loop_lanes = 0;       ///< Likewise from `loop_config(lanes=...)`; 0 asks the cost model.

  bool operator==(const SourceLocation&) const = default;
};

}  // namespace ly
