#include "debug/shadows.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>
#include <numeric>

#include "debug/notes.h"
#include "support/error.h"
#include "support/os/fork.h"
#include "support/os/pages.h"

namespace ly::debug {
namespace {

constexpr std::int64_t kCellBytes = 8;
constexpr std::int64_t kMostCells = std::int64_t{1} << 41;

struct Unmap {
  void operator()(std::int64_t* start) const {
    unmap_pages(reinterpret_cast<std::byte*>(start), static_cast<std::size_t>(words * kCellBytes));
  }

  std::int64_t words = 0;
};
using Mapping = std::unique_ptr<std::int64_t[], Unmap>;

/// Where an array lies, in elements from address 0, or from anywhere if it goes by index.
struct Extent {
  std::int64_t origin = 0;  ///< What its slot points to.
  std::int64_t begin = 0;
  std::int64_t end = 0;
  int element_bytes = 0;  ///< 0 if it shares no element with another.
};

Extent extent_of(const RacePlan::Watched& watched, std::span<const std::uint64_t> slots) {
  const ir::Array& array = watched.array;
  const auto number = [&](const ir::Quantity& quantity) {
    return quantity.is_known()
               ? quantity.value
               : static_cast<std::int64_t>(slots[static_cast<std::size_t>(quantity.slot)]);
  };
  if (watched.goes_by_index()) {
    double cells = 1;
    for (const ir::Axis& axis : array.axes) cells *= static_cast<double>(number(axis.extent));
    return {.end = static_cast<std::int64_t>(std::min(cells, 2.0 * kMostCells))};
  }
  const int bytes = byte_size(array.element);
  const std::int64_t origin = number({.slot = array.slot}) / bytes;
  Extent extent{origin, origin + array.offset, origin + array.offset + 1, bytes};
  for (const ir::Axis& axis : array.axes) {
    std::int64_t last = std::max<std::int64_t>(number(axis.extent) - 1, 0);
    for (std::size_t k = axis.digits.size(); k-- > 0;) {
      const ir::Digit& digit = axis.digits[k];
      const std::int64_t reach = (k == 0 ? last : digit.size - 1) * number(digit.stride);
      (reach < 0 ? extent.begin : extent.end) += reach;
      if (k != 0) last /= digit.size;
    }
  }
  return extent;
}

/// Gives each array the number of the cell at its origin, and returns how many cells there are.
/// Arrays that overlap share cells.
std::int64_t place(const std::vector<Extent>& extents, std::vector<std::int64_t>& origins) {
  std::vector<std::size_t> order(extents.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t k) {
    return std::pair(extents[k].element_bytes, extents[k].begin);
  });
  std::int64_t cells = 0;
  Extent group;
  for (const std::size_t k : order) {
    const Extent& own = extents[k];
    if (own.element_bytes == 0 || own.element_bytes != group.element_bytes ||
        own.begin >= group.end) {
      group = {.begin = own.begin, .end = own.begin, .element_bytes = own.element_bytes};
    }
    origins[k] = cells - (group.end - own.origin);
    cells += std::max<std::int64_t>(own.end - group.end, 0);
    group.end = std::max(group.end, own.end);
  }
  return cells;
}

std::string listed(const std::int64_t* numbers, std::size_t count) {
  std::string text;
  for (std::size_t k = 0; k < count; ++k) text += strf("{}{}", k == 0 ? "" : ", ", numbers[k]);
  return text;
}

}  // namespace

/// Keeps the memory of the last launch for the next, of any kernel.
class Shadows::Store {
 public:
  static std::shared_ptr<Store> shared() {
    static auto& known = *new std::pair<ForkSafeMutex, std::weak_ptr<Store>>;
    const std::lock_guard lock(known.first);
    std::shared_ptr<Store> store = known.second.lock();
    if (!store) known.second = store = std::make_shared<Store>();
    return store;
  }

  /// Null if there is no room.
  Mapping take(std::int64_t words) {
    const std::lock_guard lock(mutex_);
    if (spare_ && spare_.get_deleter().words >= words &&
        spare_[finding::kIterationsSoFar] < cell::kIterations / 2) {
      return std::move(spare_);
    }
    spare_.reset();
    std::byte* start =
        map_pages(static_cast<std::size_t>(words * kCellBytes), /*only_reserve=*/true);
    return {reinterpret_cast<std::int64_t*>(start), {words}};
  }

  void give_back(Mapping mapping) {
    const std::lock_guard lock(mutex_);
    spare_ = std::move(mapping);
  }

 private:
  ForkSafeMutex mutex_;
  Mapping spare_{nullptr, Unmap{}};
};

Shadows::Shadows(RacePlan plan) : plan_(std::move(plan)), store_(Store::shared()) {}

void Shadows::watch(std::span<std::uint64_t> slots, FunctionRef<void()> launch) const {
  std::vector<Extent> extents;
  for (const RacePlan::Watched& each : plan_.arrays) extents.push_back(extent_of(each, slots));
  std::vector<std::int64_t> origins(extents.size());
  const std::int64_t cells = place(extents, origins);
  Mapping memory =
      cells > kMostCells ? Mapping{nullptr, Unmap{}} : store_->take(finding::kSize + 2 * cells);
  if (!memory) {
    throw Error(
        ErrorKind::memory,
        strf("check_races needs addresses for 16 bytes beside each element that kernel '{}' "
             "may race on, active or not, and there is no room for {} elements; put "
             "ti.loop_config(unordered=True) before the loop to leave it unchecked",
             plan_.kernel, cells));
  }
  const auto point = [&](int slot, std::int64_t word) {
    slots[static_cast<std::size_t>(slot)] =
        std::bit_cast<std::uint64_t>(memory.get()) + static_cast<std::uint64_t>(word * kCellBytes);
  };
  point(plan_.finding_slot, 0);
  for (std::size_t k = 0; k < origins.size(); ++k) {
    point(plan_.arrays[k].slot, finding::kSize + origins[k]);
    point(plan_.arrays[k].slot + 1, finding::kSize + cells + origins[k]);
  }
  try {
    launch();
  } catch (const Error& error) {
    // The loop number is written last, and not at all if the loop failed in some other way.
    if (error.kind() == ErrorKind::assertion && memory[finding::kLoop] != 0) explain(memory.get());
    throw;
  }
  store_->give_back(std::move(memory));
}

void Shadows::explain(const std::int64_t* found) const {
  const ir::Array& array = plan_.arrays[static_cast<std::size_t>(found[finding::kArray])].array;
  const auto components = static_cast<std::size_t>(array.element_axes);
  const std::size_t rank = array.axes.size() - components;
  std::string element =
      strf("{}[{}]", array.name, rank == 0 ? "None" : listed(found + finding::kElement, rank));
  if (components != 0)
    element += strf("[{}]", listed(found + finding::kElement + rank, components));
  if (array.slot == kScratchSlot) element = "a variable from outside the loop";

  const std::vector<std::string>& names =
      plan_.index_names[static_cast<std::size_t>(found[finding::kLoop] - 1)];
  std::string text = strf("two iterations race on {}", element);
  const RacePlan::Site* site = nullptr;
  for (std::int64_t which = 0; which < 2; ++which) {
    const std::int64_t access = found[finding::kAccesses + which];
    const std::int64_t* index = found + finding::kIndices + which * finding::kMostAxes;
    const std::int64_t kind = access % cell::kKinds;
    site = &plan_.sites[static_cast<std::size_t>((access >> cell::kSiteShift) % cell::kSites) %
                        plan_.sites.size()];
    text += "\nthe iteration";
    for (const std::string& name : names) text += strf(" {} = {},", name, *index++);
    if (!names.empty()) text.pop_back();
    text += strf(" {} at {}{}",
                 kind == cell::kRead     ? "reads it"
                 : kind == cell::kAtomic ? "updates it atomically"
                                         : "writes it",
                 describe(site->where), site->calls);
  }
  text += "\nIf any order will do, put ti.loop_config(unordered=True) before the loop";
  throw Error(ErrorKind::assertion, strf("{}\n(in kernel '{}')", text, plan_.kernel), site->where);
}

}  // namespace ly::debug
