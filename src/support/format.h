#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace ly {

std::string vformat(std::string_view pattern, fmt::format_args args);

/// `fmt::format`, with fmt's implementation compiled once and linked statically.
template <class... Args>
std::string strf(std::string_view pattern, const Args&... args) {
  return ly::vformat(pattern, fmt::make_format_args(args...));
}

}  // namespace ly
