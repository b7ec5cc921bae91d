#include "mutator.h"

#include <cstdint>
#include <cstdlib>

namespace ly::testing {

unsigned fuzz_rounds(unsigned usual) {
  const char* scale = std::getenv("LIANGYI_FUZZ_SCALE");
  return scale == nullptr ? usual : usual * static_cast<unsigned>(std::stoul(scale));
}

void Mutator::edit_bytes(std::string& bytes) {
  const std::size_t place = below(bytes.size());
  const std::size_t length = 1 + below(16);
  switch (bytes.empty() ? 0 : below(7)) {
    case 0: bytes.insert(place, 1, static_cast<char>(below(256))); break;
    case 1: bytes[place] = static_cast<char>(bytes[place] ^ (1 << below(8))); break;
    case 2: bytes[place] = static_cast<char>(below(256)); break;
    case 3: bytes.erase(place, length); break;
    case 4: bytes.insert(place, bytes.substr(below(bytes.size()), length)); break;
    case 5: bytes.resize(place); break;
    default: {
      const std::int64_t size = one_of<std::int64_t>({0, 1, -1, INT32_MAX, INT64_MAX, INT64_MIN});
      bytes.replace(place, sizeof size, reinterpret_cast<const char*>(&size), sizeof size);
    }
  }
}

}  // namespace ly::testing
