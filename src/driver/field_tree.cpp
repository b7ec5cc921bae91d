#include "driver/field_tree.h"

#include <algorithm>
#include <exception>
#include <unordered_set>

#include "support/error.h"
#include "support/os/growing_pages.h"
#include "support/pool_format.h"

namespace ly::driver {
namespace {

std::string component_name(const Field& field, std::size_t component) {
  std::string name = field.name();
  const layout::Shape index =
      layout::unflatten(static_cast<std::int64_t>(component), field.element_shape());
  if (index.size() == 1) name += strf("[{}]", index[0]);
  if (index.size() == 2) name += strf("[{}, {}]", index[0], index[1]);
  return name;
}

/// The tables of a level that must have memory before any block is taken, and how many rows.
std::vector<std::pair<const layout::Placement*, std::int64_t>> first_rows(
    const layout::Level& level) {
  std::vector<std::pair<const layout::Placement*, std::int64_t>> rows = {
      {&level.shared, pool::kSharedWords}, {&level.state, pool::kStateWords}};
  if (level.kind == layout::NodeKind::pointer) {
    for (const auto* table : {&level.words, &level.owners, &level.spare}) {
      rows.emplace_back(table, pool::kFirstBlock);
    }
  }
  if (level.list.element != Scalar::none) {
    const bool grows = level.kind == layout::NodeKind::pointer || level.cells.block_stride != 0;
    rows.emplace_back(&level.list, grows ? 1 : level.list.axes[0].extent);
  }
  return rows;
}

void commit_first_rows(const layout::Layout& layout, int number, const runtime::Buffer& buffer) {
  for (const layout::Level& level : layout.levels) {
    for (const auto& [table, rows] : first_rows(level)) {
      const std::int64_t unit = byte_size(table->element);
      const auto bytes = static_cast<std::size_t>(rows * table->axes[0].digits[0].stride * unit);
      if (table->buffer == number && !commit_pages(buffer.data() + table->offset * unit, bytes)) {
        throw Error(ErrorKind::memory, "cannot allocate a sparse node: the system refused");
      }
    }
  }
}

}  // namespace

FieldTree::~FieldTree() {
  if (state_ == State::allocated) allowance_->give_back(layout_);
}

void FieldTree::require_growing() const {
  if (state_ == State::allocated) {
    throw Error(ErrorKind::runtime,
                "this SNode tree has been allocated and cannot grow; start a new one from ti.root "
                "or a new ti.FieldsBuilder()");
  }
  if (state_ == State::freed) {
    throw Error(ErrorKind::runtime,
                "this SNode tree was freed, by destroy(), ti.init() or ti.reset()");
  }
}

layout::NodeId FieldTree::dense(layout::NodeId parent, const std::vector<int>& axes,
                                const layout::Shape& sizes) {
  require_growing();
  return nodes_.dense(parent, axes, sizes);
}

layout::NodeId FieldTree::branch(layout::NodeKind kind, layout::NodeId parent,
                                 const std::vector<int>& axes, const layout::Shape& sizes,
                                 std::int64_t detail) {
  require_growing();
  return nodes_.branch(kind, parent, axes, sizes, detail);
}

void FieldTree::place(layout::NodeId parent, Field& field, const layout::Shape& first) {
  require_growing();
  field.program();  // Throws for a field from before a reset.
  for (const Field::Component& component : field.components()) {
    if (component.tree) {
      throw Error(ErrorKind::state, strf("{} is placed already", field.description()));
    }
    nodes_.check_member(parent, component.bits);
  }
  if (nodes_[parent].kind == layout::NodeKind::packed && !nodes_[parent].splits.empty() &&
      field.components().size() > 1) {
    throw Error(ErrorKind::state, "a quant_array holds a field of scalars, not of vectors");
  }
  if (nodes_.is_fully_stored(parent)) {
    runtime::Buffer::require_room(layout::product(nodes_.shape(parent)), field.element_bytes());
  }
  if (parent == layout::kRoot) parent = nodes_.dense(parent, {}, {});
  for (std::size_t k = 0; k < field.components().size(); ++k) {
    place_component(parent, field.owner(), field.first_component() + k, first);
  }
}

void FieldTree::place_component(layout::NodeId parent, Field& field, std::size_t component,
                                const layout::Shape& first) {
  Field::Component& placed = field.components_[component];
  placed.node = nodes_.place(parent, placed.element, component_name(field, component),
                             field.serial_, first, placed.bits);
  placed.tree = shared_from_this();
  leaves_.push_back({field.weak_from_this(), component, placed.node});
}

void FieldTree::place_companions(layout::NodeId top, std::shared_ptr<Field> Field::* companion) {
  require_growing();
  for (const Leaf& leaf : std::vector(leaves_)) {
    const auto field = leaf.field.lock();
    if (!field || !nodes_.is_under(leaf.node, top)) continue;
    Field* const other = ((*field).*companion).get();
    if (other == nullptr || other->components()[leaf.component].tree) continue;
    const layout::Node primal = nodes_[leaf.node];
    place_component(primal.parent, *other, leaf.component, primal.first);
  }
}

template <class Change>
void FieldTree::change_components(const Change& change) {
  std::unordered_set<std::shared_ptr<Field>> changed;
  for (const Leaf& leaf : leaves_) {
    if (const auto field = leaf.field.lock()) {
      change(field->components_[leaf.component], leaf.node);
      changed.insert(field);
    }
  }
  for (const auto& field : changed) field->refresh();
}

void FieldTree::allocate() {
  require_growing();
  state_ = State::allocated;
  layout_ = allowance_->take(nodes_);
  std::vector<std::shared_ptr<runtime::Buffer>> buffers(layout_.buffers.size());
  std::exception_ptr failure;
  const auto buffer = [&](int number) {
    const auto which = static_cast<std::size_t>(number);
    const auto [bytes, is_pool] = layout_.buffers[which];
    try {
      if (!buffers[which]) {
        auto made = std::make_shared<runtime::Buffer>(bytes, is_pool, accelerator_);
        if (is_pool) commit_first_rows(layout_, number, *made);
        buffers[which] = std::move(made);
      }
    } catch (const Error&) {
      failure = std::current_exception();
    }
    return buffers[which];
  };
  for (const layout::Level& level : layout_.levels) {
    for (const layout::Placement* part : {&level.cells, &level.state, &level.words}) {
      if (part->element != Scalar::none) level_buffers_[part->buffer] = buffer(part->buffer);
    }
  }
  change_components([&](Field::Component& component, layout::NodeId node) {
    component.placement = layout::placement_of(nodes_, layout_, node);
    component.buffer = buffer(component.placement.buffer);
  });
  if (failure) std::rethrow_exception(failure);
}

void FieldTree::free() {
  if (state_ == State::allocated) allowance_->give_back(layout_);
  state_ = State::freed;
  change_components([](Field::Component& component, layout::NodeId) { component.buffer.reset(); });
  leaves_.clear();
  level_buffers_.clear();
  built_in_kernels.clear();
}

void FieldTree::require_memory() const {
  if (state_ != State::allocated) require_growing();
  const auto is_missing = [](const auto& entry) { return entry.second == nullptr; };
  if (state_ != State::allocated || std::ranges::any_of(level_buffers_, is_missing)) {
    throw Error(ErrorKind::memory, "this sparse tree has not been given its memory");
  }
}

const std::shared_ptr<runtime::Buffer>& FieldTree::level_buffer(int number) const {
  require_memory();
  return level_buffers_.at(number);
}

std::pair<std::shared_ptr<Field>, std::size_t> FieldTree::field_at(layout::NodeId place) const {
  const auto leaf = std::ranges::find(leaves_, place, &Leaf::node);
  if (leaf == leaves_.end()) return {};
  return {leaf->field.lock(), leaf->component};
}

std::string FieldTree::describe(layout::NodeId node) const {
  std::string text = "the node " + layout::to_string(nodes_[node]);
  for (const Leaf& leaf : leaves_) {
    const auto field = leaf.field.lock();
    if (field && nodes_.is_under(leaf.node, node)) return text + " above " + field->description();
  }
  return text;
}

}  // namespace ly::driver
