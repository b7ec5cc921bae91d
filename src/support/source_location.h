#pragma once

#include <string>

namespace ly {

/// A line of the user's program.
struct SourceLocation {
  std::string file;
  int line = 0;  ///< 0 when unknown.
  std::string function;
  std::string loop_name{};  ///< Of the loop that starts here, from `loop_config(name=...)`.

  bool operator==(const SourceLocation&) const = default;
};

}  // namespace ly
