#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "driver/tape/store.h"

namespace ly::driver {

/// The stores of one tape, with their gradients and tangents.
class Stores {
 public:
  struct Options {
    int layer = 0;
    bool uses_own_gradients = true;
    bool clears_ndarrays = false;
  };

  Stores(std::weak_ptr<Program> program, Pool& pool, const Options& options)
      : program_(std::move(program)), pool_(pool), options_(options) {}

  // Each makes the store if need be.
  FieldStore& of(const Field& field, runtime::Caller& caller);
  MemoryStore& of(Allocation allocation);
  StructureStore& of(const std::shared_ptr<FieldTree>& tree, layout::NodeId top);
  /// New memory of zeros, which only kernels reach.
  MemoryStore& add_memory(Scalar element, std::int64_t bytes, const std::string& name);

  // These give null for what the tape has not met.
  FieldStore* find(const Field& field) const;
  MemoryStore* find(const std::byte* begin, const std::byte* end) const;
  StructureStore* find(const FieldTree& tree, layout::NodeId top) const;
  /// Whether it has met the field, or for a sparse one its structure.
  bool knows(const Field& field) const;
  bool has_own_gradient(const Field& field) const;

  const std::vector<std::unique_ptr<Store>>& all() const { return all_; }
  /// Changes whenever the roles of a call may have.
  std::uint64_t generation() const { return generation_; }
  bool any_watched() const { return any_watched_; }
  const std::vector<Store*>& watched_fields() const { return watched_fields_; }
  void watch(Store& field);

  /// Makes gradients pass through a store.
  void vary(Store& store);
  /// Its own, or else a shadow, which is cleared when it is first asked for.
  Store& gradient_of(Store& store, runtime::Caller& caller);
  Store& tangent_of(Store& store, runtime::Caller& caller);
  void forget_shadows();

  int tangent_layer() const { return ~options_.layer; }
  /// The same elements of `other` that an array has of `store`.
  static KeptArray moved(const KeptArray& array, const Store& store, const Store& other);

 private:
  template <class Kind, class... Args>
  Kind& add(Args&&... args);
  Store& new_companion(Store& store, int layer, runtime::Caller& caller);

  std::weak_ptr<Program> program_;
  Pool& pool_;
  Options options_;
  std::vector<std::unique_ptr<Store>> all_;
  std::unordered_map<const Field*, FieldStore*> fields_;
  std::multimap<const std::byte*, MemoryStore*> memories_;  // By their ends.
  std::map<std::pair<const FieldTree*, layout::NodeId>, StructureStore*> structures_;
  std::vector<Store*> watched_fields_;
  std::uint64_t generation_ = 1;
  bool any_watched_ = false;
};

/// The outermost sparse node at or above a node, or -1.
layout::NodeId top_sparse_node(const FieldTree& tree, layout::NodeId node);

}  // namespace ly::driver
