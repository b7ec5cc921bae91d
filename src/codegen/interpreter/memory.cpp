// Handlers that only move bits. An inactive lane reaches no memory.

#include <algorithm>
#include <array>
#include <bit>

#include "codegen/interpreter/step.h"

namespace ly::codegen::interpreter {
namespace {

[[gnu::always_inline]] inline std::uint64_t bits_of_mask(const std::byte* mask, int lanes) {
  constexpr std::uint64_t kLowestBits = 0x0101010101010101;
  constexpr std::uint64_t kIntoTopByte = 0x0102040810204080;
  std::uint64_t bits = 0;
  for (int lane = 0; lane < lanes; lane += 8) {
    bits |= ((fetch<std::uint64_t>(mask + lane) & kLowestBits) * kIntoTopByte >> 56U) << lane;
  }
  return bits & ~std::uint64_t{0} >> (64 - lanes);
}

template <class Visit>
[[gnu::always_inline]] inline void for_active_lanes(const Step& step, const std::byte* frame,
                                                    const Visit& visit) {
  for (std::uint64_t rest = bits_of_mask(frame + step.b, step.lanes); rest != 0; rest &= rest - 1) {
    visit(std::countr_zero(rest));
  }
}

template <Access kKind, class T, class Index>
LY_HANDLER const Step* reach(const Step* step, std::byte* frame) {
  using enum Access;
  const Step own = *step;
  std::byte* const values = frame + own.out;
  // Only the whole sum need lie in the array.
  const auto element = [&, first = fetch<std::uintptr_t>(frame + own.c)](std::int64_t offset) {
    return std::bit_cast<std::byte*>(
        first +
        (static_cast<std::uintptr_t>(offset) + static_cast<std::uintptr_t>(own.imm)) * sizeof(T));
  };
  const std::int64_t offset = fetch<Index>(frame + own.a);
  if constexpr (kKind == read) {
    put(values, fetch<T>(element(offset)));
  } else if constexpr (kKind == write) {
    put(element(offset), fetch<T>(values));
  } else if constexpr (kKind == exchange) {
    T seen = fetch<T>(frame + own.b);
    std::atomic_ref(*reinterpret_cast<T*>(element(offset)))
        .compare_exchange_strong(seen, fetch<T>(frame + own.stride));
    put(values, seen);
  } else if constexpr (kKind == read_row) {
    std::memcpy(values, element(offset), own.lanes * sizeof(T));
  } else if constexpr (kKind == write_row) {
    std::memcpy(element(offset), values, own.lanes * sizeof(T));
  } else {
    for_active_lanes(own, frame, [&](std::int64_t lane) {
      std::byte* const at = kKind == gather || kKind == scatter
                                ? element(fetch<Index>(frame + own.a, lane))
                                : element(offset + lane * own.stride);
      if constexpr (kKind == gather || kKind == read_lanes) {
        put(values, fetch<T>(at), lane);
      } else {
        put(at, fetch<T>(values, lane));
      }
    });
  }
  return step + 1;
}

template <class T, class Index, Access... kKinds>
Handler one_of(Access kind) {
  Handler found = nullptr;
  ((found = kind == kKinds ? reach<kKinds, T, Index> : found), ...);
  return found;
}

template <Move kKind, class T>
LY_HANDLER const Step* shift(const Step* step, std::byte* frame) {
  using enum Move;
  const Step own = *step;
  std::byte* const out = frame + own.out;
  const std::byte* const a = frame + own.a;
  const auto entry = [&](int lane) {
    const std::int64_t index = std::min<std::int64_t>(fetch<std::uint32_t>(a, lane), own.imm - 1);
    return frame + own.c + index * own.stride;
  };
  const auto named_lane = [&] { return fetch<std::uint32_t>(frame + own.b) & (own.lanes - 1U); };
  if constexpr (kKind == copy) {
    put(out, fetch<T>(a));
  } else if constexpr (kKind == splat) {
    std::array<T, kChunkLanes> chunk;
    chunk.fill(fetch<T>(a));
    for (int k = 0; k * kChunkLanes < own.lanes; ++k) put(out, chunk, k);
  } else if constexpr (kKind == rotate) {
    const std::size_t moved = static_cast<std::size_t>(own.imm % own.lanes) * sizeof(T);
    std::rotate_copy(a, a + moved, a + own.lanes * sizeof(T), out);
  } else if constexpr (kKind == extract) {
    put(out, fetch<T>(a, named_lane()));
  } else if constexpr (kKind == insert) {
    put(out, fetch<T>(a), named_lane());
  } else if constexpr (kKind == get) {
    std::memcpy(out, entry(0), own.lanes * sizeof(T));
  } else if constexpr (kKind == set) {
    std::memcpy(entry(0), out, own.lanes * sizeof(T));
  } else if constexpr (kKind == get_lanes) {
    for (int lane = 0; lane < own.lanes; ++lane) put(out, fetch<T>(entry(lane), lane), lane);
  } else if constexpr (kKind == set_lanes) {
    for_active_lanes(own, frame, [&](int lane) { put(entry(lane), fetch<T>(out, lane), lane); });
  } else {
    std::byte* const first = entry(0);
    int count = 0;
    for_active_lanes(own, frame, [&](int lane) { put(first, fetch<T>(out, lane), count++); });
  }
  return step + 1;
}

template <class T, Move... kKinds>
Handler one_of(Move kind) {
  Handler found = nullptr;
  ((found = kind == kKinds ? shift<kKinds, T> : found), ...);
  return found;
}

}  // namespace

Handler access(Access kind, Scalar element, Scalar offset) {
  using enum Access;
  return by_size(element, [&]<class T>(T) {
    const auto with = [&]<class Index>(Index) {
      return one_of<T, Index, read, write, exchange, read_row, write_row, read_lanes, write_lanes,
                    gather, scatter>(kind);
    };
    return offset == Scalar::i64 ? with(std::int64_t{}) : with(std::int32_t{});
  });
}

Handler move(Move kind, Scalar type) {
  using enum Move;
  return by_size(type, [&]<class T>(T) {
    return one_of<T, copy, splat, rotate, extract, insert, get, set, get_lanes, set_lanes,
                  compress>(kind);
  });
}

const Step* copy_rows(const Step* step, std::byte* frame) {
  std::memcpy(frame + step->out, frame + step->a, static_cast<std::size_t>(step->imm));
  return step + 1;
}

const Step* pack_mask(const Step* step, std::byte* frame) {
  put(frame + step->out, bits_of_mask(frame + step->a, step->lanes));
  return step + 1;
}

const Step* take_lowest_bit(const Step* step, std::byte* frame) {
  const auto bits = fetch<std::uint64_t>(frame + step->a);
  put(frame + step->a, bits & (bits - 1));
  put<std::uint64_t>(frame + step->out, std::countr_zero(bits));
  return step + 1;
}

}  // namespace ly::codegen::interpreter
