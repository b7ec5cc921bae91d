#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "support/function_ref.h"

namespace ly::probe {

/// Calls `work(k)` on a thread that is pinned to `cpus[k]`, for each k, all at the same moment.
/// Returns the seconds from the first start to the last end, which leave out making the threads.
double run_pinned(const std::vector<int>& cpus, FunctionRef<void(std::size_t)> work);

/// Zeroed memory, on huge pages where the system grants them, as fields are. A page goes to the
/// memory that is nearest to the thread that first touches it.
class Pages {
 public:
  explicit Pages(std::int64_t bytes);
  ~Pages();
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;

  template <class T>
  std::span<T> as() const {
    return {reinterpret_cast<T*>(start_), bytes_ / sizeof(T)};
  }

 private:
  std::size_t bytes_;
  std::size_t mapped_bytes_;
  std::byte* mapping_;
  std::byte* start_;
};

}  // namespace ly::probe
