#include "support/os/library.h"

#include <array>
#include <filesystem>
#include <system_error>

#include "support/os/windows/system.h"
// It needs the system's header first.
#include <psapi.h>

namespace ly {
namespace {

thread_local DWORD last_error = 0;

void* noting_error(void* found) {
  if (found == nullptr) last_error = GetLastError();
  return found;
}

}  // namespace

// A bare name is never looked for in the working folder, where anybody may have put a library.
void* open_library(const char* name) {
  std::filesystem::path path = widen(name);
  DWORD places = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS;
  if (std::error_code ignored; path.has_parent_path()) {
    path = std::filesystem::absolute(path, ignored).make_preferred();
    places |= LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR;
  }
  return noting_error(LoadLibraryExW(path.c_str(), nullptr, places));
}

void* find_symbol(void* library, const char* name) {
  return noting_error(reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name)));
}

void* find_symbol_in_process(const char* name) {
  std::array<HMODULE, 1024> modules{};
  DWORD bytes = 0;
  EnumProcessModules(GetCurrentProcess(), modules.data(), sizeof modules, &bytes);
  for (const HMODULE module : modules) {
    if (module == nullptr) break;
    if (void* found = find_symbol(module, name)) return found;
  }
  return nullptr;
}

std::string library_error() { return std::system_category().message(static_cast<int>(last_error)); }

}  // namespace ly
