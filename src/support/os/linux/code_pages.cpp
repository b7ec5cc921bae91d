#include "support/os/code_pages.h"

#include <sys/mman.h>

#include "support/os/pages.h"

namespace ly {

std::byte* map_code_pages(std::size_t bytes) { return map_pages(bytes); }

bool publish_code(std::byte* start, std::string_view code) {
  char* const first = reinterpret_cast<char*>(start);
  code.copy(first, code.size());
  __builtin___clear_cache(first, first + code.size());
  return mprotect(first, code.size(), PROT_READ | PROT_EXEC) == 0;
}

}  // namespace ly
