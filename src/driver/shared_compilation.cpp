#include "driver/shared_compilation.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <vector>

#include "codegen/cpu/shards.h"
#include "driver/compile_job.h"
#include "support/os/futex.h"

namespace ly::driver {
namespace {

/// Each shard writes the whole module first, which a shorter one would not repay.
constexpr std::int64_t kLeastShardMicroseconds = 40'000;
constexpr std::int64_t kMostShards = 12;

struct Shards {
  /// Compiles those that no thread has begun.
  void take() {
    for (int number = next++; number < std::ssize(objects); number = next++) {
      try {
        const codegen::Shard shard{number, static_cast<int>(objects.size())};
        objects[number] = codegen::compile_shard(*kernel, part, shard, options);
      } catch (...) {
        failures[number] = std::current_exception();
      }
      ++ended;
      futex_wake_all(ended);
    }
  }

  std::shared_ptr<const ir::Kernel> kernel;
  codegen::Part part;
  codegen::CpuOptions options;  // Its `is_cancelled` lasts until all have ended.
  std::vector<std::string> objects;
  std::vector<std::exception_ptr> failures;
  std::atomic<int> next = 0;
  std::atomic<std::uint32_t> ended = 0;
};

}  // namespace

// It waits only for helpers that have begun, since a fork may be keeping the others back.
std::string compile_with_help(std::shared_ptr<const ir::Kernel> kernel, const codegen::Part& part,
                              const codegen::CpuOptions& options, int threads) {
  const auto count = static_cast<std::uint32_t>(
      std::min<std::int64_t>({part.microseconds / kLeastShardMicroseconds, threads, kMostShards}));
  if (count < 2) return codegen::compile_part(*kernel, part, options);
  const std::shared_ptr<Shards> shards(new Shards{std::move(kernel), part, options,
                                                  std::vector<std::string>(count),
                                                  std::vector<std::exception_ptr>(count)});
  for (std::uint32_t helper = 1; helper < count; ++helper) {
    CompileJob::submit([shards](const auto&) { shards->take(); }, threads);
  }
  shards->take();
  for (std::uint32_t ended = shards->ended; ended != count; ended = shards->ended) {
    futex_wait(shards->ended, ended);
  }
  for (const std::exception_ptr& failure : shards->failures) {
    if (failure) std::rethrow_exception(failure);
  }
  return codegen::join_objects(shards->objects);
}

}  // namespace ly::driver
