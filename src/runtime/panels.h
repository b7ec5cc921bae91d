#pragma once

#include <cstdint>

#include "runtime/launch.h"
#include "runtime/thread_pool.h"
#include "support/function_ref.h"

namespace ly::runtime {

/// Runs the tiles of a wavefront, which are numbered row by row. Each thread goes down a panel,
/// behind the thread to its left.
void run_in_panels(ThreadPool& pool, Launch& launch, std::int64_t strips, int panels,
                   FunctionRef<void(std::int64_t)> run_tile);

}  // namespace ly::runtime
