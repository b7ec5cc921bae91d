#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "driver/field.h"
#include "driver/pool_allowance.h"
#include "layout/layout.h"

namespace ly::driver {

class Kernel;

/// An SNode tree and the fields that are placed in it, which it does not keep alive.
class FieldTree : public std::enable_shared_from_this<FieldTree> {
 public:
  enum class State : std::uint8_t { growing, allocated, freed };

  /// Its buffers live on the accelerator, unless that is null.
  FieldTree(std::uint64_t serial, runtime::Accelerator* accelerator,
            std::shared_ptr<PoolAllowance> allowance)
      : serial_(serial), accelerator_(accelerator), allowance_(std::move(allowance)) {}
  ~FieldTree();
  FieldTree(const FieldTree&) = delete;
  FieldTree& operator=(const FieldTree&) = delete;

  std::uint64_t serial() const { return serial_; }
  State state() const { return state_; }
  const layout::Tree& nodes() const { return nodes_; }
  /// Empty while the tree is growing.
  const layout::Layout& layout() const { return layout_; }
  bool is_empty() const { return nodes_.size() == 1; }

  layout::NodeId dense(layout::NodeId parent, const std::vector<int>& axes,
                       const layout::Shape& sizes);
  /// See `layout::Tree::branch`.
  layout::NodeId branch(layout::NodeKind kind, layout::NodeId parent, const std::vector<int>& axes,
                        const layout::Shape& sizes, std::int64_t detail);
  /// Places each component of a field, or none if it throws. An empty `first` means zeros.
  void place(layout::NodeId parent, Field& field, const layout::Shape& first);
  /// Places each missing `companion` of the fields under a node, in the cell of its own field.
  void place_companions(layout::NodeId top, std::shared_ptr<Field> Field::* companion);

  /// Compiles the layout and gives each field its memory. When memory runs out it still serves the
  /// fields that it can, and then throws.
  void allocate();
  void free();

  /// Throws unless the sparse nodes have their memory.
  void require_memory() const;
  /// One that a level of the layout names.
  const std::shared_ptr<runtime::Buffer>& level_buffer(int number) const;
  /// The field of a `place` node and which component it is, or null if the field is gone.
  std::pair<std::shared_ptr<Field>, std::size_t> field_at(layout::NodeId place) const;
  /// For messages: a node, and a field below it.
  std::string describe(layout::NodeId node) const;

  /// By name and what they are specialised on.
  std::map<std::pair<std::string, std::vector<std::int64_t>>, std::shared_ptr<Kernel>>
      built_in_kernels;

 private:
  struct Leaf {
    std::weak_ptr<Field> field;
    std::size_t component = 0;
    layout::NodeId node = -1;
  };

  void require_growing() const;
  void place_component(layout::NodeId parent, Field& field, std::size_t component,
                       const layout::Shape& first);
  /// Calls `change(component, node)` for each leaf whose field is still alive.
  template <class Change>
  void change_components(const Change& change);

  std::uint64_t serial_;
  runtime::Accelerator* accelerator_;
  std::shared_ptr<PoolAllowance> allowance_;
  State state_ = State::growing;
  layout::Tree nodes_;
  layout::Layout layout_;
  std::vector<Leaf> leaves_;
  std::map<int, std::shared_ptr<runtime::Buffer>> level_buffers_;
};

}  // namespace ly::driver
