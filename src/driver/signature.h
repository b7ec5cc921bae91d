#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "support/scalar.h"

namespace ly::runtime {
class Buffer;
}

namespace ly::driver {

class Field;

/// One member of the element of an array argument. Only an array of structs has several.
struct ArrayMember {
  std::string name;
  Scalar element = Scalar::none;
  std::vector<std::int64_t> element_shape;  ///< (), (n,) or (n, m).
};

/// What a kernel is specialised on for an array argument.
struct ArrayType {
  std::vector<ArrayMember> members;
  int rank = 0;                  ///< Without the axes of an element.
  Scalar extents = Scalar::i32;  ///< i64 when an extent needs it.
  std::int64_t item_bytes = 0;   ///< The size of a struct; 0 for any other element.
};

/// One member of an array argument. Its slots are the address, then the extent of each of `rank`
/// axes, then the stride of each axis, those of the element included.
struct ArrayParameter {
  std::string name;
  int argument = 0;  ///< Equal for the members of one argument, which share no byte.
  int array = 0;     ///< In the kernel's table.
  int slot = 0;
  int rank = 0;
  Scalar element = Scalar::none;
  std::vector<std::int64_t> element_shape;
  std::int64_t packed_stride = 1;  ///< From one element to the next, when no gap is between them.
  bool is_written = false;
  bool is_accessed = true;  ///< The kernel reads or writes an element.
  bool is_used = true;      ///< It does so, or asks for an extent.

  int axes() const { return rank + static_cast<int>(element_shape.size()); }
  int extent_slot(int axis) const { return slot + 1 + axis; }
  int stride_slot(int axis) const { return slot + 1 + rank + axis; }
  int end_slot() const { return stride_slot(axes()); }
};

/// Memory of fields that a kernel reaches, and so keeps alive.
struct BoundBuffer {
  std::shared_ptr<runtime::Buffer> buffer;
  int slot = 0;
  std::vector<int> arrays;
  bool is_written = false;
};

/// What a launch must put in the slots, apart from scalar arguments.
struct Signature {
  std::vector<ArrayParameter> arrays;
  std::vector<BoundBuffer> buffers;
  std::vector<std::shared_ptr<const Field>> fields;
};

}  // namespace ly::driver
