#pragma once

// The pieces of memory that a tape tells apart, and its copies of them.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "driver/invocation.h"
#include "driver/tape/cell_kernels.h"
#include "driver/tape/pool.h"
#include "driver/tape/regions.h"

namespace ly::driver {

class Store;

/// What a box of a store held. It has one piece, in row-major order, unless the store is sparse.
struct Saved {
  struct Piece {
    Block block;
    std::int64_t count = 0;  ///< Of bytes, or of sparse cells.
  };

  Store* store = nullptr;
  Box box;
  std::vector<Piece> pieces;

  /// Of the first piece, on the host.
  std::span<std::byte> bytes() const;
};

/// The memory of an array argument, whose description outlives the call.
struct KeptArray {
  KeptArray() = default;
  explicit KeptArray(const ArrayArgument& argument);
  ArrayArgument argument() const;

  std::byte* data = nullptr;
  layout::Shape shape;
  layout::Shape strides;
  bool is_read_only = false;
  int cuda_device = -1;
  bool is_ndarray = false;
};

class Store {
 public:
  Store(Pool& pool, const layout::Shape& shape, Scalar element)
      : whole(Box::all_of(shape)), element(element), pool_(pool) {}
  virtual ~Store() = default;
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;

  virtual std::string description() const = 0;
  /// What a copy would take.
  virtual std::int64_t bytes_of(const Box& box) const = 0;
  virtual Saved save(const Box& box, runtime::Caller& caller) = 0;
  virtual void restore(const Saved& saved, runtime::Caller& caller) = 0;
  /// False may also mean that it would cost too much to tell.
  virtual bool holds(const Saved& saved, runtime::Caller& caller) = 0;

  const Box whole;
  const Scalar element;  ///< Of its first scalar.

  /// What the calls so far need for their gradients, and has not been saved since.
  Regions needed{Regions::Errs::toward_more};
  /// Around the elements whose own gradient the reverse pass may write.
  std::optional<Box> touched;
  /// The reverse pass itself changes it, so it is never saved or put back.
  bool is_gradient = false;
  bool has_own_gradient = false;
  bool is_varied = false;   ///< It has been given values that depend on what has a gradient.
  bool is_used = false;     ///< Some call or step passes a gradient through it.
  bool is_written = false;  ///< By any call.
  Store* shadow = nullptr;  ///< Holds the gradient if there is no other, once one may have arrived.
  Store* tangent = nullptr;

  /// Something other than a kernel may write to it at any time.
  bool is_watched = false;
  /// If so, what each slab of rows held when the tape last looked.
  std::map<std::int64_t, std::shared_ptr<const Saved>> seen;

 protected:
  Pool& pool_;
};

/// A field or an ndarray. The cells of a sparse one are saved with its `StructureStore`.
class FieldStore final : public Store {
 public:
  FieldStore(Pool& pool, std::shared_ptr<const Field> field);

  std::string description() const override { return field->description(); }
  std::int64_t bytes_of(const Box& box) const override { return box.count() * element_bytes_; }
  Saved save(const Box& box, runtime::Caller& caller) override;
  void restore(const Saved& saved, runtime::Caller& caller) override;
  bool holds(const Saved& saved, runtime::Caller& caller) override;

  /// Whether each index of an array names the element that it does here.
  bool is_same_as(const KeptArray& array) const;

  const std::shared_ptr<const Field> field;

 private:
  void copy(const Box& box, std::byte* packed, Toward toward, runtime::Caller& caller) const;

  std::int64_t element_bytes_;
};

/// Memory that another library has allocated, which its arrays may view in any way.
struct Allocation {
  enum class Kind : std::uint8_t {
    changeable,
    settled,      ///< Only kernels write to it.
    on_device,    ///< The host cannot reach it.
    staged_copy,  ///< Made for one call, of a tensor on another device.
  };

  std::byte* begin = nullptr;
  std::int64_t bytes = 0;
  Scalar element = Scalar::u8;
  Kind kind = Kind::settled;
  std::string name;  ///< Of the parameter that it first came as.
  std::shared_ptr<void> owner;
  /// Throws if the memory has moved since.
  std::function<void()> check;
};

/// An allocation, as one row of scalars.
class MemoryStore final : public Store {
 public:
  MemoryStore(Pool& pool, Allocation allocation);

  std::string description() const override { return "the array for '" + allocation.name + "'"; }
  std::int64_t bytes_of(const Box& box) const override { return box.count() * byte_size(element); }
  Saved save(const Box& box, runtime::Caller& caller) override;
  void restore(const Saved& saved, runtime::Caller& caller) override;
  bool holds(const Saved& saved, runtime::Caller& caller) override;

  /// Around some bytes.
  Box box_of(const std::byte* begin, const std::byte* end) const;

  const Allocation allocation;
  bool overlaps_another = false;

 private:
  std::byte* address_of(const Box& box) const;
};

/// A sparse node that has no other above it, with all below: which cells are active, and what they
/// hold. It is always saved whole.
class StructureStore final : public Store {
 public:
  StructureStore(Pool& pool, std::shared_ptr<Program> program, std::shared_ptr<FieldTree> tree,
                 layout::NodeId top);

  std::string description() const override { return tree_->describe(top_); }
  std::int64_t bytes_of(const Box& box) const override;
  Saved save(const Box& box, runtime::Caller& caller) override;
  /// Cells that stay active keep their gradients.
  void restore(const Saved& saved, runtime::Caller& caller) override;
  bool holds(const Saved&, runtime::Caller&) override { return false; }

  std::vector<Saved::Piece> list_gradients(runtime::Caller& caller);
  void put_gradients(const std::vector<Saved::Piece>& lists, runtime::Caller& caller) const;
  void deactivate(layout::NodeId node, runtime::Caller& caller) const;

  std::vector<std::shared_ptr<const Field>> fields;  ///< Without the gradients.

 private:
  struct Column {
    CellLister lister;
    std::int64_t count = 0;  // When it was last listed.
  };

  std::vector<Saved::Piece> list(std::vector<Column>& columns, runtime::Caller& caller);

  std::shared_ptr<Program> program_;
  std::shared_ptr<FieldTree> tree_;
  layout::NodeId top_;
  std::vector<std::shared_ptr<const Field>> gradient_fields_;
  std::vector<Column> values_;
  std::vector<Column> gradients_;
};

/// What memory held at some moment, for the parts that have been written since.
class Checkpoint {
 public:
  /// Must come before each write.
  void keep(Store& store, const Box& box, runtime::Caller& caller);
  void restore(runtime::Caller& caller) const;
  /// Takes in the one that follows it, whose moment is then lost.
  void absorb(Checkpoint later);

  std::int64_t bytes() const { return bytes_; }
  const std::vector<Saved>& saves() const { return saves_; }

 private:
  bool is_new(Store& store, const Box& box);

  std::map<const Store*, Regions> covered_;
  std::vector<Saved> saves_;
  std::int64_t bytes_ = 0;
};

}  // namespace ly::driver
