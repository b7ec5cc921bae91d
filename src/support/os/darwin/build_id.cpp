#include "support/os/build_id.h"

#include <dlfcn.h>
#include <mach-o/loader.h>

#include <iterator>

namespace ly {

std::string build_id() {
  Dl_info module{};
  if (dladdr(reinterpret_cast<const void*>(&build_id), &module) == 0) return {};
  const auto* const header = static_cast<const mach_header_64*>(module.dli_fbase);
  const auto* at = reinterpret_cast<const char*>(header + 1);
  for (std::uint32_t k = 0; k < header->ncmds; ++k) {
    const auto& command = *reinterpret_cast<const load_command*>(at);
    if (command.cmd == LC_UUID) {
      const auto& uuid = reinterpret_cast<const uuid_command*>(at)->uuid;
      return {std::begin(uuid), std::end(uuid)};
    }
    at += command.cmdsize;
  }
  return {};
}

}  // namespace ly
