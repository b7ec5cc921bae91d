#include "passes/grid/tiles.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "ir/shared_array.h"
#include "ir/views.h"
#include "passes/grid/iteration_space.h"
#include "support/format.h"

namespace ly::passes {

using namespace ir;

namespace {

using Sizes = std::vector<std::int64_t>;

/// A sparse node's block is taken whole up to this size, since its halo then counts least.
constexpr std::int64_t kMostCellsOfBlock = 512;
constexpr std::int64_t kFewestCellsOfBlock = 8;
constexpr std::int64_t kLongestChunk = 4096;

std::int64_t product(const Sizes& sizes) {
  return std::reduce(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies());
}

std::size_t rank_of(const Array& array) {
  return array.axes.size() - static_cast<std::size_t>(array.element_axes);
}

Sizes element_shape_of(const Array& array) {
  Sizes sizes;
  for (std::size_t axis = rank_of(array); axis < array.axes.size(); ++axis) {
    sizes.push_back(array.axes[axis].extent.value);
  }
  return sizes;
}

/// Whether the same indices exist in both, and are active together.
bool have_same_cells(const Array& x, const Array& y) {
  const auto same = [](const Axis& p, const Axis& q) {
    return p.first == q.first && p.extent == q.extent;
  };
  return x.level == y.level && x.axis_set == y.axis_set && rank_of(x) == rank_of(y) &&
         std::equal(x.axes.begin(), x.axes.end() - x.element_axes, y.axes.begin(), same);
}

/// The level of an array, and those above it.
std::set<int> levels_of(const Kernel& kernel, const Array& array) {
  std::set<int> levels;
  for (int at = array.level; at >= 0; at = kernel.levels[static_cast<std::size_t>(at)].parent) {
    levels.insert(at);
  }
  return levels;
}

}  // namespace

// Planning.

Tiles::Tiles(analysis::LoopSummary& loop, int block_size, const GridTarget& target,
             Builder& builder, Map map)
    : loop_(loop),
      b_(builder),
      map_(std::move(map)),
      shape_(loop.indices.size(), 1),
      room_(target.max_shared_bytes / 2.0) {  // Reductions may take the rest.
  const Kernel& kernel = loop.facts.kernel;
  std::set<int> hinted;
  for (const analysis::Site& site : loop.accesses) {
    const Inst& access = kernel[site.value];
    if (kernel.array_of(access).block_local) hinted.insert(static_cast<int>(access.imm));
  }
  std::map<int, Request> requests;
  for (const int number : hinted) {
    if (const std::string_view why = obstacle(number, target); !why.empty()) {
      decline(number, why);
    } else if (Request wanted = request(number); wanted.accesses.empty()) {
      decline(number, "its indices are not known to be near the loop's; see ti.assume_in_range");
    } else {
      requests.emplace(number, std::move(wanted));
    }
  }
  if (requests.empty()) return;
  choose_shape(requests, block_size);
  for (const auto& [number, wanted] : requests) {
    if (loop.identity != loop.indices && product(shape_) < kFewestCellsOfBlock) {
      decline(number, "the loop's field has no dense blocks, or only tiny ones");
    } else if (!grant(number, wanted)) {
      decline(number, "its tile does not fit in shared memory");
    }
  }
}

const Array& Tiles::array(int number) const {
  return loop_.facts.kernel.arrays[static_cast<std::size_t>(number)];
}

void Tiles::decline(int number, std::string_view why) {
  notes_.push_back(strf("ti.block_local does nothing for {}: {}", array(number).name, why));
}

std::string_view Tiles::obstacle(int number, const GridTarget& target) const {
  const Kernel& kernel = loop_.facts.kernel;
  const Array& wanted = array(number);
  const std::set<int> levels = levels_of(kernel, wanted);
  const auto is_narrow = [&](Value index) { return kernel.type(index) == Scalar::i32; };
  const auto is_list = [&](int at) {
    return kernel.levels[static_cast<std::size_t>(at)].kind == Level::Kind::dynamic;
  };
  if (rank_of(wanted) == 0 || shape_.empty()) return "it or the loop has no axes";
  if ((wanted.wide && levels.empty()) || !std::ranges::all_of(loop_.indices, is_narrow)) {
    return "its indices or the loop's have 64 bits";
  }
  if (bit_width(wanted.element) < 32) return "its elements have fewer than 32 bits";
  if (std::ranges::any_of(levels, is_list)) return "it is in a dynamic node";
  if (wanted.alias_group >= 0) return "it overlaps another array";
  if (loop_.through_calls.reads.contains(number) || !loop_.through_calls.writes.empty()) {
    return "a recursive function may use it";
  }
  bool reads = false;
  bool adds = false;
  for (const analysis::Site& site : loop_.accesses) {
    const Inst& access = kernel[site.value];
    const Array& reached = kernel.array_of(access);
    if (reached.role != Role::data && levels.contains(reached.level)) {
      return "the loop asks or changes which of its cells are active";
    }
    if (access.imm != number) continue;
    const bool is_addition = access.op == Op::atomic && access.combine == Combine::add &&
                             loop_.facts.uses[site.value] == 0;
    reads |= access.op == Op::load;
    adds |= is_addition;
    if ((reads && adds) || (!is_addition && access.op != Op::load)) {
      return "the loop must only read it, or only add to it";
    }
  }
  if (adds && bit_width(wanted.element) == 64 && target.backend != Backend::cuda) {
    return "only CUDA is sure to have 64-bit atomics in shared memory";
  }
  return {};
}

Tiles::Request Tiles::request(int number) {
  Request wanted;
  for (const analysis::Site& site : loop_.accesses) {
    if (loop_.facts.kernel[site.value].imm != number) continue;
    Assumptions assumed;
    std::vector<Window> windows;
    for (std::size_t axis = 0; axis < rank_of(array(number)); ++axis) {
      std::optional<Window> window = window_of(loop_, site.indices[axis], assumed);
      if (window && !wanted.accesses.empty()) window = join(*window, wanted.region.windows[axis]);
      if (!window) break;
      windows.push_back(std::move(*window));
    }
    if (windows.size() != rank_of(array(number))) continue;
    wanted.region = {.windows = std::move(windows), .scatters = site.writes};
    Values& hints = wanted.accesses[site.value];
    for (const auto& entry : assumed) hints.push_back(entry.first);
    assumptions_.merge(assumed);
  }
  return wanted;
}

void Tiles::choose_shape(const std::map<int, Request>& requests, int block_size) {
  const Kernel& kernel = loop_.facts.kernel;
  const Inst& loop = kernel[loop_.loop];
  const bool is_sparse = loop_.identity != loop_.indices;
  for (std::size_t axis = 0; axis < shape_.size() && !is_sparse; ++axis) {
    axis_of_[loop_.indices[axis]] = axis;
  }
  for (const Value v : loop.body().body) {
    for (std::size_t k = 0; kernel[v].op == Op::cell && k < kernel[v].results.size(); ++k) {
      const Value place = CellAxis(kernel[v], k).place;
      if (!loop_.is_index(place)) continue;
      axis_of_[kernel[v].results[k]] = static_cast<std::size_t>(kernel[place].imm);
    }
  }
  std::set<Value> anchors;
  for (const auto& entry : requests) {
    for (const Window& window : entry.second.region.windows) {
      for (const auto& anchor : window.anchors) anchors.insert(anchor.first);
    }
  }

  // Iterations that move no window, as the particles in a cell's list do, all share one tile.
  Sizes limits(shape_.size(), 1);
  Sizes free(shape_.size(), 1);
  for (const auto& [coordinate, axis] : axis_of_) {
    const auto begin = kernel.integer(CountedLoop{loop}.begin(axis));
    const auto end = kernel.integer(CountedLoop{loop}.end(axis));
    const std::int64_t length = begin && end ? *end - *begin : kLongestChunk;
    (is_sparse && !anchors.contains(coordinate) ? free : limits)[axis] =
        std::clamp<std::int64_t>(length, 1, kLongestChunk);
  }
  // As near a cube as may be, which has the least halo.
  const std::int64_t most = std::max<std::int64_t>(block_size, is_sparse ? kMostCellsOfBlock : 1);
  for (Sizes before; std::exchange(before, shape_) != shape_;) {
    for (std::size_t axis = shape_.size(); axis-- > 0;) {
      const std::int64_t longer = std::min(2 * shape_[axis], limits[axis]);
      if (product(shape_) / shape_[axis] * longer <= most) shape_[axis] = longer;
    }
  }
  for (std::size_t axis = shape_.size(); axis-- > 0;) {
    shape_[axis] *= std::clamp<std::int64_t>(kLongestChunk / product(shape_), 1, free[axis]);
  }
  block_size_ = static_cast<int>(std::min<std::int64_t>(product(shape_), block_size));
}

bool Tiles::grant(int number, const Request& request) {
  const Array& wanted = array(number);
  auto region = std::ranges::find_if(regions_, [&](const Region& known) {
    return known.windows == request.region.windows && known.scatters == request.region.scatters &&
           have_same_cells(array(known.arrays[0]), wanted);
  });
  const bool needs_flags = region == regions_.end() && request.region.scatters && wanted.level >= 0;
  const Sizes cells = sizes_of(request.region);
  const Sizes element = element_shape_of(wanted);
  auto bytes = static_cast<double>(product(element) * byte_size(wanted.element) +
                                   (needs_flags ? byte_size(Scalar::i32) : 0));
  std::string text;
  for (const std::int64_t size : cells) {
    bytes *= static_cast<double>(size);
    text += strf("{}{}", text.empty() ? "" : " x ", size);
  }
  bytes += 2 * kSharedAlignment;
  if (bytes > room_) return false;
  room_ -= bytes;

  if (region == regions_.end()) region = regions_.insert(region, request.region);
  region->arrays.push_back(number);
  if (needs_flags) region->touched = add_shared_array(b_.kernel(), "touched", Scalar::i32, cells);
  Sizes sizes = cells;
  sizes.insert(sizes.end(), element.begin(), element.end());
  copies_[number] = {add_shared_array(b_.kernel(), wanted.name + ".tile", wanted.element, sizes),
                     static_cast<std::size_t>(region - regions_.begin())};
  accesses_.insert(request.accesses.begin(), request.accesses.end());
  notes_.push_back(strf("{} is {} a tile of {} in shared memory", wanted.name,
                        region->scatters ? "added to through" : "read from", text));
  return true;
}

/// The window of all of a tile's iterations, from the anchors of its first.
Window Tiles::over_tile(Window window) const {
  for (const auto& [anchor, weight] : window.anchors) {
    const auto axis = axis_of_.find(anchor);
    if (axis == axis_of_.end()) continue;
    (weight < 0 ? window.low : window.high) += weight * (shape_[axis->second] - 1);
  }
  return window;
}

Sizes Tiles::sizes_of(const Region& region) const {
  Sizes sizes;
  for (const Window& window : region.windows) {
    const Window whole = over_tile(window);
    sizes.push_back(whole.high - whole.low + 1);
  }
  return sizes;
}

// Emitting.

Value Tiles::start_of(const Window& window) {
  Value start = b_.i32(over_tile(window).low);
  for (const auto& [anchor, weight] : window.anchors) {
    start = b_.add(start, b_.mul(b_.cast(Scalar::i32, map_(anchor)), b_.i32(weight)));
  }
  return start;
}

void Tiles::share_out(const Sizes& box, Value thread,
                      const std::function<void(const Values&)>& visit) {
  Values bounds;
  for (const std::int64_t size : box) bounds.insert(bounds.end(), {b_.i32(0), b_.i32(size)});
  IterationSpace places(b_, bounds, Sizes(box.size(), 1));
  const auto visit_place = [&](Value number) { visit(places.indices(number)); };
  if (product(box) == block_size_) return visit_place(thread);
  places.stride(thread, b_.i32(block_size_), visit_place);
}

void Tiles::for_cells(const Region& region, Value thread,
                      const std::function<void(const Cell&)>& visit) {
  share_out(sizes_of(region), thread, [&](const Values& local) {
    Cell cell{local, {}, b_.boolean(true)};
    for (std::size_t k = 0; k < local.size(); ++k) {
      const Axis& axis = array(region.arrays[0]).axes[k];
      cell.global.push_back(b_.add(region.starts[k], local[k]));
      const Value position = b_.cast(Scalar::u32, b_.sub(cell.global[k], b_.i32(axis.first)));
      cell.exists = b_.bit_and(cell.exists, b_.lt(position, b_.quantity(Scalar::u32, axis.extent)));
    }
    visit(cell);
  });
}

void Tiles::for_scalars(const Region& region, const Cell& cell,
                        const std::function<void(int, const Cell&)>& visit) {
  for (const int number : region.arrays) {
    const Sizes element = element_shape_of(array(number));
    for (std::int64_t k = 0; k < product(element); ++k) {
      Cell scalar = cell;
      std::int64_t stride = product(element);
      for (const std::int64_t size : element) {
        stride /= size;
        scalar.local.push_back(b_.i32(k / stride % size));
        scalar.global.push_back(scalar.local.back());
      }
      visit(number, scalar);
    }
  }
}

void Tiles::enter(Value thread) {
  for (const auto& [hint, window] : assumptions_) assumed_starts_[hint] = start_of(window);
  for (Region& region : regions_) {
    for (const Window& window : region.windows) region.starts.push_back(start_of(window));
    for_cells(region, thread, [&](const Cell& cell) {
      const auto fill = [&](bool copies) {
        for_scalars(region, cell, [&](int number, const Cell& scalar) {
          const Scalar type = array(number).element;
          b_.store(copies_.at(number).shared, scalar.local,
                   copies ? b_.load(number, scalar.global) : b_.integer(type, 0));
        });
        return Values{};
      };
      b_.if_(
          region.scatters ? b_.boolean(false) : cell.exists, [&] { return fill(true); },
          [&] { return fill(false); });
      if (region.touched >= 0) b_.store(region.touched, cell.local, b_.i32(0));
    });
  }
  b_.emit({.op = Op::barrier});
}

const Values* Tiles::assumptions_of(Value access) const {
  const auto found = accesses_.find(access);
  return found != accesses_.end() ? &found->second : nullptr;
}

Value Tiles::holds(Value hint) {
  const Window whole = over_tile(assumptions_.at(hint));
  const Value further = b_.sub(b_.cast(Scalar::i32, map_(hint)), assumed_starts_.at(hint));
  return b_.le(b_.cast(Scalar::u32, further), b_.integer(Scalar::u32, whole.high - whole.low));
}

void Tiles::redirect(Inst& access) {
  const Copy& copy = copies_.at(static_cast<int>(access.imm));
  const Region& region = regions_[copy.region];
  access.imm = copy.shared;
  Values local;
  for (std::size_t axis = 0; axis < region.starts.size(); ++axis) {
    access.args[axis] = b_.sub(b_.cast(Scalar::i32, access.args[axis]), region.starts[axis]);
    local.push_back(access.args[axis]);
  }
  if (region.touched >= 0) b_.store(region.touched, local, b_.i32(1));
}

// A thread flushes the cells that it will fill for the next tile, so one barrier is enough.
void Tiles::leave(Value thread) {
  b_.emit({.op = Op::barrier});
  for (const Region& region : regions_) {
    if (!region.scatters) continue;
    for_cells(region, thread, [&](const Cell& cell) {
      const bool is_sparse = region.touched >= 0;
      const Value was_touched =
          is_sparse ? b_.ne(b_.load(region.touched, cell.local), b_.i32(0)) : b_.boolean(true);
      b_.when(b_.bit_and(cell.exists, was_touched), [&] {
        for_scalars(region, cell, [&](int number, const Cell& scalar) {
          const Value sum = b_.load(copies_.at(number).shared, scalar.local);
          b_.when(is_sparse ? b_.boolean(true) : b_.ne(sum, b_.integer(b_.type(sum), 0)),
                  [&] { b_.atomic(Combine::add, number, scalar.global, sum); });
        });
      });
    });
  }
}

}  // namespace ly::passes
