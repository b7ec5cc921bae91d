#include "support/error.h"

#include <string_view>

namespace ly {

void internal_error(const char* file, int line, const std::string& what) {
  std::string_view path = file;
  path.remove_prefix(path.rfind('/') + 1);
  throw InternalError(strf("internal error in Liangyi ({}:{}): {}", path, line, what));
}

}  // namespace ly
