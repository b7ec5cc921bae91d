#include "bindings/last_arrays.h"

#include <algorithm>
#include <iterator>
#include <unordered_set>
#include <utility>

#include "bindings/container.h"
#include "bindings/recorded_call.h"
#include "driver/field.h"

namespace ly::bindings {
namespace {

/// Those that hold a launch. Never freed, since ndarrays die until the process ends.
std::unordered_set<LastArrays*>& holders() {
  static auto* const all = new std::unordered_set<LastArrays*>;
  return *all;
}

}  // namespace

void LastArrays::note(const std::shared_ptr<driver::Kernel>& kernel,
                      std::span<const PassedArray> arrays, const driver::Invocation& invocation) {
  auto hash = reinterpret_cast<std::uintptr_t>(kernel.get());
  for (const PassedArray& array : arrays) {
    if (array.storage == nullptr) return;
    hash = mix(hash, reinterpret_cast<std::uintptr_t>(array.source));
  }
  if (std::exchange(previous_, hash) != hash) return;

  auto launch = std::make_shared<Launch>();
  launch->kernel = kernel;
  launch->placed = invocation.placed_arrays();
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    const PassedArray& array = arrays[k];
    if (!array.storage->has_memory()) return;  // A reset came while it ran.
    launch->sources.push_back(array.source);
    as_container(array.source)->is_remembered = true;
    launch->storages.push_back(array.storage);
    launch->buffers.push_back(array.buffer);
    if (kernel->signature().arrays[k].is_written) launch->written.push_back(array.storage);
  }
  holders().insert(this);
  launch_ = std::move(launch);
}

void LastArrays::forget() {
  if (!launch_) return;
  holders().erase(this);
  launch_.reset();
}

void LastArrays::forget_all_with(const driver::Field& dying) {
  std::vector<LastArrays*> affected;
  std::ranges::copy_if(holders(), std::back_inserter(affected), [&](const LastArrays* each) {
    return std::ranges::count(each->launch_->storages, &dying) != 0;
  });
  for (LastArrays* each : affected) each->forget();
}

void LastArrays::forget_all() {
  while (!holders().empty()) (*holders().begin())->forget();
}

}  // namespace ly::bindings
