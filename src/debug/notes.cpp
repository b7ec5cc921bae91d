#include "debug/notes.h"

#include "support/format.h"

namespace ly::debug {

std::string Notes::calls_to(const ir::Kernel& kernel, std::uint32_t location) const {
  std::string text;
  for (auto call = callers.find(location); call != callers.end();
       call = callers.find(call->second)) {
    text += "\n  called from " + describe(kernel.locations.at(call->second));
  }
  return text;
}

std::string describe(const SourceLocation& where) {
  return strf("File \"{}\", line {}, in {}", where.file, where.line, where.function);
}

}  // namespace ly::debug
