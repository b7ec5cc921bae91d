#pragma once

// A thread that waits for another must go to memory on each pass, past registers and caches.

#include <cstdint>
#include <set>

#include "analysis/effects.h"
#include "analysis/loop_summary.h"
#include "ir/kernel.h"

namespace ly::analysis {

/// Whether a `while`, or a `for` that can end early, may wait for another thread: whether it goes
/// on depends on what it reads, by an access that is not `Plain`, from the arrays that its task
/// writes.
bool may_wait(const ir::Kernel& kernel, const EffectTable& effects, const ir::Inst& loop,
              const std::set<std::int64_t>& written);

/// The accesses by which threads may talk while one waits: those to such arrays, within a loop that
/// may wait or a function that it calls. Needs: deep IR.
std::set<const ir::Inst*> accesses_while_waiting(const ir::Kernel& kernel);

/// The arrays that a parallel loop writes, but through which no iteration can wait for another,
/// since none meet at an element. Left empty if nothing in the loop could wait anyway.
std::set<std::int64_t> unshared_arrays(LoopSummary& loop);

}  // namespace ly::analysis
