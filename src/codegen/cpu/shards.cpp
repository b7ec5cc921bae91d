#include "codegen/cpu/shards.h"

#include <cstdint>
#include <cstring>

namespace ly::codegen {
namespace {

// Each object follows this mark and its length, and is padded so that the next is aligned too.
constexpr std::string_view kMark = "ly-shard";
constexpr std::size_t kHeaderBytes = kMark.size() + sizeof(std::uint64_t);

std::size_t padded(std::size_t bytes) {
  return (bytes + kHeaderBytes - 1) / kHeaderBytes * kHeaderBytes;
}

}  // namespace

std::string join_objects(const std::vector<std::string>& objects) {
  std::string joined;
  for (const std::string& object : objects) {
    const std::uint64_t length = object.size();
    joined += kMark;
    joined.append(reinterpret_cast<const char*>(&length), sizeof length);
    joined += object;
    joined.resize(padded(joined.size()));
  }
  return joined;
}

std::vector<std::string_view> split_objects(std::string_view joined) {
  if (!joined.starts_with(kMark)) return {joined};
  std::vector<std::string_view> objects;
  while (joined.size() >= kHeaderBytes) {
    std::uint64_t length = 0;
    std::memcpy(&length, &joined[kMark.size()], sizeof length);
    objects.push_back(joined.substr(kHeaderBytes, length));
    joined = joined.substr(kHeaderBytes + padded(length));
  }
  return objects;
}

}  // namespace ly::codegen
