#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <string>
#include <vector>

#include "bindings/specializations.h"

namespace ly::bindings {

/// A parameter of a kernel, as far as it is known before any call.
struct Parameter {
  enum class Kind : std::uint8_t { value, array, pack, dataclass, template_, self };

  /// From a `liangyi.lang.signature.Parameter`.
  explicit Parameter(nanobind::handle description);

  Kind kind;
  nanobind::str keyword;
  std::string name;  ///< With the packs that hold it, such as "settings.gain".
  ArrayAnnotation array;
  std::vector<Parameter> members;
};

/// Whether a call is `kernel(...)` or `kernel.grad(...)`, or only compiles the first.
enum class Direction : std::uint8_t { forward, reverse, nowhere };

/// The native half of a `@ti.kernel`. A call that finds its specialisation runs no Python code,
/// and takes its memory from the stack.
struct Callable {
  /// From a `liangyi.lang.kernel.Definition`.
  explicit Callable(nanobind::handle definition);

  nanobind::object call(PyObject* const* args, std::size_t count, PyObject* keywords,
                        Direction direction = Direction::forward);

  int traverse(visitproc visit, void* arg) const;
  void clear();

  std::string name;
  std::vector<Parameter> parameters;
  nanobind::object definition;
  nanobind::object defaults;      ///< A tuple, for the last parameters.
  nanobind::object known_values;  ///< A dict of the template arguments that are keyed by value.
  Specializations specializations;
};

}  // namespace ly::bindings
