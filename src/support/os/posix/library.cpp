#include "support/os/library.h"

#include <dlfcn.h>

namespace ly {

void* open_library(const char* name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL); }

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

void* find_symbol_in_process(const char* name) { return dlsym(RTLD_DEFAULT, name); }

std::string library_error() {
  const char* text = dlerror();
  return text != nullptr ? text : "the system gives no reason";
}

}  // namespace ly
