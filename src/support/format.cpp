#define FMT_HEADER_ONLY
#include "support/format.h"

#include <fmt/format.h>

namespace ly {

std::string vformat(std::string_view pattern, fmt::format_args args) {
  return fmt::vformat(pattern, args);
}

}  // namespace ly
