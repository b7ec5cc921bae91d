#pragma once

// The first tier: deep IR as steps, which are made in a thousandth of the time that LLVM takes and
// give the same bits. Like machine code, a routine that runs holds no lock and owns nothing.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "codegen/interpreter/step.h"
#include "ir/kernel.h"
#include "runtime/clock.h"
#include "support/function_ref.h"
#include "support/machine.h"

namespace ly::codegen::interpreter {

/// A serial loop of a routine.
struct Loop {
  ir::Value value;
  const Loop* outer = nullptr;  ///< Within the same function.
  /// Machine code for `continuation_of`, which runs the remaining iterations once it is set.
  mutable std::atomic<RunFunction> continuation = nullptr;
};

/// Hears now and then of the loop that a call is in, and of how long that call has lasted.
using LoopWatcher = FunctionRef<void(const Loop& loop, runtime::Nanoseconds elapsed)>;

/// The run function or the measure function of a task.
struct Routine {
  void run(const std::uint64_t* slots, Host* host, std::int64_t begin, std::int64_t end,
           LoopWatcher watcher) const;
  void measure(const std::uint64_t* slots, Host* host, std::int64_t* out) const;

  std::vector<Step> steps;
  std::deque<Loop> loops;
  // A frame has a `Call`, the slots and one more for its own address, the constants, and the rest.
  int slot_count = 0;
  Offset first_constant = 0;
  std::vector<std::byte> constants;
  Offset frame_bytes = 0;
  std::vector<Offset> params;
  std::vector<Offset> results;
  std::vector<std::pair<ir::Value, Offset>> places;  ///< Of each value, while it lives.
};

/// The start of a frame.
struct Call {
  const Routine* routine;
  Host* host;
  const LoopWatcher* watcher;
  runtime::Clock::time_point start;
  std::int64_t countdown;  ///< Of iterations, until the watcher is told.
};
constexpr Offset kFirstSlot = sizeof(Call);

struct InterpretedTask {
  Routine run;
  Routine measure;  ///< Without steps, for a serial task.
};

/// Whether this processor can run routines.
bool has_interpreter();

/// One for each of `tasks`, which count through the body of deep IR. A task has none if it
/// recurses, needs a large frame, or has an operation whose bits only the machine code for
/// `machine` knows.
std::vector<std::unique_ptr<InterpretedTask>> assemble(const ir::Kernel& kernel,
                                                       const std::vector<std::size_t>& tasks,
                                                       const MachineModel& machine);

/// A kernel of one serial task, which takes a loop over from a frame and leaves its results there.
ir::Kernel continuation_of(const ir::Kernel& kernel, const Routine& routine, ir::Value loop);

}  // namespace ly::codegen::interpreter
