#pragma once

// All that the compiler knows of the processor that it compiles for. The passes and the code
// generator read it, and never ask the host, so any model's decisions can be tested anywhere.

#include <cstdint>

namespace ly {

enum class InstructionSet : std::uint8_t { sse4, avx2, avx512, neon };

struct MachineModel {
  // Instructions.
  int vector_bits = 128;
  int free_registers = 12;  ///< The vector registers that a loop's own values may fill.
  bool has_fma = true;
  bool has_mask_registers = false;
  bool has_masked_moves = false;  ///< Of 32-bit and 64-bit elements.

  // Caches.
  int line_bytes = 64;
  int first_cache_ways = 8;
  /// Elements that lie a multiple of this apart soon fill one set of the first cache.
  int conflict_stride = 256;
  /// An array of up to so many elements stays cached, in whatever order it is read.
  std::int64_t resident_elements = 65536;
  /// The size of the last caches, which a loop must outgrow to get non-temporal stores; 0 if none
  /// should.
  std::int64_t cache_bytes = 0;

  /// The cycles of an instruction on one register: until the next can start, and until its result.
  struct Timing {
    double interval;
    double latency;
  };
  Timing arithmetic{0.45, 4};  ///< Of floats, and products.
  Timing access{0.5, 6};
  Timing division{4.5, 12};
  double library_latency = 2.5;  ///< For each unit of an operation's cost in ops.def.
  /// About how many instructions the processor looks ahead, and so overlaps between iterations.
  double reorder_window = 128;
  /// About how many other vector instructions run in the time of one division of 512 bits.
  int instructions_per_division = 20;
  /// An arm of up to so many cycles costs less than asking whether any lane takes it.
  int mask_test_cycles = 24;

  // Accesses that are not contiguous.
  /// Up to this stride, lanes load wide and shuffle. Beyond it they gather or scatter.
  int largest_interleaving = 16;
  double interleaving_cost = 0.25;  ///< Relative to a gather.
  /// The cycles for each lane of a gather in a loop that lanes leave at different times. It is also
  /// made for those that have left.
  double divergent_gather_cycles = 4;
  /// What an atomic or a scatter costs beyond scalar code's, when lanes take turns at it.
  double per_lane_cycles = 2;
};

/// Without the size of the last caches, which an instruction set does not decide.
MachineModel model_of(InstructionSet set);

}  // namespace ly
