#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "driver/box.h"
#include "driver/weak_list.h"
#include "layout/layout.h"
#include "runtime/buffer.h"
#include "runtime/copy.h"

namespace ly::driver {

class FieldTree;
class Program;

/// A field of scalars, vectors or matrices. It owns its memory, along with the kernels and views
/// that reach it. An ndarray is a field with a tree of its own, and a struct is several fields.
class Field : public std::enable_shared_from_this<Field> {
 public:
  struct Component {
    Scalar element = Scalar::none;
    std::shared_ptr<FieldTree> tree{};  ///< Null until it is placed.
    layout::NodeId node = -1;
    std::shared_ptr<runtime::Buffer>
        buffer{};  ///< Null until its tree is allocated, or once freed.
    layout::Placement placement{};
    BitField bits{};
  };

  Field(std::weak_ptr<Program> program, std::uint64_t serial, std::string name,
        const std::vector<Scalar>& components, layout::Shape element_shape, std::string origin);
  /// Use `part`.
  Field(std::shared_ptr<Field> whole, std::size_t component);
  Field(const Field&) = delete;
  Field& operator=(const Field&) = delete;

  /// One component, as a scalar field.
  std::shared_ptr<Field> part(std::size_t component);

  /// The field that this one is a component of, or itself.
  std::shared_ptr<const Field> whole() const { return whole_ ? whole_ : shared_from_this(); }
  std::size_t first_component() const { return first_component_; }
  std::span<const Component> components() const { return components_; }

  const std::string& name() const { return name_; }
  /// For messages, such as "the field made at sim.py:4".
  std::string description() const;
  const layout::Shape& element_shape() const { return element_shape_; }
  std::int64_t element_bytes() const;
  bool is_placed() const;
  bool has_memory() const;
  /// Empty unless the first component is placed.
  layout::Shape shape() const;

  /// Whether the host can reach each element at a fixed address: it is not sparse or quantised.
  bool is_plain() const;

  /// Makes an unplaced component a quantised number.
  void quantise(std::size_t component, const BitField& bits);
  /// As `layout::pack_bit_fields`, for all components of some unplaced fields.
  static int pack(const std::vector<Field*>& fields, int word_bits, int used, bool share_exponent);

  /// Throws when the program has been closed.
  std::shared_ptr<Program> program() const;
  /// Allocates what is pending, and throws if that leaves this field with no memory.
  void require_memory() const;
  /// Throws unless all components are placed, with one shape.
  void require_complete() const;

  // The next three need `require_memory`. A call in progress may still read the first two after the
  // field has been freed, so they never change once they are set.

  /// All components as one placement, when they are evenly spaced.
  const std::optional<layout::Placement>& joined() const { return joined_; }
  /// The same as a plain strided array, when no axis is split into blocks either.
  const std::optional<runtime::View>& view() const { return view_; }
  void check_index(std::span<const std::int64_t> index) const;
  /// The address of a component of a plain field's element. Checks the index.
  std::byte* address(std::span<const std::int64_t> index, std::size_t component) const;

  /// Makes the unplaced fields that hold this one's derivatives.
  void add_companions();

  /// A field of the same layout, which lasts as long as this one and has only the contents that
  /// its user gives it. It stands in for `adjoint`, or in a layer below zero for `dual`.
  const std::shared_ptr<Field>& shadow(int layer) const;

  /// Where a derivative may have been written since it was cleared.
  struct Writes {
    std::optional<Box> box;
    bool are_anywhere = false;
    bool are_unseen = false;  ///< Another library has been given its memory.
    bool are_seeds = false;   ///< Something other than a tape has made the latest.
  };
  Writes& writes() const { return whole_ ? whole_->writes_ : writes_; }
  void note_write() const { writes().are_anywhere = writes().are_seeds = true; }

  bool holds_derivative = false;
  bool is_ndarray = false;
  mutable int views = 0;        ///< Of its memory on the host, that other libraries hold.
  mutable int host_arrays = 0;  ///< Those, and the views that our own Python code holds.
  /// Of what it held when an `ArrayFunction` last computed it.
  mutable std::optional<std::size_t> result_digest;

  std::shared_ptr<Field> adjoint;
  std::shared_ptr<Field> dual;
  bool must_be_placed = false;  ///< Before anything runs; see `Program::materialize`.

 private:
  friend class FieldTree;

  Field& owner() { return whole_ ? *whole_ : *this; }
  [[noreturn]] void fail_for_memory(const Component& component) const;
  /// Derives `joined` and `view`, once every component has memory.
  void refresh();

  std::weak_ptr<Program> program_;
  std::uint64_t serial_;
  std::string name_;
  std::string origin_;
  layout::Shape element_shape_;
  std::vector<Component> own_components_;
  std::span<Component> components_;
  std::shared_ptr<Field> whole_;
  std::size_t first_component_ = 0;
  WeakList<Field> parts_;
  std::optional<layout::Placement> joined_;
  std::optional<runtime::View> view_;
  mutable Writes writes_;
  mutable std::map<int, std::shared_ptr<Field>> shadows_;
};

}  // namespace ly::driver
