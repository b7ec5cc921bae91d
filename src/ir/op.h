#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "support/scalar.h"

namespace ly::ir {

enum class Op : std::uint8_t {
#define LY_OP(name, ...) name,
#include "ir/ops.def"
#undef LY_OP
};

enum Trait : std::uint16_t {
  Floating = 1U << 0U,  ///< In no block.
  Pure = 1U << 1U,      ///< A total function of its operands.
  Commutes = 1U << 2U,
  Library = 1U << 3U,
  Reads = 1U << 4U,
  Writes = 1U << 5U,
  Effect = 1U << 6U,  ///< Does something other than reach memory.
  Frontend = 1U << 7U,
  Deep = 1U << 8U,
  Convergent = 1U << 9U,  ///< Threads of a GPU meet here.
};

/// How many operands a `cell` has for each axis.
constexpr std::size_t kCellOperands = 5;

/// The threads for which a `fence` orders this one's accesses.
enum class FenceScope : std::uint8_t { subgroup, block, device };

// clang-format off
/// The typing rules that operations share.
enum class Signature : std::uint8_t {
  leaf, unary_any, unary_int, unary_float, binary_any, binary_int, binary_float, fma, compare, decomposition,
  select, cast, bitcast, random, get, set, update, load, store, atomic, report, if_, for_, while_,
  parallel, call, scope, exit, return_, range_for, lanes, exclusive, accumulate, read, write,
  modify, splat, iota, extract, test_mask, first_lane, reduce, each_lane, vread, vwrite,
  position, meeting, atomic_swap, compare_exchange, cell, require, enqueue, vget,
};
// clang-format on

/// What an instruction's `imm` means.
enum class Immediate : std::uint8_t { none, number, array, function };

struct OpInfo {
  std::string_view name;
  Signature signature;
  Immediate immediate;
  unsigned traits;
  int cost;
};

const OpInfo& info(Op op);
std::optional<Op> op_named(std::string_view name);

/// Whether `op` has any of `traits`.
inline bool has(Op op, unsigned traits) { return (info(op).traits & traits) != 0; }

/// Whether `op` is one of the loops that a program is written with.
inline bool is_loop(Op op) { return op == Op::for_ || op == Op::while_ || op == Op::parallel; }
inline bool is_exit(Op op) { return op == Op::break_ || op == Op::continue_ || op == Op::return_; }

/// The binary operation that `combine` applies.
Op op_of(Combine combine);
/// The reverse, or `Combine::none`.
Combine combine_of(Op op);

}  // namespace ly::ir
