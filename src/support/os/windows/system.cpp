#include "support/os/windows/system.h"

namespace ly {

std::wstring widen(std::string_view text) {
  const auto size = static_cast<int>(text.size());
  std::wstring wide(text.size(), L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

std::string narrow(std::wstring_view text) {
  const auto size = static_cast<int>(text.size());
  std::string bytes(3 * text.size(), '\0');
  bytes.resize(
      WideCharToMultiByte(CP_UTF8, 0, text.data(), size, bytes.data(), 3 * size, nullptr, nullptr));
  return bytes;
}

std::wstring environment_variable(const wchar_t* name) {
  constexpr DWORD kLongest = 32768;
  std::wstring value(kLongest, L'\0');
  value.resize(GetEnvironmentVariableW(name, value.data(), kLongest) % kLongest);
  return value;
}

std::chrono::nanoseconds duration_of(FILETIME time) {
  return std::chrono::nanoseconds((std::int64_t{time.dwHighDateTime} << 32 | time.dwLowDateTime) *
                                  100);
}

}  // namespace ly
