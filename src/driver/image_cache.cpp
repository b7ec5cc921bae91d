#include "driver/image_cache.h"

#include <tuple>
#include <type_traits>
#include <utility>

#include "support/os/build_id.h"

namespace ly::driver {
namespace {

/// References to the members of a record. A structured binding must name them all, so adding one
/// and forgetting it here does not compile.
template <class Record>
auto members_of(Record& record) {
  using T = std::remove_const_t<Record>;
  if constexpr (std::is_same_v<T, codegen::KernelImage>) {
    auto& [info, loops, object, grid] = record;
    return std::tie(info, loops, object, grid);
  } else if constexpr (std::is_same_v<T, GridInfo>) {
    auto& [tasks, buffers, report_slot, recurses] = record;
    return std::tie(tasks, buffers, report_slot, recurses);
  } else if constexpr (std::is_same_v<T, GridTask>) {
    auto& [block_size, shared_bytes, threads, reduces, may_print, may_fail] = record;
    return std::tie(block_size, shared_bytes, threads, reduces, may_print, may_fail);
  } else if constexpr (std::is_same_v<T, SizeStep>) {
    auto& [kind, type, value] = record;
    return std::tie(kind, type, value);
  } else if constexpr (std::is_same_v<T, BufferUse>) {
    auto& [slot, reads, writes, overwrites] = record;
    return std::tie(slot, reads, writes, overwrites);
  } else if constexpr (std::is_same_v<T, KernelInfo>) {
    auto& [name, slot_count, scratch_bytes, results, messages, tasks] = record;
    return std::tie(name, slot_count, scratch_bytes, results, messages, tasks);
  } else if constexpr (std::is_same_v<T, TaskInfo>) {
    auto& [policy, lanes, max_threads, cost, cost_is_guess, recurses, has_rival, scatters, where] =
        record;
    return std::tie(policy, lanes, max_threads, cost, cost_is_guess, recurses, has_rival, scatters,
                    where);
  } else if constexpr (std::is_same_v<T, ScatterTarget>) {
    auto& [shared_slot, private_slot, element, combine, updates, farthest_end] = record;
    return std::tie(shared_slot, private_slot, element, combine, updates, farthest_end);
  } else if constexpr (std::is_same_v<T, Message>) {
    auto& [is_failure, pieces, where, is_notice, checked] = record;
    return std::tie(is_failure, pieces, where, is_notice, checked);
  } else if constexpr (std::is_same_v<T, Message::Piece>) {
    auto& [text, type, format] = record;
    return std::tie(text, type, format);
  } else if constexpr (std::is_same_v<T, ir::LoopReport>) {
    auto& [where, lanes, lane_loop, tier, order, reason, remarks, schedule] = record;
    return std::tie(where, lanes, lane_loop, tier, order, reason, remarks, schedule);
  } else if constexpr (std::is_same_v<T, ir::Remark>) {
    auto& [kind, subject, where] = record;
    return std::tie(kind, subject, where);
  } else {
    static_assert(std::is_same_v<T, SourceLocation>, "list the members of this record above");
    auto& [file, line, function, loop_name, loop_lanes] = record;
    return std::tie(file, line, function, loop_name, loop_lanes);
  }
}

template <class T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T>;

template <class T>
void write(std::string& out, const T& value) {
  if constexpr (Number<T>) {
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    write(out, value.size());
    out += value;
  } else if constexpr (requires { value.size(); }) {
    write(out, value.size());
    for (const auto& element : value) write(out, element);
  } else {
    std::apply([&](const auto&... members) { (write(out, members), ...); }, members_of(value));
  }
}

/// Takes a value from the front of `in`, and returns whether one was there.
template <class T>
bool read(std::string_view& in, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    std::uint8_t byte = 0;
    if (!read(in, byte)) return false;
    value = byte != 0;
    return byte <= 1;
  } else if constexpr (Number<T>) {
    if (in.size() < sizeof value) return false;
    in.remove_prefix(in.copy(reinterpret_cast<char*>(&value), sizeof value));
    return true;
  } else if constexpr (requires { value.size(); }) {
    std::size_t size = 0;
    if (!read(in, size) || size > in.size()) return false;
    if constexpr (std::is_same_v<T, std::string>) {
      value = std::exchange(in, in.substr(size)).substr(0, size);
    } else {
      for (; size > 0; --size) {
        if (!read(in, value.emplace_back())) return false;
      }
    }
    return true;
  } else {
    return std::apply([&](auto&... all) { return (read(in, all) && ...); }, members_of(value));
  }
}

}  // namespace

std::string encode(const codegen::KernelImage& image) {
  std::string bytes;
  write(bytes, image);
  return bytes;
}

std::optional<codegen::KernelImage> decode(std::string_view bytes) {
  codegen::KernelImage image;
  if (!read(bytes, image) || !bytes.empty()) return std::nullopt;
  return image;
}

void use_disk_cache(Hooks& hooks, runtime::DiskCache cache) {
  // The build ID covers the passes, LLVM and the encoding above. Without one, nothing is safe.
  std::string build = build_id();
  if (build.empty()) return;
  hooks.cache = [cache = std::move(cache), build = std::move(build)](const std::string& key,
                                                                     const auto& compile) {
    if (auto stored = decode(cache.load(build + key).value_or(""))) return *std::move(stored);
    codegen::KernelImage image = compile();
    cache.store(build + key, encode(image));
    return image;
  };
}

}  // namespace ly::driver
