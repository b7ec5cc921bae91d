#include "probe/cpu/team.h"

#include <algorithm>

#include <atomic>
#include <exception>
#include <new>
#include <thread>

#include "probe/case.h"
#include "support/format.h"
#include "support/os/pages.h"
#include "support/os/thread.h"

namespace ly::probe {
namespace {

void pin_to(int cpu) {
  if (!pin_this_thread(cpu)) {
    throw Skipped(strf("a thread cannot be pinned to CPU {}", cpu));
  }
}

}  // namespace

double run_pinned(const std::vector<int>& cpus, FunctionRef<void(std::size_t)> work) {
  const std::size_t count = cpus.size();
  std::vector<double> starts(count);
  std::vector<double> ends(count);
  std::vector<std::exception_ptr> failures(count);
  std::atomic<std::size_t> ready = 0;
  const Stopwatch watch;

  const auto member = [&](std::size_t k) {
    try {
      pin_to(cpus[k]);
      ++ready;
      while (ready < count) {  // Waking from a sleep would stagger the starts.
      }
      starts[k] = watch.seconds();
      work(k);
      ends[k] = watch.seconds();
    } catch (...) {
      failures[k] = std::current_exception();
      ready += count;
    }
  };
  {
    std::vector<std::jthread> threads;
    try {
      for (std::size_t k = 0; k < count; ++k) threads.emplace_back(member, k);
    } catch (...) {
      ready += count;
      throw;
    }
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
  return std::ranges::max(ends) - std::ranges::min(starts);
}

Pages::Pages(std::int64_t bytes)
    : bytes_(static_cast<std::size_t>(bytes)),
      mapped_bytes_(bytes_ + 2 * kHugePage),
      mapping_(map_pages(mapped_bytes_)) {
  if (mapping_ == nullptr) throw std::bad_alloc();
  start_ = mapping_ + (kHugePage - reinterpret_cast<std::uintptr_t>(mapping_) % kHugePage);
  prefer_huge_pages(start_, bytes_ + kHugePage - 1);
}

Pages::~Pages() { unmap_pages(mapping_, mapped_bytes_); }

}  // namespace ly::probe
