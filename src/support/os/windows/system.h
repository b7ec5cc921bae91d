#pragma once

// The system's header, and what all that use it need.

#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

namespace ly {

/// Between UTF-8 and the system's UTF-16.
std::wstring widen(std::string_view text);
std::string narrow(std::wstring_view text);

/// Empty if it is not set.
std::wstring environment_variable(const wchar_t* name);

std::chrono::nanoseconds duration_of(FILETIME time);

struct HandleCloser {
  void operator()(HANDLE handle) const {
    if (handle != INVALID_HANDLE_VALUE) CloseHandle(handle);
  }
};
using OwnedHandle = std::unique_ptr<void, HandleCloser>;

/// A function that older systems lack, or null.
template <class Function>
Function* system_function(const wchar_t* library, const char* name) {
  return reinterpret_cast<Function*>(
      reinterpret_cast<void*>(GetProcAddress(GetModuleHandleW(library), name)));
}

}  // namespace ly
