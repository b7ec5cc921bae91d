#pragma once

// Launches that have been put off, so that they can run together band by band. The process has one
// queue, and runs it before it grants a `Claim` that could tell. As with claims, callers share a
// lock such as an interpreter's.

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/buffer.h"
#include "runtime/claim.h"
#include "runtime/executor.h"

namespace ly::runtime {

/// A launch with no results, all of whose tasks `may_be_banded`, on memory that is ours alone.
struct DeferredLaunch {
  std::shared_ptr<Executable> plain;
  std::shared_ptr<Executable> banded;  ///< Both `BandedRun::is_compiled`.
  std::vector<std::uint64_t> slots;    ///< The queue supplies the scratch.
  std::vector<std::shared_ptr<Buffer>> buffers;
};

/// Returns false, with nothing queued, if the launch had better run at once. Runs the queue when
/// that is full.
bool defer(const std::shared_ptr<Executor>& executor, DeferredLaunch launch,
           std::span<const Reach> reaches);

bool has_deferred_launches();
/// If an interruption throws, what is left stays queued.
void run_deferred_launches();
/// For when nothing can observe them any more.
void drop_deferred_launches(const Executor& executor);

}  // namespace ly::runtime
