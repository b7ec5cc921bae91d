#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/bit_field.h"
#include "support/scalar.h"

namespace ly::ir {

/// A number that is either known now or read from a launch slot.
struct Quantity {
  std::int64_t value = 0;
  int slot = -1;

  bool is_known() const { return slot < 0; }
  bool operator==(const Quantity&) const = default;
};

/// One level of an axis. With `p` the product of the later digits' sizes, an index `n` counted
/// from the axis's first contributes `(n / p % size) * stride` elements. The first digit takes no
/// remainder, so its size is unused.
struct Digit {
  std::int64_t size = 0;
  Quantity stride;

  bool operator==(const Digit&) const = default;
};

struct Axis {
  std::int64_t first = 0;  ///< The lowest valid index.
  Quantity extent;
  std::vector<Digit> digits;  ///< Most significant first; at least one.

  bool operator==(const Axis&) const = default;
};

/// What the elements of a sparse array stand for. Only `data` is stored as it is.
enum class Role : std::uint8_t {
  data,
  /// The i32 state of each cell of its level: its block, its flag or its length, and 0 if it is
  /// inactive. Storing 0 deactivates, and storing 1 activates. Adding 1 to a length appends.
  activity,
  presence,  ///< An i32 that is 1 where all levels above are active.
};

/// What comes of an access whose index is out of range. Unless it is trusted, it reaches no memory,
/// and a read gives 0.
enum class Stray : std::uint8_t {
  trusted,  ///< Not to happen, so nothing is tested.
  ignored,
  noticed,  ///< The user is warned, once for each line.
  raised,
};

/// Scalars of one type that a kernel reaches by index: a field or an array argument. The components
/// of a vector or matrix element are trailing axes. Two arrays never share an element unless they
/// have the same `alias_group`, and neither do two indices of an array that has no group.
struct Array {
  std::string name;
  Scalar element = Scalar::none;
  int slot = 0;             ///< The launch slot that holds the buffer's address.
  std::int64_t offset = 0;  ///< In elements, from that address to the first element.
  std::vector<Axis> axes;
  int element_axes = 0;  ///< How many of the trailing axes select a component.
  bool padded = false;   ///< The buffer has `kBufferPadding` readable bytes at both ends.
  bool wide = false;     ///< An offset may reach 2^30 elements in magnitude, and so needs 64 bits.
  int alias_group = -1;
  bool checked = false;  ///< The program indexes it, so until `guard_accesses` an index may stray.

  // For sparse fields, until `lower_sparse_accesses`. Under a pointer, the first digit of each axis
  // chooses the block and has no stride, and the others lead through the block.
  int level = -1;  ///< The nearest one above, in `Kernel::levels`.
  Role role = Role::data;
  unsigned axis_set = 0;          ///< A bit for the number of each axis, as `ti.i` has 0.
  std::int64_t block_stride = 0;  ///< In elements.

  // For quantised fields, until `lower_layouts`. The element is the type that kernels compute in.
  int words = -1;              ///< The array that holds it. One word may hold several elements.
  std::vector<BitField> bits;  ///< Its own, and then those that share its exponent.

  // For GPUs.
  bool aligned = false;  ///< Its address and run-time strides are multiples of 16 bytes.
  /// Each block has its own, with undefined contents. It is row-major, and its slot means nothing.
  bool shared = false;
  bool block_local = false;  ///< The program asks that blocks work on copies of their tiles.

  /// How many scalars there are, when all extents are known.
  std::int64_t size() const {
    std::int64_t count = 1;
    for (const Axis& axis : axes) count *= axis.extent.value;
    return count;
  }

  bool operator==(const Array&) const = default;
};

}  // namespace ly::ir
