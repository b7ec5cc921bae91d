#pragma once

#include <string>

#include "codegen/llvm/emitter.h"

namespace ly::codegen {

/// Writes single instructions of PTX, and with them what the threads of a warp do together.
class WarpEmitter : public Emitter {
 protected:
  using Emitter::Emitter;

  /// The lanes that are here together, cut into runs of neighbours which have one key.
  struct Runs {
    Value lanes;
    Value followers;  ///< A bit for each lane that is not the first of its run.
    Value is_first;
    Value lane;
    Value after;  ///< How many lanes of its run follow this one.
  };

  Value as_integer(Value v);
  /// One instruction, in whose text `$0`, `$1`, ... are the result, if any, and the operands.
  Value instruction(const std::string& text, llvm::Type* result, Values operands,
                    bool is_pure = false);
  Value special_register(const char* name);
  Value emit_meeting(const ir::Inst& inst);

  Runs find_runs(Value key);
  /// The first lane of each run gets the run's sums.
  Values sum_runs(const Runs& runs, Scalar type, const Values& amounts);

 private:
  Value shuffle(const char* mode, Value lanes, Value x, Value lane);
  /// What a scan of no lanes gives.
  Value empty_total(const ir::Inst& inst);
  Value across_whole_warp(const ir::Inst& inst, Value lanes, Value x);
  Value across_some_lanes(const ir::Inst& inst, Value lanes, Value x);
};

}  // namespace ly::codegen
