#include "frontend/empty_blocks.h"

#include <bit>
#include <utility>

namespace ly::frontend {

using namespace ir;

namespace {

/// The position, among an array's axes, of the one that has this bit in its `axis_set`.
std::size_t position_of(unsigned bit, const Array& array) {
  return static_cast<std::size_t>(std::popcount(array.axis_set & (bit - 1)));
}

/// Calls `visit` with the position in `field` of each axis of `cells`.
template <class Visit>
void for_each_axis(const Array& cells, const Array& field, const Visit& visit) {
  for (unsigned rest = cells.axis_set; rest != 0; rest &= rest - 1) {
    const unsigned bit = rest & -rest;
    visit(cells.axes[position_of(bit, cells)], position_of(bit, field));
  }
}

}  // namespace

EmptyBlocks::EmptyBlocks(Builder& builder, int presence) : b_(builder), presence_(presence) {
  Kernel& kernel = b_.kernel();
  const Array field = kernel.arrays[static_cast<std::size_t>(presence)];
  for (int number = field.level; number >= 0;) {
    const Level level = kernel.levels[static_cast<std::size_t>(number)];
    Array activity = kernel.arrays[static_cast<std::size_t>(level.cells)];
    activity.element = Scalar::i32;
    activity.level = std::exchange(number, level.parent);
    activity.role = Role::activity;
    if (level.kind == Level::Kind::dynamic) {  // Its chunks are no blocks of the field.
      levels_.clear();
      continue;
    }
    Blocks blocks;
    for (const Axis& axis : field.axes) blocks.sizes.push_back(axis.extent.value);
    for_each_axis(activity, field,
                  [&](const Axis& axis, std::size_t k) { blocks.sizes[k] /= axis.extent.value; });
    blocks.activity = kernel.add_array(std::move(activity));
    levels_.insert(levels_.begin(), std::move(blocks));
  }
  if (levels_.empty()) return;
  for (const Axis& axis : field.axes) {
    resumes_at_.push_back(b_.variable(Scalar::i32));
    b_.set(resumes_at_.back(), b_.i32(axis.first));
  }
}

void EmptyBlocks::enter(std::size_t axis, Value index) {
  if (levels_.empty()) return;
  b_.when(b_.lt(b_.cast(Scalar::i32, index), b_.get(resumes_at_[axis])), [&] { b_.continue_(); });
  b_.set(resumes_at_[axis], b_.i32(INT32_MAX));
  if (axis + 1 < resumes_at_.size()) b_.set(resumes_at_[axis + 1], b_.i32(INT32_MIN));
}

void EmptyBlocks::resume_after(const Values& indices, const std::vector<std::int64_t>& sizes) {
  const Array& field = b_.kernel().arrays[static_cast<std::size_t>(presence_)];
  for (std::size_t k = 0; k < resumes_at_.size(); ++k) {
    const Value index = b_.cast(Scalar::i32, indices[k]);
    const Value size = b_.i32(sizes[k]);
    const Value passed = b_.binary(Op::mod, b_.sub(index, b_.i32(field.axes[k].first)), size);
    b_.set(resumes_at_[k], b_.min(b_.get(resumes_at_[k]), b_.add(b_.sub(index, passed), size)));
  }
}

void EmptyBlocks::skip_if_inactive(const Values& indices) {
  const Kernel& kernel = b_.kernel();
  const Array& field = kernel.arrays[static_cast<std::size_t>(presence_)];
  for (const Blocks& blocks : levels_) {
    Values cell;
    for_each_axis(kernel.arrays[static_cast<std::size_t>(blocks.activity)], field,
                  [&](const Axis& axis, std::size_t k) {
                    const Value index =
                        b_.sub(b_.cast(Scalar::i32, indices[k]), b_.i32(field.axes[k].first));
                    const Value block = b_.binary(Op::floor_div, index, b_.i32(blocks.sizes[k]));
                    cell.push_back(b_.add(block, b_.i32(axis.first)));
                  });
    b_.when(b_.eq(b_.load(blocks.activity, cell), b_.i32(0)), [&] {
      resume_after(indices, blocks.sizes);
      b_.continue_();
    });
  }
  resume_after(indices, std::vector<std::int64_t>(indices.size(), 1));
  b_.when(b_.eq(b_.load(presence_, indices), b_.i32(0)), [&] { b_.continue_(); });
}

}  // namespace ly::frontend
