#include "support/machine.h"

#include "support/error.h"

namespace ly {

MachineModel model_of(InstructionSet set) {
  switch (set) {
    case InstructionSet::sse4: return {.has_fma = false};
    case InstructionSet::avx2: return {.vector_bits = 256, .has_masked_moves = true};
    case InstructionSet::avx512:
      return {.vector_bits = 512,
              .free_registers = 28,
              .has_mask_registers = true,
              .has_masked_moves = true};
    // A Neoverse V1, with LLVM's timings for it. It has no masks, and reads scattered elements a
    // lane at a time, as generated code does on every processor.
    case InstructionSet::neon:
      return {.free_registers = 28,
              .first_cache_ways = 4,
              .conflict_stride = 1024,
              .arithmetic = {0.25, 4},
              .access = {0.4, 6},
              .division = {3.5, 10},
              .instructions_per_division = 56};
  }
  LY_BUG("an instruction set has no model");
}

}  // namespace ly
