#include "driver/encoding.h"

#include <xxhash.h>

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <type_traits>

#include "support/format.h"

namespace ly::driver {
namespace {

/// References to the members of a record. A structured binding must name them all, so adding one
/// and forgetting it here does not compile.
template <class Record>
auto members_of(Record& record) {
  using T = std::remove_const_t<Record>;
  if constexpr (std::is_same_v<T, codegen::KernelImage>) {
    auto& [info, loops, object, grid, parts] = record;
    return std::tie(info, loops, object, grid, parts);
  } else if constexpr (std::is_same_v<T, codegen::Part>) {
    auto& [first_task, end_task, microseconds] = record;
    return std::tie(first_task, end_task, microseconds);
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
    auto& [policy, lanes, max_threads, cost, cost_is_guess, recurses, has_rival, scatters, where,
           may_be_banded, bytes_per_iteration, sweep_at, panels_slot] = record;
    return std::tie(policy, lanes, max_threads, cost, cost_is_guess, recurses, has_rival, scatters,
                    where, may_be_banded, bytes_per_iteration, sweep_at, panels_slot);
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
  } else if constexpr (std::is_same_v<T, ir::Inst>) {
    auto& [op, type, flags, combine, in_bounds, location, imm, args, results, regions] = record;
    return std::tie(op, type, flags, combine, in_bounds, location, imm, args, results, regions);
  } else if constexpr (std::is_same_v<T, ir::Value>) {
    auto& [id] = record;
    return std::tie(id);
  } else if constexpr (std::is_same_v<T, ir::Type>) {
    auto& [scalar, lanes] = record;
    return std::tie(scalar, lanes);
  } else if constexpr (std::is_same_v<T, ir::Block>) {
    auto& [params, body, yields] = record;
    return std::tie(params, body, yields);
  } else if constexpr (std::is_same_v<T, ir::Function>) {
    auto& [name, params, results, body] = record;
    return std::tie(name, params, results, body);
  } else if constexpr (std::is_same_v<T, ir::Array>) {
    auto& [name, element, slot, offset, axes, element_axes, padded, wide, alias_group, checked,
           level, role, axis_set, block_stride, words, bits, aligned, shared, block_local] = record;
    return std::tie(name, element, slot, offset, axes, element_axes, padded, wide, alias_group,
                    checked, level, role, axis_set, block_stride, words, bits, aligned, shared,
                    block_local);
  } else if constexpr (std::is_same_v<T, ir::Axis>) {
    auto& [first, extent, digits] = record;
    return std::tie(first, extent, digits);
  } else if constexpr (std::is_same_v<T, ir::Digit>) {
    auto& [size, stride] = record;
    return std::tie(size, stride);
  } else if constexpr (std::is_same_v<T, ir::Quantity>) {
    auto& [value, slot] = record;
    return std::tie(value, slot);
  } else if constexpr (std::is_same_v<T, BitField>) {
    auto& [kind, is_signed, bits, shift, scale, exponent_bits, exponent_shift, shares_exponent] =
        record;
    return std::tie(kind, is_signed, bits, shift, scale, exponent_bits, exponent_shift,
                    shares_exponent);
  } else if constexpr (std::is_same_v<T, ir::Level>) {
    auto& [kind, name, parent, cells, state, shared, list, owners, spare, words, longest,
           activates] = record;
    return std::tie(kind, name, parent, cells, state, shared, list, owners, spare, words, longest,
                    activates);
  } else if constexpr (std::is_same_v<T, ir::Kernel>) {
    // A binding cannot name the members of a class and of its bases, so their sizes are compared.
    using Info = std::conditional_t<std::is_const_v<Record>, const KernelInfo, KernelInfo>;
    auto all = std::tie(static_cast<Info&>(record), record.stage, record.stray_reads,
                        record.stray_writes, record.arrays, record.levels, record.locations,
                        record.reports, record.functions, record.body, record.insts);
    static_assert(sizeof record == sizeof(KernelInfo) + alignof(KernelInfo) +
                                       5 * sizeof record.arrays + sizeof record.body +
                                       sizeof record.insts,
                  "list the new member here");
    return all;
  } else {
    static_assert(std::is_same_v<T, SourceLocation>, "list the members of this record above");
    auto& [file, line, function, loop_name, loop_lanes] = record;  // `Lines` has the first two.
    return std::tie(function, loop_name, loop_lanes);
  }
}

/// Written as it lies in memory.
template <class T>
concept Raw =
    std::is_floating_point_v<T> || std::is_enum_v<T> || (std::is_integral_v<T> && sizeof(T) == 1);

/// Other integers take a byte for each seven bits that they need.
constexpr unsigned kMore = 0x80;

class Writer {
 public:
  explicit Writer(Lines& lines) : lines_(lines) {}

  template <class T>
  void write(const T& value) {
    if constexpr (Raw<T>) {
      const auto* bytes = reinterpret_cast<const char*>(&value);
      for (std::size_t k = 0; k < sizeof value; ++k) out.push_back(bytes[k]);
    } else if constexpr (std::is_integral_v<T>) {
      auto rest = static_cast<std::make_unsigned_t<T>>(value);
      for (; rest >= kMore; rest >>= 7U) out.push_back(static_cast<char>(rest | kMore));
      out.push_back(static_cast<char>(rest));
    } else if constexpr (std::is_same_v<T, std::string>) {
      write(value.size());
      out += value;
    } else if constexpr (requires { value.begin(); }) {
      write(value.size());
      for (const auto& element : value) write(element);
    } else {
      if constexpr (std::is_same_v<T, SourceLocation>) {
        write(lines_.number_of({value.file, value.line}));
      }
      std::apply([&](const auto&... members) { (write(members), ...); }, members_of(value));
    }
  }

  std::string out;

 private:
  Lines& lines_;
};

class Reader {
 public:
  Reader(std::string_view in, const Lines& lines) : in_(in), lines_(lines) {}

  template <class T>
  std::optional<T> read_whole() {
    T value;
    if (!read(value) || !in_.empty()) return std::nullopt;
    return value;
  }

 private:
  /// Takes a value from the front, and returns whether one was there.
  template <class T>
  bool read(T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      std::uint8_t byte = 0;
      if (!read(byte)) return false;
      value = byte != 0;
      return byte <= 1;
    } else if constexpr (Raw<T>) {
      if (in_.size() < sizeof value) return false;
      in_.remove_prefix(in_.copy(reinterpret_cast<char*>(&value), sizeof value));
      return true;
    } else if constexpr (std::is_integral_v<T>) {
      return read_integer(value);
    } else if constexpr (requires { value.begin(); }) {
      return read_sequence(value);
    } else {
      if constexpr (std::is_same_v<T, SourceLocation>) {
        std::size_t number = 0;
        if (!read(number) || number >= lines_.all().size()) return false;
        std::tie(value.file, value.line) = lines_.all()[number];
      }
      return std::apply([&](auto&... all) { return (read(all) && ...); }, members_of(value));
    }
  }

  template <class T>
  bool read_integer(T& value) {
    using Unsigned = std::make_unsigned_t<T>;
    Unsigned whole = 0;
    std::uint8_t byte = 0;
    for (unsigned shift = 0; shift < 8 * sizeof value && read(byte); shift += 7) {
      const auto part = static_cast<Unsigned>(static_cast<Unsigned>(byte % kMore) << shift);
      if (part >> shift != byte % kMore) return false;
      whole |= part;
      value = static_cast<T>(whole);
      if (byte < kMore) return byte != 0 || shift == 0;
    }
    return false;
  }

  template <class T>
  bool read_sequence(T& value) {
    std::size_t size = 0;
    if (!read(size) || size > in_.size()) return false;
    if constexpr (std::is_same_v<T, std::string>) {
      value = std::exchange(in_, in_.substr(size)).substr(0, size);
      return true;
    } else {
      value.resize(size);
      return std::ranges::all_of(value, [&](auto& element) { return read(element); });
    }
  }

  std::string_view in_;
  const Lines& lines_;
};

template <class T>
std::string written(const T& value, Lines& lines) {
  Writer writer(lines);
  writer.write(value);
  return std::move(writer.out);
}

}  // namespace

std::size_t Lines::number_of(Line line) {
  const auto [entry, is_new] = numbers_.try_emplace(std::move(line), all_.size());
  if (is_new) all_.push_back(entry->first);
  return entry->second;
}

std::string encode(const ir::Kernel& kernel, Lines& lines) { return written(kernel, lines); }

std::string encode(const codegen::KernelImage& image, Lines& lines) {
  return written(image, lines);
}

std::optional<ir::Kernel> decode_kernel(std::string_view bytes, const Lines& lines) {
  return Reader(bytes, lines).read_whole<ir::Kernel>();
}

std::optional<codegen::KernelImage> decode_image(std::string_view bytes, const Lines& lines) {
  return Reader(bytes, lines).read_whole<codegen::KernelImage>();
}

std::string digest_of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return strf("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace ly::driver
