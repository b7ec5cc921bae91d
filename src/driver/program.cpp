#include "driver/program.h"

#include <algorithm>
#include <utility>

#include "driver/engine.h"
#include "driver/field_tree.h"
#include "driver/kernel.h"
#include "support/error.h"

namespace ly::driver {
namespace {

void require_placed(const std::vector<std::shared_ptr<Field>>& fields) {
  std::string unplaced;
  for (const auto& field : fields) {
    if (field->must_be_placed && !field->is_placed()) unplaced += "\n  " + field->description();
  }
  if (!unplaced.empty()) {
    throw Error(ErrorKind::state,
                "these fields are not placed; give each a shape, or pass it to place():" + unplaced);
  }
  for (const auto& field : fields) {
    if (field->is_placed()) field->require_complete();
  }
}

}  // namespace

Program::Program(Options options)
    : engine_(std::make_shared<Engine>(std::move(options))) {
  root_ = add_tree();
}

Program::~Program() { close(); }

const Options& Program::options() const { return engine_->options(); }

int Program::threads() const { return engine_->executor().threads(); }

void Program::require_open() const {
  if (is_closed()) {
    throw Error(ErrorKind::runtime, "ti.init() or ti.reset() has ended the program that this is of");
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
  auto tree = std::make_shared<FieldTree>(trees_made_++);
  trees_.add(tree);
  return tree;
}

const std::shared_ptr<FieldTree>& Program::root() {
  require_open();
  return root_;
}

std::shared_ptr<FieldTree> Program::new_tree() {
  require_open();
  auto tree = add_tree();
  unfinished_trees_.add(tree);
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

void Program::destroy(FieldTree& tree) {
  kernels_.clear();
  tree.free();
}

std::weak_ptr<Kernel> Program::add_kernel(KernelDraft draft) {
  require_open();
  return *kernels_.insert(std::make_shared<Kernel>(engine_, std::move(draft))).first;
}

void Program::drop(const std::shared_ptr<Kernel>& kernel) { kernels_.erase(kernel); }

void Program::close() {
  kernels_.clear();
  for (const auto& tree : trees_.living()) tree->free();
  trees_.clear();
  root_.reset();
}

}  // namespace ly::driver
