#include "driver/program.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "driver/engine.h"
#include "driver/field_tree.h"
#include "driver/kernel.h"
#include "driver/pointwise_chain.h"
#include "driver/tape/pool.h"
#include "runtime/accelerator.h"
#include "runtime/launch_queue.h"
#include "support/error.h"
#include "support/os/pages.h"

namespace ly::driver {
namespace {

void require_placed(const std::vector<std::shared_ptr<Field>>& fields) {
  std::string unplaced;
  for (const auto& field : fields) {
    if (field->must_be_placed && !field->is_placed()) unplaced += "\n  " + field->description();
  }
  if (!unplaced.empty()) {
    throw Error(
        ErrorKind::state,
        "these fields are not placed; give each a shape, or pass it to place():" + unplaced);
  }
  for (const auto& field : fields) {
    if (field->is_placed()) field->require_complete();
  }
}

}  // namespace

Program::Program(Options options)
    : engine_(std::make_shared<Engine>(std::move(options))),
      allowance_(std::make_shared<PoolAllowance>(*engine_)),
      spare_blocks_(std::make_shared<SpareBlocks>()) {
  root_ = add_tree();
}

Program::~Program() { close(); }

const Options& Program::options() const { return engine_->options(); }

int Program::threads() const { return engine_->executor().threads(); }

void Program::require_open() const {
  if (is_closed()) {
    throw Error(ErrorKind::runtime, "a later ti.init() or ti.reset() has ended this program");
  }
}

std::shared_ptr<Field> Program::new_field(std::string name, const std::vector<Scalar>& components,
                                          std::vector<std::int64_t> element_shape,
                                          std::string origin) {
  require_open();
  auto field = std::make_shared<Field>(weak_from_this(), ++fields_made_, std::move(name),
                                       components, std::move(element_shape), std::move(origin));
  new_fields_.add(field);
  return field;
}

std::shared_ptr<FieldTree> Program::add_tree() {
  auto tree = std::make_shared<FieldTree>(trees_made_++, engine_->accelerator(), allowance_);
  trees_.add(tree);
  return tree;
}

const std::shared_ptr<FieldTree>& Program::root() {
  require_open();
  return root_;
}

void Program::place_dense(const std::vector<std::vector<Field*>>& groups,
                          const layout::Shape& shape, const std::vector<int>& order,
                          const layout::Shape& first) {
  FieldTree& tree = *root();
  std::vector<int> axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  layout::Tree().dense(layout::kRoot, axes, shape);  // Checks the shape, before anything changes.
  std::int64_t cell_bytes = 0;
  for (const auto& group : groups) {
    for (const Field* field : group) cell_bytes += field->element_bytes();
  }
  runtime::Buffer::require_room(layout::product(shape), cell_bytes);

  for (const auto& group : groups) {
    layout::NodeId node = order.empty() ? tree.dense(layout::kRoot, axes, shape) : layout::kRoot;
    for (const int axis : order) {
      node = tree.dense(node, {axis}, {shape[static_cast<std::size_t>(axis)]});
    }
    for (Field* field : group) tree.place(node, *field, first);
  }
}

std::shared_ptr<FieldTree> Program::new_tree(bool must_be_finished) {
  require_open();
  auto tree = add_tree();
  if (must_be_finished) unfinished_trees_.add(tree);
  return tree;
}

void Program::materialize() {
  require_open();
  for (const auto& tree : unfinished_trees_.living()) {
    if (tree->state() == FieldTree::State::growing) {
      throw Error(ErrorKind::runtime,
                  "a ti.FieldsBuilder is not finalized; call its finalize() before running a "
                  "kernel or using a field");
    }
  }
  unfinished_trees_.clear();
  require_placed(new_fields_.living());
  new_fields_.clear();
  if (!root_->is_empty()) std::exchange(root_, add_tree())->allocate();
}

std::vector<std::shared_ptr<FieldTree>> Program::allocated_trees() const {
  auto trees = trees_.living();
  std::erase_if(trees,
                [](const auto& tree) { return tree->state() != FieldTree::State::allocated; });
  return trees;
}

void Program::destroy(FieldTree& tree) {
  kernels_.clear();
  tree.free();
}

std::weak_ptr<Kernel> Program::add_kernel(KernelDraft draft) {
  require_open();
  return *kernels_.insert(std::make_shared<Kernel>(engine_, std::move(draft))).first;
}

std::weak_ptr<Kernel> Program::add_kernel(const Kernel& like, Signature signature) {
  require_open();
  return *kernels_.insert(std::make_shared<Kernel>(like, std::move(signature))).first;
}

void Program::drop(const std::shared_ptr<Kernel>& kernel) { kernels_.erase(kernel); }

void Program::close() {
  runtime::drop_deferred_launches(engine_->executor());
  engine_->chain().drop();
  kernels_.clear();
  for (const auto& tree : trees_.living()) tree->free();
  trees_.clear();
  spare_blocks_.reset();
  root_.reset();
  if (runtime::Accelerator* accelerator = engine_->accelerator()) accelerator->trim();
}

}  // namespace ly::driver
