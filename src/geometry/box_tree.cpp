#include "geometry/box_tree.h"

#include <algorithm>
#include <array>
#include <limits>

#include "support/error.h"

namespace ly::geometry {
namespace {

constexpr std::size_t kAxes = 3;
constexpr std::size_t kBins = 16;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// The fourth entry lets the compiler use one vector register.
using Point = std::array<float, 4>;

struct Box {
  Point lower{kInfinity, kInfinity, kInfinity, kInfinity};
  Point upper{-kInfinity, -kInfinity, -kInfinity, -kInfinity};

  void add(const Box& other) {
    for (std::size_t k = 0; k < lower.size(); ++k) {
      lower[k] = std::min(lower[k], other.lower[k]);
      upper[k] = std::max(upper[k], other.upper[k]);
    }
  }
  float centre(std::size_t axis) const { return (lower[axis] + upper[axis]) / 2; }
  double extent(std::size_t axis) const { return upper[axis] - lower[axis]; }
  /// Half of it. A little of the edges counts too, so that points on a line still get a good tree.
  double area() const {
    const double edges = extent(0) + extent(1) + extent(2);
    return extent(0) * extent(1) + extent(1) * extent(2) + extent(2) * extent(0) +
           edges * edges / 1024;
  }
};

struct Item {
  Box box;
  std::int32_t number = 0;
};

/// Boxes that will lie under one child.
struct Group {
  std::span<Item> items;
  Box box{};
};

using Halves = std::array<Group, 2>;

Group group_of(std::span<Item> items) {
  Group group{items};
  for (const Item& item : items) group.box.add(item.box);
  return group;
}

/// Relative to a median, since single precision might not tell apart boxes far from the origin.
std::vector<Item> items_of(std::span<const double> bounds) {
  static constexpr double kFarthest = 1e37;
  const std::size_t count = bounds.size() / (2 * kAxes);
  std::vector<Item> items(count);
  std::vector<double> corners(count);
  for (std::size_t axis = 0; count > 0 && axis < kAxes; ++axis) {
    for (std::size_t k = 0; k < count; ++k) corners[k] = bounds[2 * kAxes * k + axis];
    std::ranges::nth_element(corners, corners.begin() + std::ssize(corners) / 2);
    const auto relative = [origin = corners[count / 2]](double x) {
      return static_cast<float>(std::clamp(x - origin, -kFarthest, kFarthest));
    };
    for (std::size_t k = 0; k < count; ++k) {
      items[k].box.lower[axis] = relative(bounds[2 * kAxes * k + axis]);
      items[k].box.upper[axis] = relative(bounds[2 * kAxes * k + kAxes + axis]);
      items[k].number = static_cast<std::int32_t>(k);
    }
  }
  return items;
}

Box centres_of(std::span<const Item> items) {
  Box centres;
  for (const Item& item : items) {
    const Point centre{item.box.centre(0), item.box.centre(1), item.box.centre(2), 0};
    centres.add({centre, centre});
  }
  return centres;
}

Halves split_in_the_middle(std::span<Item> items) {
  const Box centres = centres_of(items);
  const std::size_t axis = std::ranges::max(std::array<std::size_t, kAxes>{0, 1, 2}, {},
                                            [&](std::size_t k) { return centres.extent(k); });
  std::ranges::nth_element(items, items.begin() + std::ssize(items) / 2, {},
                           [&](const Item& item) { return item.box.centre(axis); });
  return {group_of(items.first(items.size() / 2)), group_of(items.subspan(items.size() / 2))};
}

/// The boxes by where their centres lie along one axis.
class Bins {
 public:
  Bins(const Box& centres, std::size_t axis, std::size_t size)
      : axis_(axis),
        size_(size),
        start_(centres.lower[axis]),
        scale_(centres.extent(axis) > 0 ? static_cast<double>(size) / centres.extent(axis) : 0) {}

  std::size_t bin_of(const Item& item) const {
    const auto bin = static_cast<int>((item.box.centre(axis_) - start_) * scale_);
    return std::min(static_cast<std::size_t>(bin), size_ - 1);
  }

  void add(const Item& item) {
    Bin& bin = bins_[bin_of(item)];
    bin.box.add(item.box);
    ++bin.count;
  }

  struct Cut {
    double cost = std::numeric_limits<double>::infinity();
    const Bins* bins = nullptr;
    std::size_t first_above = 0;
    Box below{};
    Box above{};
  };

  void improve(Cut& best) const {
    std::array<Bin, kBins> from = bins_;
    for (std::size_t k = size_ - 1; k-- > 0;) from[k].add(from[k + 1]);
    Bin below;
    for (std::size_t k = 1; k < size_; ++k) {
      below.add(bins_[k - 1]);
      if (bins_[k - 1].count == 0 || from[k].count == 0) continue;
      const double cost = below.cost() + from[k].cost();
      if (cost < best.cost) best = {cost, this, k, below.box, from[k].box};
    }
  }

 private:
  struct Bin {
    Box box;
    int count = 0;

    void add(const Bin& other) {
      box.add(other.box);
      count += other.count;
    }
    double cost() const { return box.area() * count; }
  };

  std::size_t axis_;
  std::size_t size_;
  float start_;
  double scale_;
  std::array<Bin, kBins> bins_{};
};

Halves split_by_area(std::span<Item> items) {
  const Box centres = centres_of(items);
  const std::size_t size = std::min(kBins, items.size());
  std::array axes{Bins(centres, 0, size), Bins(centres, 1, size), Bins(centres, 2, size)};
  for (const Item& item : items) {
    for (Bins& bins : axes) bins.add(item);
  }
  Bins::Cut best;
  for (const Bins& bins : axes) bins.improve(best);
  if (best.bins == nullptr) return split_in_the_middle(items);  // The centres coincide.
  const auto above = std::ranges::partition(
      items, [&](const Item& item) { return best.bins->bin_of(item) < best.first_above; });
  return {Group{items.first(items.size() - above.size()), best.below}, Group{above, best.above}};
}

/// The levels of a balanced tree.
int least_depth(std::size_t count, const TreeShape& shape) {
  int depth = 0;
  for (auto room = static_cast<std::size_t>(shape.leaf_size); room < count; ++depth) {
    room *= static_cast<std::size_t>(shape.width);
  }
  return depth;
}

/// The children of a node that may have `levels` levels, its own included.
std::vector<Group> divide(const Group& whole, const TreeShape& shape, int levels) {
  const bool must_balance = least_depth(whole.items.size(), shape) >= levels;
  const auto need = [&](const Group& group) {
    if (std::ssize(group.items) <= shape.leaf_size) return -1.0;
    return must_balance ? static_cast<double>(group.items.size()) : group.box.area();
  };
  std::vector<Group> parts{whole};
  while (std::ssize(parts) < shape.width) {
    Group& largest = *std::ranges::max_element(parts, {}, need);
    if (need(largest) < 0) break;
    const Halves halves = (must_balance ? split_in_the_middle : split_by_area)(largest.items);
    largest = halves[0];
    parts.push_back(halves[1]);
  }
  parts.resize(static_cast<std::size_t>(shape.width), {whole.items.first(0)});
  return parts;
}

}  // namespace

BoxTree build_box_tree(std::span<const double> bounds, const TreeShape& shape) {
  std::vector<Item> items = items_of(bounds);
  LY_ASSERT(std::ssize(items) <= kMostBoxes && shape.leaf_size < (1 << kCountBits) &&
            least_depth(items.size(), shape) <= shape.depth);
  BoxTree tree{.children = {}, .order = {}, .levels = {0}};
  std::int32_t nodes = 1;
  for (std::vector<Group> level{group_of(items)}; !level.empty();) {
    const int levels_left = shape.depth + 1 - static_cast<int>(tree.levels.size());
    tree.levels.push_back(nodes);
    std::vector<Group> next;
    for (const Group& group : level) {
      for (const Group& part : divide(group, shape, levels_left)) {
        const auto first = static_cast<std::int32_t>(part.items.data() - items.data());
        const auto count = static_cast<std::int32_t>(part.items.size());
        tree.children.push_back(count > shape.leaf_size ? nodes++ : ~(first << kCountBits | count));
        if (count > shape.leaf_size) next.push_back(part);
      }
    }
    level = std::move(next);
  }
  for (const Item& item : items) tree.order.push_back(item.number);
  return tree;
}

}  // namespace ly::geometry
