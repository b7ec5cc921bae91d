#include "support/os/code_pages.h"

#include "support/os/pages.h"
#include "support/os/windows/system.h"

namespace ly {

std::byte* map_code_pages(std::size_t bytes) { return map_pages(bytes); }

bool publish_code(std::byte* start, std::string_view code) {
  code.copy(reinterpret_cast<char*>(start), code.size());
  DWORD before = 0;
  return VirtualProtect(start, code.size(), PAGE_EXECUTE_READ, &before) != 0 &&
         FlushInstructionCache(GetCurrentProcess(), start, code.size()) != 0;
}

}  // namespace ly
