#include "passes/grid/tiles.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ir/shared_array.h"
#include "passes/grid/iteration_space.h"

namespace ly::passes {

using namespace ir;

namespace {

/// Beyond this, a stencil is too sparse for a copy of all between its points to pay.
constexpr std::int64_t kFurthestReach = 64;

}  // namespace

Tiles::Tiles(analysis::LoopSummary& loop, int block_size, const GridTarget& target,
             Builder& builder)
    : b_(builder), shape_(loop.indices.size(), 1) {
  const Kernel& kernel = loop.facts.kernel;
  const auto is_narrow = [&](Value index) { return kernel.type(index) == Scalar::i32; };
  if (shape_.empty() || !std::ranges::all_of(loop.indices, is_narrow)) return;
  // As near a cube as may be, which has the least halo.
  for (std::size_t turn = 0; 2 * block_size_ <= block_size; ++turn, block_size_ *= 2) {
    shape_[shape_.size() - 1 - turn % shape_.size()] *= 2;
  }
  std::set<std::int64_t> hinted;
  for (const analysis::Site& site : loop.accesses) {
    if (kernel.array_of(kernel[site.value]).block_local) hinted.insert(kernel[site.value].imm);
  }
  double room = target.max_shared_bytes / 2.0;  // Reductions may take the rest.
  for (const std::int64_t number : hinted) {
    std::optional<Copy> copy = plan(loop, number);
    if (!copy) continue;
    const Array& array = kernel.arrays[static_cast<std::size_t>(number)];
    std::vector<std::int64_t> sizes;
    double bytes = byte_size(array.element);
    for (const Window& window : copy->windows) {
      bytes *= static_cast<double>(sizes.emplace_back(window.size));
    }
    if (bytes + kSharedAlignment > room) continue;
    room -= bytes + kSharedAlignment;
    copy->shared = add_shared_array(b_.kernel(), array.name + ".tile", array.element, sizes);
    copies_[static_cast<int>(number)] = std::move(*copy);
  }
}

std::optional<Tiles::Window> Tiles::window_of(const analysis::LoopSummary& loop,
                                              const analysis::Site& site, std::size_t axis) const {
  const Kernel& kernel = loop.facts.kernel;
  const Array& array = kernel.array_of(kernel[site.value]);
  if (axis + static_cast<std::size_t>(array.element_axes) >= array.axes.size()) {
    return Window{.size = array.axes[axis].extent.value};
  }
  const auto& form = site.forms[axis];
  const auto base = form ? form->base.constant() : std::nullopt;
  if (!form || !base) return {};
  Window window{.low = *base, .size = 1};
  for (const auto& [counter, stride] : form->strides) {
    if (stride.constant() != 1) return {};
    if (loop.is_index(counter)) {
      if (window.loop_axis >= 0) return {};
      window.loop_axis = static_cast<int>(kernel[counter].imm);
      window.size += shape_[static_cast<std::size_t>(window.loop_axis)] - 1;
      continue;
    }
    const auto low = loop.range(counter).low.constant();
    const auto high = loop.range(counter).high.constant();
    if (!low || !high || *high < *low || *high - *low > kFurthestReach) return {};
    window.low += *low;
    window.size += *high - *low;
  }
  return std::abs(window.low) <= kFurthestReach ? std::optional(window) : std::nullopt;
}

std::optional<Tiles::Copy> Tiles::plan(const analysis::LoopSummary& loop,
                                       std::int64_t number) const {
  const Kernel& kernel = loop.facts.kernel;
  const Array& array = kernel.arrays[static_cast<std::size_t>(number)];
  if (array.alias_group >= 0 || array.level >= 0 || !array.bits.empty() || array.wide ||
      array.axes.empty() || bit_width(array.element) < 32 ||
      loop.through_calls.reads.contains(number) || loop.through_calls.writes.contains(number)) {
    return {};
  }
  Copy copy;
  for (const analysis::Site& site : loop.accesses) {
    const Inst& access = kernel[site.value];
    if (access.imm != number) continue;
    const bool adds = access.op == Op::atomic && access.combine == Combine::add &&
                      loop.facts.uses[site.value] == 0;
    const bool is_first = copy.windows.empty();
    if ((!adds && access.op != Op::load) || (!is_first && adds != copy.scatters)) return {};
    copy.scatters = adds;
    for (std::size_t axis = 0; axis < array.axes.size(); ++axis) {
      const std::optional<Window> window = window_of(loop, site, axis);
      if (!window) return {};
      if (is_first) copy.windows.push_back(*window);
      Window& all = copy.windows[axis];
      if (all.loop_axis != window->loop_axis) return {};
      const std::int64_t end = std::max(all.low + all.size, window->low + window->size);
      all.low = std::min(all.low, window->low);
      all.size = end - all.low;
    }
  }
  return copy;
}

void Tiles::for_cells(int array, const Copy& copy, Value thread, const CellAction& action) {
  Values bounds;
  for (const Window& window : copy.windows) {
    bounds.insert(bounds.end(), {b_.i32(0), b_.i32(window.size)});
  }
  IterationSpace cells(b_, bounds, std::vector<std::int64_t>(copy.windows.size(), 1), false);
  cells.stride(thread, b_.i32(block_size_), [&](Value number) {
    const Values local = cells.indices(number);
    Values global;
    Value exists = b_.boolean(true);
    for (const Axis& axis : b_.kernel().arrays[static_cast<std::size_t>(array)].axes) {
      const Value index = b_.add(copy.starts[global.size()], local[global.size()]);
      const Value position = b_.cast(Scalar::u32, b_.sub(index, b_.i32(axis.first)));
      exists = b_.bit_and(exists, b_.lt(position, b_.quantity(Scalar::u32, axis.extent)));
      global.push_back(index);
    }
    action(local, global, exists);
  });
}

Values Tiles::enter(const Values& origin, Value thread) {
  for (auto& entry : copies_) {
    const int array = entry.first;
    Copy& copy = entry.second;
    for (const Window& window : copy.windows) {
      const Value corner =
          window.loop_axis < 0 ? b_.i32(0) : origin[static_cast<std::size_t>(window.loop_axis)];
      copy.starts.push_back(b_.add(corner, b_.i32(window.low)));
    }
    const Scalar type = b_.kernel().arrays[static_cast<std::size_t>(array)].element;
    const Value nothing = b_.constant(type, identity_of(Combine::add, type));
    for_cells(array, copy, thread, [&](const Values& local, const Values& global, Value exists) {
      const Values first = b_.if_(
          copy.scatters ? b_.boolean(false) : exists,
          [&] { return Values{b_.load(array, global)}; }, [&] { return Values{nothing}; });
      b_.store(copy.shared, local, first[0]);
    });
  }
  b_.emit({.op = Op::barrier});

  Values indices = origin;
  Value rest = thread;
  for (std::size_t axis = shape_.size(); axis-- > 0;) {
    indices[axis] = b_.add(origin[axis], b_.binary(Op::mod, rest, b_.i32(shape_[axis])));
    rest = b_.binary(Op::floor_div, rest, b_.i32(shape_[axis]));
  }
  return indices;
}

void Tiles::redirect(Inst& access) {
  const auto found = copies_.find(static_cast<int>(access.imm));
  if (found == copies_.end()) return;
  const Copy& copy = found->second;
  access.imm = copy.shared;
  for (std::size_t axis = 0; axis < copy.starts.size(); ++axis) {
    access.args[axis] = b_.sub(b_.cast(Scalar::i32, access.args[axis]), copy.starts[axis]);
  }
}

// A thread flushes the cells that it will fill for the next tile, so one barrier is enough.
void Tiles::leave(Value thread) {
  b_.emit({.op = Op::barrier});
  for (const auto& entry : copies_) {
    const int array = entry.first;
    const Copy& copy = entry.second;
    if (!copy.scatters) continue;
    for_cells(array, copy, thread, [&](const Values& local, const Values& global, Value exists) {
      const Value sum = b_.load(copy.shared, local);
      b_.when(b_.bit_and(exists, b_.ne(sum, b_.integer(b_.type(sum), 0))),
              [&] { b_.atomic(Combine::add, array, global, sum); });
    });
  }
}

}  // namespace ly::passes
