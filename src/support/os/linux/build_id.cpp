#include "support/os/build_id.h"

#include <link.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

namespace ly {
namespace {

std::string find_in_notes(const char* notes, std::size_t size, std::size_t alignment) {
  const auto aligned = [&](std::size_t bytes) { return (bytes + alignment - 1) & -alignment; };
  for (std::size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
    const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(notes + at);
    const std::size_t name = at + sizeof note;
    const std::size_t value = aligned(name + note.n_namesz);
    if (note.n_type == NT_GNU_BUILD_ID && std::string_view(notes + name) == "GNU") {
      return {notes + value, note.n_descsz};
    }
    at = aligned(value + note.n_descsz);
  }
  return {};
}

int visit_module(dl_phdr_info* module, std::size_t /*size*/, void* result) {
  const std::span segments(module->dlpi_phdr, module->dlpi_phnum);
  const auto here = reinterpret_cast<std::uintptr_t>(&visit_module) - module->dlpi_addr;
  const auto holds_us = [&](const auto& each) {
    return each.p_type == PT_LOAD && here - each.p_vaddr < each.p_memsz;
  };
  if (std::ranges::none_of(segments, holds_us)) return 0;

  std::string& id = *static_cast<std::string*>(result);
  for (const auto& segment : segments) {
    if (segment.p_type != PT_NOTE || !id.empty()) continue;
    id = find_in_notes(reinterpret_cast<const char*>(module->dlpi_addr + segment.p_vaddr),
                       segment.p_memsz, std::max<std::size_t>(segment.p_align, 4));
  }
  return 1;
}

}  // namespace

std::string build_id() {
  std::string id;
  dl_iterate_phdr(visit_module, &id);
  return id;
}

}  // namespace ly
