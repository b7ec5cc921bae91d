#include "driver/pointwise_chain.h"

#include <algorithm>
#include <utility>

#include "driver/engine.h"
#include "driver/waiter.h"
#include "passes/grid/join_kernels.h"
#include "passes/pipeline.h"

namespace ly::driver {
namespace {

using runtime::Claim;

/// A program whose sequences never repeat must not compile for ever.
constexpr std::size_t kMostLinks = 256;

PointwiseChain* active = nullptr;

}  // namespace

PointwiseChain::Link::Link(ir::Kernel shallow, std::shared_ptr<runtime::GridExecutable> loaded)
    : kernel(std::move(shallow)),
      shapes(passes::slots_of_shapes(kernel)),
      executable(std::move(loaded)) {}

bool PointwiseChain::takes(const std::shared_ptr<runtime::GridExecutable>& executable,
                           FunctionRef<ir::Kernel()> source) {
  if (const auto known = single_.find(executable); known != single_.end()) {
    return known->second != nullptr;
  }
  if (single_.size() == kMostLinks) return false;
  std::shared_ptr<Link>& link = single_[executable];
  if (executable->info().tasks.size() > 2) return false;
  ir::Kernel kernel = source();
  passes::lower_to_shallow(kernel, /*for_lanes=*/false, [](std::string_view, const ir::Kernel&) {});
  if (passes::is_one_plain_loop(kernel)) {
    link = std::make_shared<Link>(std::move(kernel), executable);
  }
  return link != nullptr;
}

bool PointwiseChain::add(Launch launch) {
  if (Claim::are_held() || (Claim::has_settler() && active != this)) return false;
  const std::shared_ptr<Link> own = single_.at(launch.executable);
  launch.slots.resize(static_cast<std::size_t>(own->kernel.slot_count));
  if (link_ && try_to_join(*own, launch)) return true;
  run();
  link_ = own;
  waiting_ = std::move(launch);
  active = this;
  Claim::settle_through(settle);
  return true;
}

bool PointwiseChain::try_to_join(const Link& own, const Launch& launch) {
  // Addresses, extents and bounds that are equal share a slot, which tells the compiler so.
  std::vector<std::uint64_t> slots(kFirstFreeSlot);
  std::map<std::uint64_t, int> shared;
  std::vector<int> places;
  std::map<int, runtime::SlotMemory> memory;
  const auto place = [&](const Link& link, const Launch& each) {
    const std::size_t start = places.size();
    for (int slot = 0; const std::uint64_t value : each.slots) {
      const auto next = static_cast<int>(slots.size());
      places.push_back(link.shapes.contains(slot++) ? shared.try_emplace(value, next).first->second
                                                    : next);
      if (places.back() == next) slots.push_back(value);
    }
    for (runtime::SlotMemory reached : each.memory) {
      reached.slot = places[start + static_cast<std::size_t>(reached.slot)];
      memory.emplace(reached.slot, reached);
    }
  };
  place(*link_, waiting_);
  place(own, launch);

  auto known = link_->longer.find({&own, places});
  if (known == link_->longer.end()) {
    if (links_ == kMostLinks) return false;
    ++links_;
    std::optional<ir::Kernel> joined = passes::join_kernels(link_->kernel, own.kernel, places);
    auto link = joined ? std::make_shared<Link>(*std::move(joined), nullptr) : nullptr;
    known = link_->longer.emplace(std::pair(&own, places), std::move(link)).first;
  }
  if (!known->second) return false;

  link_ = std::shared_ptr(known->second);
  waiting_.slots = std::move(slots);
  waiting_.memory.clear();
  for (const auto& entry : memory) waiting_.memory.push_back(entry.second);
  waiting_.buffers.insert(waiting_.buffers.end(), launch.buffers.begin(), launch.buffers.end());
  waiting_.reaches.insert(waiting_.reaches.end(), launch.reaches.begin(), launch.reaches.end());
  return true;
}

void PointwiseChain::run() {
  const std::shared_ptr<Link> link = std::move(link_);
  if (!link) return;
  Launch launch = std::move(waiting_);
  active = nullptr;
  Claim::settle_through(nullptr);

  // With this caller nothing interrupts it, so no launch is lost.
  runtime::NoCaller caller;
  const Claim claim(launch.reaches);
  if (!link->executable) {
    const Hooks none;
    Waiter waiter(caller, none);
    link->executable = engine_.grid_executable_for(link->kernel, waiter, /*is_watched=*/false);
  }
  launch.slots.resize(static_cast<std::size_t>(link->executable->info().slot_count));
  std::pmr::monotonic_buffer_resource memory;
  link->executable->launch({.slots = launch.slots, .memory = launch.memory, .may_wait = true},
                           caller, memory);
}

void PointwiseChain::settle(std::span<const runtime::Reach> reaches) {
  if (active != nullptr && conflict(reaches, active->waiting_.reaches)) active->run();
}

void PointwiseChain::drop() {
  if (active == this) {
    active = nullptr;
    Claim::settle_through(nullptr);
  }
  link_.reset();
  waiting_ = {};
  single_.clear();
}

}  // namespace ly::driver
