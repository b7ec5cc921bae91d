#pragma once

// Shared libraries that are loaded at run time, such as the drivers of GPUs. None is ever unloaded.

#include <string>

namespace ly {

/// Null if it cannot be loaded. Its symbols stay hidden from other libraries.
void* open_library(const char* name);
/// Null if there is none.
void* find_symbol(void* library, const char* name);
/// The same, in all that the process has loaded.
void* find_symbol_in_process(const char* name);
/// Why one of those has just given null on this thread.
std::string library_error();

}  // namespace ly
