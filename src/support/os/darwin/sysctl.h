#pragma once

#include <sys/sysctl.h>

#include <array>
#include <cstdint>
#include <string>

namespace ly {

/// 0 if the system has none of that name.
inline std::int64_t sysctl_number(const std::string& name) {
  std::int64_t value = 0;  // Some fill only the low half.
  std::size_t bytes = sizeof value;
  return sysctlbyname(name.c_str(), &value, &bytes, nullptr, 0) == 0 ? value : 0;
}

inline std::string sysctl_text(const char* name) {
  std::array<char, 256> text{};
  std::size_t bytes = text.size() - 1;
  return sysctlbyname(name, text.data(), &bytes, nullptr, 0) == 0 ? text.data() : "";
}

}  // namespace ly
