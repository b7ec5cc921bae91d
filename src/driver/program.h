#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "driver/options.h"
#include "driver/weak_list.h"
#include "support/scalar.h"

namespace ly::driver {

class Engine;
class Field;
class FieldTree;
class Kernel;
class KernelDraft;
class PoolAllowance;
class SpareBlocks;
struct Signature;

/// Owns all state between `ti.init` and `ti.reset`. One thread at a time may call it; the kernels
/// that it makes may be launched from any.
class Program : public std::enable_shared_from_this<Program> {
 public:
  explicit Program(Options options);
  ~Program();
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  const Options& options() const;
  const std::shared_ptr<Engine>& engine() const { return engine_; }
  int threads() const;
  /// The memory that the latest tape has left for the next.
  const std::shared_ptr<SpareBlocks>& spare_blocks() const { return spare_blocks_; }

  /// A field that has yet to be placed. `origin` says where it was declared.
  std::shared_ptr<Field> new_field(std::string name, const std::vector<Scalar>& components,
                                   std::vector<std::int64_t> element_shape, std::string origin);
  /// The tree that `ti.root` now stands for.
  const std::shared_ptr<FieldTree>& root();
  /// Gives each group of fields a dense node of its own under the root. `order` lists the axes,
  /// outermost first, and makes a node for each; an empty one means row-major.
  void place_dense(const std::vector<std::vector<Field*>>& groups,
                   const std::vector<std::int64_t>& shape, const std::vector<int>& order,
                   const std::vector<std::int64_t>& first);
  /// A tree that the caller allocates, which `materialize` insists on if it `must_be_finished`.
  std::shared_ptr<FieldTree> new_tree(bool must_be_finished);
  /// Checks that all that has been declared is placed, allocates the root's tree, and begins a new
  /// one.
  void materialize();
  /// Those that have memory.
  std::vector<std::shared_ptr<FieldTree>> allocated_trees() const;
  /// Frees a tree, and drops every kernel, since any of them may reach it.
  void destroy(FieldTree& tree);

  /// The program owns the kernel until `drop`, `destroy` or `close`.
  std::weak_ptr<Kernel> add_kernel(KernelDraft draft);
  /// The same for one that runs the code of another, on other fields.
  std::weak_ptr<Kernel> add_kernel(const Kernel& like, Signature signature);
  void drop(const std::shared_ptr<Kernel>& kernel);

  /// Drops every kernel and frees every field. Using one afterwards is an error.
  void close();
  bool is_closed() const { return root_ == nullptr; }

 private:
  void require_open() const;
  std::shared_ptr<FieldTree> add_tree();

  std::shared_ptr<Engine> engine_;
  std::shared_ptr<PoolAllowance> allowance_;
  std::shared_ptr<SpareBlocks> spare_blocks_;
  std::uint64_t fields_made_ = 0;
  std::uint64_t trees_made_ = 0;
  std::shared_ptr<FieldTree> root_;
  WeakList<FieldTree> trees_;
  WeakList<FieldTree> unfinished_trees_;
  WeakList<Field> new_fields_;
  std::unordered_set<std::shared_ptr<Kernel>> kernels_;
};

}  // namespace ly::driver
