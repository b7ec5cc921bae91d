#include "layout/sparse.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "support/error.h"
#include "support/pool_format.h"

namespace ly::layout {
namespace {

constexpr std::int64_t kWord = 4;
constexpr std::int64_t kCacheLine = 64;
constexpr std::int64_t kMostBlocks = std::numeric_limits<std::int32_t>::max() / 2;

// A dynamic node is a radix tree of chunks, so indexing takes constant time and an empty list
// little room. Long chunks would leave lanes idle in short lists.
constexpr std::uint64_t kShortestChunk = 8;
constexpr std::uint64_t kLongestChunk = 128;
constexpr std::int64_t kFanOut = 32;
constexpr std::int64_t kEntriesOfAllTables = 1 << 16;  // Below this, one table does.

std::size_t at(int id) { return static_cast<std::size_t>(id); }
std::int64_t divide_up(std::int64_t x, std::int64_t y) { return (x + y - 1) / y; }

class Planner {
 public:
  Planner(const Tree& tree, Layout& layout) : tree_(tree), layout_(layout) {}

  void run() {
    layout_.stored_as.assign(at(tree_.size()), kRoot);
    layout_.level_of.assign(at(tree_.size()), -1);
    for (id_ = 1; id_ < tree_.size(); ++id_) {
      cell_ = layout_.stored_as[at(tree_[id_].parent)];
      level_ = layout_.level_of[at(tree_[id_].parent)];
      add(tree_[id_]);
      layout_.stored_as[at(id_)] = cell_;
      layout_.level_of[at(id_)] = level_;
    }
  }

 private:
  NodeId grid(const std::vector<Split>& splits) { return layout_.stored.dense(cell_, splits); }

  /// A scalar of the structure's own, which shares its buffer with no other.
  NodeId scalar(NodeId parent, Scalar type, std::string name) {
    const auto unique = ~static_cast<std::uint64_t>(layout_.stored.size());
    return layout_.stored.place(parent, type, std::move(name), unique);
  }

  Level& add_level(NodeKind kind, NodeId cells, std::vector<Split> extents) {
    const int parent = std::exchange(level_, static_cast<int>(layout_.levels.size()));
    return layout_.levels.emplace_back(Level{.kind = kind,
                                             .node = id_,
                                             .parent = parent,
                                             .extents = std::move(extents),
                                             .stored = cells});
  }

  Level& add_pointer(const std::vector<Split>& splits, std::vector<Split> extents) {
    const NodeId table = scalar(grid(splits), Scalar::i32, "(block)");
    Level& level = add_level(NodeKind::pointer, table, std::move(extents));
    cell_ = level.pool = layout_.stored.dense(kRoot, std::vector<Split>{});
    return level;
  }

  void add_list(const Node& node) {
    const auto [axis, longest] = node.splits[0];
    std::vector<Split> extents = tree_.extents(node.parent);
    const std::int64_t lists = product(tree_.shape(node.parent));
    add_level(NodeKind::dynamic, scalar(grid({}), Scalar::i32, "(length)"), extents).longest =
        longest;

    const std::uint64_t wanted = std::bit_ceil(static_cast<std::uint64_t>(node.chunk));
    const std::int64_t chunk =
        std::min<std::int64_t>(std::clamp(wanted, kShortestChunk, kLongestChunk), longest);
    std::int64_t reach = chunk;
    while (divide_up(longest, reach) > std::max(kFanOut, kEntriesOfAllTables / lists)) {
      reach *= kFanOut;
    }
    extents.push_back({axis, 1});
    for (std::int64_t size = divide_up(longest, reach); reach >= chunk; reach /= kFanOut) {
      extents.back().size *= size;
      add_pointer({{axis, size}}, extents).longest = reach;
      size = kFanOut;
    }
    cell_ = grid({{axis, chunk}});
  }

  void add(const Node& node) {
    switch (node.kind) {
      case NodeKind::root: break;
      case NodeKind::dense: cell_ = grid(node.splits); break;
      case NodeKind::pointer: add_pointer(node.splits, tree_.extents(id_)); break;
      case NodeKind::dynamic: add_list(node); break;
      case NodeKind::bitmasked:
        add_level(node.kind, scalar(grid(node.splits), Scalar::u8, "(flag)"), tree_.extents(id_));
        cell_ = grid(node.splits);
        break;
      case NodeKind::packed:
        cell_ = scalar(cell_ == kRoot ? grid({}) : cell_, node.element, "(word)");
        break;
      case NodeKind::place:
        if (node.bits) break;
        // Only the root's own buffers can be merged for the components of a field.
        cell_ = level_ >= 0
                    ? scalar(cell_, node.element, node.name)
                    : layout_.stored.place(cell_, node.element, node.name, node.field, node.first);
    }
  }

  const Tree& tree_;
  Layout& layout_;
  NodeId id_ = kRoot;
  NodeId cell_ = kRoot;  // In the stored tree.
  int level_ = -1;
};

int pool_at_or_above(const Layout& layout, int level) {
  while (level >= 0 && layout.levels[at(level)].kind != NodeKind::pointer) {
    level = layout.levels[at(level)].parent;
  }
  return level;
}

std::int64_t size_on(const std::vector<Split>& extents, int axis) {
  const auto found = std::ranges::find(extents, axis, &Split::axis);
  return found == extents.end() ? 1 : found->size;
}

std::int64_t cell_count(const std::vector<Split>& extents, std::int64_t most) {
  std::int64_t count = 1;
  for (const Split& split : extents) count = std::min(count * split.size, most);
  return count;
}

/// Rows of i32 at an offset, in words, of a buffer. No columns make it a plain list.
Placement table(int buffer, std::int64_t offset, std::int64_t rows, std::int64_t columns) {
  Placement placement{.element = Scalar::i32, .buffer = buffer, .offset = offset};
  placement.axes.push_back({0, rows, {{rows, std::max<std::int64_t>(columns, 1)}}});
  if (columns != 0) placement.axes.push_back({0, columns, {{columns, 1}}});
  return placement;
}

Placement append_table(Layout& layout, int buffer, std::int64_t rows, std::int64_t columns = 0) {
  std::int64_t& bytes = layout.buffers[at(buffer)].bytes;
  const std::int64_t start = divide_up(bytes, kCacheLine) * kCacheLine;
  bytes = start + rows * std::max<std::int64_t>(columns, 1) * kWord;
  return table(buffer, start / kWord, rows, columns);
}

// A block that is deactivated comes free only after its loop, so cells may need two each.
void size_pool(Level& level, const PoolBudget& budget, int books, Layout& layout) {
  NodeLayout& pool = layout.nodes[at(level.pool)];
  const std::int64_t words = std::max<std::int64_t>(divide_up(pool.cell_bytes, kWord), 1);
  pool.cell_bytes = words * kWord;
  const std::int64_t rank = std::ssize(level.extents);
  const std::int64_t each = pool.cell_bytes + (2 * rank + 3) * kWord;
  const std::int64_t wanted =
      std::max(2 * cell_count(level.extents, kMostBlocks), budget.least_bytes / each);
  const std::int64_t blocks =
      pool::kFirstBlock +
      std::clamp<std::int64_t>(std::min(wanted, budget.most_bytes / each), 1, kMostBlocks);
  layout.buffers[at(pool.buffer)] = {blocks * pool.cell_bytes, true};
  level.words = table(pool.buffer, 0, blocks, words);
  level.owners = append_table(layout, books, blocks, rank + 1);
  level.spare = append_table(layout, books, blocks);
}

}  // namespace

void plan_storage(const Tree& tree, Layout& layout) { Planner(tree, layout).run(); }

Placement locate(const Layout& layout, NodeId stored, const std::vector<Split>& extents,
                 int level) {
  const Placement within = stored_placement(layout, stored);
  const std::vector<Split> spans = layout.stored.extents(stored);
  const int pool = pool_at_or_above(layout, level);
  Placement placement = within;
  placement.level = level;
  placement.axes.clear();
  for (const auto& [number, extent] : extents) {
    const auto span = std::ranges::find(spans, number, &Split::axis);
    Axis& axis = placement.axes.emplace_back(
        span == spans.end() ? Axis{0, 1, {Digit{}}} : within.axes[at(int(span - spans.begin()))]);
    axis.extent = extent;
    placement.axis_set |= 1U << static_cast<unsigned>(number);
    if (pool < 0) continue;
    axis.digits.insert(axis.digits.begin(), {size_on(layout.levels[at(pool)].extents, number), 0});
  }
  if (pool >= 0) {
    const std::int64_t bytes = layout.nodes[at(layout.levels[at(pool)].pool)].cell_bytes;
    placement.block_stride = bytes / byte_size(placement.element);
  }
  return placement;
}

void add_pools(const Tree& tree, const PoolBudget& budget, Layout& layout) {
  std::vector<const Level*> first_under(at(tree.size()));
  for (Level& level : layout.levels) {
    const Level*& first = first_under[at(tree.top(level.node))];
    if (first == nullptr) {
      first = &level;
      layout.buffers.push_back({0, true});
      level.shared = append_table(layout, int(layout.buffers.size()) - 1, pool::kSharedWords);
    }
    level.shared = first->shared;
    const int books = level.shared.buffer;
    level.state = append_table(layout, books, pool::kStateWords);
    if (level.kind == NodeKind::pointer) size_pool(level, budget, books, layout);
    level.cells = locate(layout, level.stored, level.extents, level.parent);

    const auto has_cells = [&](NodeId child) { return tree[child].kind != NodeKind::place; };
    const bool is_list = tree[level.node].kind == NodeKind::dynamic;
    const std::int64_t columns = std::ssize(level.extents) + (is_list ? 1 : 0);
    if (level.kind == NodeKind::pointer) {
      level.list = append_table(layout, books, level.words.axes[0].extent, columns);
    } else if (!is_list && std::ranges::any_of(tree[level.node].children, has_cells)) {
      const std::int64_t most = std::min(budget.most_bytes / (columns + 1) / kWord, kMostBlocks);
      level.list = append_table(layout, books, cell_count(level.extents, most), columns);
    }
  }
}

}  // namespace ly::layout
