#pragma once

#include <string>

namespace ly {

/// A line of the user's program.
struct SourceLocation {
  std::string file;
  int line = 0;  ///< 0 when unknown.
  std::string function;

  bool operator==(const SourceLocation&) const = default;
};

}  // namespace ly
