#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "driver/signature.h"
#include "frontend/access.h"
#include "ir/kernel.h"
#include "layout/layout.h"

namespace ly::debug {
struct Notes;
}

namespace ly::driver {

class FieldTree;
using frontend::Access;

/// A kernel that the front end is building. It hands out launch slots and `ir::Array`s.
class KernelDraft {
 public:
  explicit KernelDraft(std::string name) { kernel_.name = std::move(name); }

  ir::Kernel& ir() { return kernel_; }
  Signature& signature() { return signature_; }

  /// Gives back the signature that was moved out, which may now name other fields.
  void restore(Signature signature);

  /// Declares `count` scalar arguments, and returns the first of their consecutive slots.
  int add_scalars(int count);
  /// Declares the next array argument, and returns an access for each member.
  std::vector<Access> add_array(const std::string& name, const ArrayType& type);
  /// May be called any number of times for one field. `name` is how the source first spelt it.
  Access add_field(const std::shared_ptr<const Field>& field, const std::string& name);

  /// From `ti.stop_grad`: an instruction that marks a block, and an array that is constant in it.
  std::vector<std::pair<ir::Value, int>> gradient_stops;
  /// Null unless the kernel is to be checked or interpreted.
  std::shared_ptr<const debug::Notes> debugging;

  // The tree must have its memory.

  /// The cells of an inner node, which can only be looped over.
  Access add_node(const FieldTree& tree, layout::NodeId node);
  /// The state of each cell of a sparse node; see `ir::Role::activity`.
  Access add_activity(const FieldTree& tree, layout::NodeId node);
  /// The scalars in a cell of a dynamic node, for an append of `count` values: all of them, or if
  /// there are more, those that are not another's derivative. One whose field is gone has array -1.
  std::vector<Access::Component> add_members(const FieldTree& tree, layout::NodeId node,
                                             std::size_t count);
  /// Declares a level of the tree's layout, with the rest of its structure, and returns its number.
  int add_level(const FieldTree& tree, int level);
  /// The node that a declared level stands for.
  std::pair<std::weak_ptr<FieldTree>, layout::NodeId> origin_of(int level) const;
  /// Writes will leave the node's cells as they are, active or not.
  void forbid_activation(const FieldTree& tree, layout::NodeId node);

 private:
  using TreePart = std::pair<const FieldTree*, int>;

  int bind_component(const Field& field, std::size_t component, const std::string& name);
  int bind_placement(const FieldTree& tree, const std::shared_ptr<runtime::Buffer>& buffer,
                     const layout::Placement& placement, std::string name,
                     std::size_t element_axes = 0);
  int add_presence(const FieldTree& tree, layout::NodeId node, const layout::Shape& first);
  int take_slots(int count);
  const Access& declare(const std::shared_ptr<const Field>& field, const std::string& name);
  int bind(const std::shared_ptr<runtime::Buffer>& buffer, ir::Array array);

  ir::Kernel kernel_;
  Signature signature_;
  std::deque<Access> accesses_;  // For each field of the signature.
  std::unordered_map<const Field*, std::size_t> fields_;
  std::unordered_map<const runtime::Buffer*, std::size_t> buffers_;
  std::map<TreePart, int> levels_;
  std::map<TreePart, int> words_;     // By packed node.
  std::map<TreePart, int> activity_;  // By node.
};

}  // namespace ly::driver
