#include "runtime/devices/shader_abi.h"

#include <utility>

#include "support/error.h"

namespace ly::runtime {
namespace {

template <class List>
void put(std::string& out, const List& list) {
  const std::uint64_t size = list.size();
  out.append(reinterpret_cast<const char*>(&size), sizeof size);
  out.append(reinterpret_cast<const char*>(list.data()), size * sizeof list[0]);
}

void take_bytes(std::string_view& in, void* to, std::size_t bytes) {
  LY_ASSERT(bytes <= in.size());
  std::exchange(in, in.substr(bytes)).copy(static_cast<char*>(to), bytes);
}

template <class List>
void take(std::string_view& in, List& list) {
  std::uint64_t size = 0;
  take_bytes(in, &size, sizeof size);
  list.resize(size);
  take_bytes(in, list.data(), size * sizeof list[0]);
}

}  // namespace

std::string encode_shaders(const std::vector<Shader>& shaders) {
  std::string bytes;
  for (const auto& [words, bindings, code, subgroups] : shaders) {
    put(bytes, words);
    put(bytes, bindings);
    put(bytes, code);
    bytes += static_cast<char>(subgroups);
  }
  return bytes;
}

std::vector<Shader> decode_shaders(std::string_view bytes) {
  std::vector<Shader> shaders;
  while (!bytes.empty()) {
    auto& [words, bindings, code, subgroups] = shaders.emplace_back();
    take(bytes, words);
    take(bytes, bindings);
    take(bytes, code);
    take_bytes(bytes, &subgroups, sizeof subgroups);
  }
  return shaders;
}

}  // namespace ly::runtime
