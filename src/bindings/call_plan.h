#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "bindings/array_argument.h"
#include "bindings/value_argument.h"
#include "driver/open_fields.h"
#include "driver/program.h"

namespace ly::bindings {

/// How a call's arguments reach the slots of one specialisation, decided when it is compiled. The
/// members of dataclasses that it uses count as further arguments.
struct CallPlan {
  struct Value {
    std::size_t argument = 0;  ///< Among the call's arguments, with argpacks flattened.
    int slot = 0;
    ValueLayout layout;
  };

  /// One for each `add_array` of the kernel's draft, in the same order.
  struct Array {
    std::size_t argument = 0;                  ///< Among the call's arrays.
    std::vector<std::int64_t> member_offsets;  ///< In bytes; one zero unless it holds structs.
    bool is_gradient = false;                  ///< Passes the argument's `.grad`.
    bool is_constant = false;                  ///< Has no derivative, whatever is passed.
  };

  /// An array in a dataclass. It is no part of the key, so each call checks that it is like the
  /// one that the translation saw.
  struct MemberArray {
    std::size_t argument = 0;
    std::string name;
    ArrayAnnotation annotation;
    std::uint64_t kind = 0;  ///< From `classify`.
    std::vector<std::int64_t> element_shape;
    nanobind::object struct_dtype;
  };

  std::weak_ptr<driver::Program> program;
  std::weak_ptr<driver::Kernel> kernel;  ///< Lacks its open fields, so only a binding's can run.
  driver::OpenFields open_fields;
  std::vector<Value> values;
  std::vector<Array> arrays;
  std::vector<MemberArray> member_arrays;
  /// Unless it is null, a call hands it a `ConductedCall` and returns what it does.
  nanobind::object conductor;
};

}  // namespace ly::bindings
