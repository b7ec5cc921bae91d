#pragma once

// The instruction set of the interpreter. A step names its operands by their offsets in one frame,
// and its handler was chosen for their types, so running it decides nothing.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "ir/op.h"
#include "support/kernel_abi.h"

// Handlers need the rounding of fused multiply-add, so `has_interpreter` asks for these.
#if defined(__x86_64__)
#define LY_HANDLER [[gnu::target("avx2,fma,f16c,bmi,bmi2,lzcnt,popcnt")]]
#else
#define LY_HANDLER
#endif

namespace ly::codegen::interpreter {

struct Step;
using Offset = std::uint32_t;
/// Gives the next step, or null at the end.
using Handler = const Step* (*)(const Step* step, std::byte* frame);

struct Step {
  Handler run = nullptr;
  Offset out = 0;
  Offset a = 0;
  Offset b = 0;
  Offset c = 0;
  std::int32_t lanes = 1;
  std::int32_t stride = 0;  ///< Of an access; for a jump, how many steps on it leads.
  std::int64_t imm = 0;
};

/// Arithmetic takes this many lanes at a time, and a vector has room for a multiple of it.
constexpr int kChunkLanes = 8;
/// A scalar's room.
constexpr Offset kWordBytes = 8;
/// A vector's room is a multiple of this.
constexpr Offset kRowBytes = 32;

template <class T>
T fetch(const std::byte* place, std::int64_t index = 0) {
  T value;
  std::memcpy(static_cast<void*>(&value), place + index * std::int64_t{sizeof(T)}, sizeof(T));
  return value;
}

template <class T>
void put(std::byte* place, T value, std::int64_t index = 0) {
  std::memcpy(place + index * std::int64_t{sizeof(T)}, static_cast<const void*>(&value), sizeof(T));
}

/// A u1 takes a byte. Only its lowest bit counts, since an undefined one may hold anything.
inline bool is_set(const std::byte* mask, int lane = 0) {
  return (fetch<std::uint8_t>(mask, lane) & 1U) != 0;
}

/// Calls `choose` with a number of the unsigned type that is as large as `type`.
template <class Choose>
Handler by_size(Scalar type, const Choose& choose) {
  switch (byte_size(type)) {
    case 1: return choose(std::uint8_t{});
    case 2: return choose(std::uint16_t{});
    case 4: return choose(std::uint32_t{});
    default: return choose(std::uint64_t{});
  }
}

// arithmetic.cpp. Each gives null for what has no handler.

/// out = op(a, b, c), as the LLVM emitter computes it. `fma` rounds once. A float `min` or
/// `max` is the one instruction, which gives b if either is NaN.
Handler arithmetic(ir::Op op, Scalar operand, bool is_vector);
/// out = a, converted.
Handler conversion(Scalar to, Scalar from, bool is_vector);
/// out = a ? b : c, lane by lane.
Handler selection(Scalar type, bool is_vector);

// memory.cpp

/// An array's address is at c, and `imm` elements further on lies offset 0.
enum class Access : std::uint8_t {
  read,      ///< out = array[a]
  write,     ///< array[a] = out
  exchange,  ///< out = array[a], which atomically becomes the value at `stride` if it is b
  read_row,  ///< Lane k of out = array[a + k]
  write_row,
  read_lanes,  ///< Lane k of out = array[a + k * stride], under the mask b
  write_lanes,
  gather,  ///< Lane k of out = array[lane k of a], under the mask b
  scatter,
};
Handler access(Access kind, Scalar element, Scalar offset);

/// Among the lanes of vectors, and the `imm` entries of the variable at c, each `stride` bytes.
enum class Move : std::uint8_t {
  copy,       ///< out = a, a scalar
  splat,      ///< Every lane of out = a
  rotate,     ///< Lane k of out = lane k + imm of a
  extract,    ///< out = lane b of a
  insert,     ///< Lane b of out = a
  get,        ///< out = entry a, and as many scalars after it as it has lanes
  set,        ///< Entry a = out
  get_lanes,  ///< Lane k of out = lane k of the entry that lane k of a names
  set_lanes,  ///< The reverse, under the mask b
  compress,   ///< The lanes of out under the mask b go to consecutive scalars from entry a
};
Handler move(Move kind, Scalar type);

/// out = a, a vector of `imm` bytes.
const Step* copy_rows(const Step* step, std::byte* frame);
/// out = a u64 with a bit for each lane of the mask a.
const Step* pack_mask(const Step* step, std::byte* frame);
/// out = the number of the lowest set bit of the u64 at a, which is then cleared.
const Step* take_lowest_bit(const Step* step, std::byte* frame);

// control.cpp

const Step* jump(const Step* step, std::byte* frame);
/// Unless the u1 at a is set.
const Step* jump_unless(const Step* step, std::byte* frame);
/// Jumps, and leaves at `out` the step to come back to.
const Step* call(const Step* step, std::byte* frame);
/// To the step at a.
const Step* come_back(const Step* step, std::byte* frame);
const Step* stop(const Step* step, std::byte* frame);
/// Delivers message `imm`, whose values are the words from a on.
const Step* report(const Step* step, std::byte* frame);
/// The end of a body of loop number `imm`, which goes on if the u1 at a is set. For a `for`,
/// `index` is the type of the index at `out`, of the end at b and of the step at c.
Handler repetition(Scalar index);

}  // namespace ly::codegen::interpreter
