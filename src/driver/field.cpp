#include "driver/field.h"

#include <algorithm>
#include <utility>

#include "driver/field_tree.h"
#include "driver/program.h"
#include "layout/bit_packing.h"
#include "support/error.h"

namespace ly::driver {
namespace {

std::optional<runtime::View> view_of(const layout::Placement& placement, std::byte* buffer) {
  const std::int64_t unit = byte_size(placement.element);
  runtime::View view{buffer + placement.offset * unit, placement.element, {}, {}};
  for (const layout::Axis& axis : placement.axes) {
    if (axis.digits.size() > 1) return std::nullopt;
    view.shape.push_back(axis.extent);
    view.strides.push_back(axis.digits[0].stride * unit);
  }
  return view;
}

[[noreturn]] void fail_out_of_range(std::span<const std::int64_t> index, const Field& field,
                                    const layout::Placement& placement) {
  std::string ranges;
  for (std::size_t k = 0; const std::int64_t extent : field.shape()) {
    const std::int64_t first = placement.axes[k++].first;
    ranges += strf("{}{}..{}", ranges.empty() ? "" : ", ", first, first + extent - 1);
  }
  const bool is_from_end = std::ranges::any_of(index, [](std::int64_t each) { return each < 0; });
  throw Error(
      ErrorKind::assertion,
      strf("the index {} is out of range for {}, whose indices are ({}){}",
           layout::to_string({index.begin(), index.end()}), field.description(), ranges,
           is_from_end ? "; a negative one does not count from the end, so use shape[0] - 1" : ""));
}

}  // namespace

Field::Field(std::weak_ptr<Program> program, std::uint64_t serial, std::string name,
             const std::vector<Scalar>& components, layout::Shape element_shape, std::string origin)
    : program_(std::move(program)),
      serial_(serial),
      name_(std::move(name)),
      origin_(std::move(origin)),
      element_shape_(std::move(element_shape)) {
  LY_ASSERT(!components.empty() && std::ssize(components) == layout::product(element_shape_));
  for (const Scalar element : components) own_components_.push_back({.element = element});
  components_ = own_components_;
}

Field::Field(std::shared_ptr<Field> whole, std::size_t component)
    : program_(whole->program_),
      serial_(whole->serial_),
      name_(whole->name_),
      origin_(whole->origin_),
      components_(whole->components_.subspan(component, 1)),
      whole_(std::move(whole)),
      first_component_(component) {}

std::shared_ptr<Field> Field::part(std::size_t component) {
  LY_ASSERT(!whole_ && component < components_.size());
  auto result = std::make_shared<Field>(shared_from_this(), component);
  if (adjoint) result->adjoint = adjoint->part(component);
  if (dual) result->dual = dual->part(component);
  result->refresh();
  parts_.add(result);
  return result;
}

void Field::add_companions() {
  std::vector<Scalar> elements;
  for (const Component& component : components_) elements.push_back(component.element);
  const auto make = [&](const char* suffix) {
    return program()->new_field(name_.empty() ? name_ : name_ + "." + suffix, elements,
                                element_shape_, strf("the .{} of {}", suffix, origin_));
  };
  adjoint = make("grad");
  dual = make("dual");
  adjoint->holds_derivative = dual->holds_derivative = true;
}

const std::shared_ptr<Field>& Field::shadow(int layer) const {
  std::shared_ptr<Field>& known = shadows_[layer];
  if (known) return known;
  const layout::Tree& nodes = components_[0].tree->nodes();
  const layout::Node& leaf = nodes[components_[0].node];
  std::vector<layout::NodeId> path;
  for (layout::NodeId node = leaf.parent; node != layout::kRoot; node = nodes[node].parent) {
    path.insert(path.begin(), node);
  }
  const std::shared_ptr<FieldTree> tree = program()->new_tree(false);
  layout::NodeId parent = layout::kRoot;
  for (const layout::NodeId node : path) {
    std::vector<int> axes;
    layout::Shape sizes;
    for (const auto& [axis, size] : nodes[node].splits) {
      axes.push_back(axis);
      sizes.push_back(size);
    }
    parent = nodes[node].kind == layout::NodeKind::dense
                 ? tree->dense(parent, axes, sizes)
                 : tree->branch(nodes[node].kind, parent, axes, sizes, nodes[node].chunk);
  }
  std::vector<Scalar> elements;
  for (const Component& component : components_) elements.push_back(component.element);
  auto made =
      program()->new_field({}, elements, element_shape_, "the gradient of " + description());
  made->holds_derivative = layer >= 0;
  tree->place(parent, *made, leaf.first);
  tree->allocate();
  return known = std::move(made);
}

std::string Field::description() const {
  return name_.empty() ? origin_ : strf("'{}' ({})", name_, origin_);
}

std::int64_t Field::element_bytes() const {
  std::int64_t bytes = 0;
  for (const Component& component : components_) bytes += byte_size(component.element);
  return bytes;
}

bool Field::is_placed() const {
  return std::ranges::all_of(components_, [](const Component& c) { return c.tree != nullptr; });
}

bool Field::has_memory() const {
  return std::ranges::all_of(components_, [](const Component& c) { return c.buffer != nullptr; });
}

bool Field::is_plain() const {
  return std::ranges::none_of(components_,
                              [](const Component& c) { return c.bits || c.placement.level >= 0; });
}

void Field::quantise(std::size_t component, const BitField& bits) {
  LY_ASSERT(component < components_.size() && !components_[component].tree);
  layout::check_bit_field(bits, components_[component].element);
  components_[component].bits = bits;
}

int Field::pack(const std::vector<Field*>& fields, int word_bits, int used, bool share_exponent) {
  std::vector<BitField*> members;
  for (Field* field : fields) {
    for (Component& component : field->components_) {
      if (component.tree) {
        throw Error(ErrorKind::state, strf("{} is placed already", field->description()));
      }
      members.push_back(&component.bits);
    }
  }
  return layout::pack_bit_fields(members, word_bits, used, share_exponent);
}

layout::Shape Field::shape() const {
  const Component& first = components_[0];
  return first.tree ? first.tree->nodes().shape(first.node) : layout::Shape{};
}

std::shared_ptr<Program> Field::program() const {
  auto program = program_.lock();
  if (!program || program->is_closed()) {
    throw Error(
        ErrorKind::runtime,
        strf("{} was freed by a later ti.init() or ti.reset(); make it again after that call",
             description()));
  }
  return program;
}

void Field::require_complete() const {
  if (!is_placed()) {
    const char* repair = holds_derivative ? "make its field with needs_grad=True or needs_dual=True"
                                          : "give it a shape";
    throw Error(ErrorKind::state,
                strf("{} is not placed; {}, or pass it to place()", description(), repair));
  }
  for (const Component& component : components_.subspan(1)) {
    const layout::Shape other = component.tree->nodes().shape(component.node);
    if (other != shape()) {
      throw Error(ErrorKind::state,
                  strf("the components of {} have different shapes, {} and {}", description(),
                       layout::to_string(shape()), layout::to_string(other)));
    }
  }
}

void Field::require_memory() const {
  const auto lacks_memory = [](const Component& c) { return c.buffer == nullptr; };
  if (std::ranges::none_of(components_, lacks_memory)) return;
  program()->materialize();
  require_complete();
  const auto lacking = std::ranges::find_if(components_, lacks_memory);
  if (lacking != components_.end()) fail_for_memory(*lacking);
}

void Field::fail_for_memory(const Component& component) const {
  if (component.tree->state() == FieldTree::State::freed) {
    throw Error(ErrorKind::runtime, strf("{} was freed by destroy() on its tree", description()));
  }
  throw Error(ErrorKind::memory, strf("there was not enough memory for {}", description()));
}

void Field::check_index(std::span<const std::int64_t> index) const {
  const layout::Placement& placement = components_[0].placement;
  for (std::size_t k = 0; const std::int64_t extent : shape()) {
    const std::int64_t first = placement.axes[k].first;
    if (index[k] < first || index[k] >= first + extent) fail_out_of_range(index, *this, placement);
    ++k;
  }
}

std::byte* Field::address(std::span<const std::int64_t> index, std::size_t component) const {
  const layout::Placement& placement = components_[component].placement;
  std::int64_t offset = placement.offset;
  for (std::size_t k = 0; k < index.size(); ++k) {
    const layout::Axis& axis = placement.axes[k];
    if (index[k] < axis.first || index[k] >= axis.first + axis.extent) {
      fail_out_of_range(index, *this, placement);
    }
    offset += axis.offset_of(index[k] - axis.first);
  }
  return components_[component].buffer->data() + offset * byte_size(placement.element);
}

void Field::refresh() {
  const auto& buffer = components_[0].buffer;
  const auto is_in_buffer = [&](const Component& c) { return c.buffer == buffer && !c.bits; };
  if (!joined_ && buffer && std::ranges::all_of(components_, is_in_buffer)) {
    std::vector<layout::Placement> placements;
    for (const Component& component : components_) placements.push_back(component.placement);
    joined_ = layout::join(placements, element_shape_);
    if (joined_ && is_plain()) view_ = view_of(*joined_, buffer->data());
  }
  for (const auto& part : parts_.living()) part->refresh();
}

}  // namespace ly::driver
