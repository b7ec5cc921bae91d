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
    case InstructionSet::neon: return {.free_registers = 28};
  }
  LY_BUG("an instruction set has no model");
}

}  // namespace ly
