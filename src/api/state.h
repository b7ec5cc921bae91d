#pragma once

// What the public handles point to, and the one translation of errors.

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "driver/field.h"
#include "driver/program.h"
#include "frontend/emitter.h"
#include "liangyi/calls.h"
#include "support/error.h"

namespace liangyi::detail {

struct ProgramData : std::enable_shared_from_this<ProgramData> {
  std::shared_ptr<ly::driver::Program> program;
  ly::frontend::Options language;
};

struct FieldData {
  std::shared_ptr<ProgramData> owner;
  std::shared_ptr<ly::driver::Field> field;
  Type element;
  int rank = 0;
  bool shares_exponent = false;
};

struct TreeNodeData {
  std::shared_ptr<ProgramData> owner;
  std::shared_ptr<ly::driver::FieldTree> tree;
  ly::layout::NodeId node = ly::layout::kRoot;
  int used_bits = 0;  ///< Of a word that fields are packed into.
};

struct KernelParameter {
  Type type;
  int rank = -1;  ///< Of an array.
  int slot = 0;   ///< Of a value.
};

struct KernelData {
  std::shared_ptr<ProgramData> owner;
  std::shared_ptr<ly::driver::Kernel> kernel;
  std::vector<KernelParameter> parameters;
};

static_assert(static_cast<int>(Scalar::u64) == static_cast<int>(ly::Scalar::u64) &&
              static_cast<int>(Scalar::f64) == static_cast<int>(ly::Scalar::f64));

inline ly::Scalar scalar_of(Scalar scalar) { return static_cast<ly::Scalar>(scalar); }
inline std::int64_t bytes_of(Type type) {
  return std::int64_t{ly::byte_size(scalar_of(type.scalar))} * type.rows * type.cols;
}
inline Extents element_shape(Type type) {
  Extents shape = {type.rows, type.cols};
  shape.resize(static_cast<std::size_t>(type.rank));
  return shape;
}

[[noreturn]] inline void refuse(const std::string& problem) {
  throw ly::Error(ly::ErrorKind::value, problem);
}

/// As the public class, at `file` and `line` unless the error knows its own place.
[[noreturn]] inline void throw_public(const ly::Error& error, const std::string& file, int line) {
  const ly::SourceLocation& own = error.where();
  throw Error(error.what(), own.line != 0 ? own.file : file, own.line != 0 ? own.line : line);
}

bool is_making_a_kernel();

/// Runs something that only the host can do.
template <class Step>
auto on_host(Where where, const Step& step) {
  try {
    if (is_making_a_kernel()) {
      refuse("this would happen once, while the kernel is made; do it outside the kernel");
    }
    return step();
  } catch (const ly::Error& error) {
    throw_public(error, where.file_name(), static_cast<int>(where.line()));
  }
}

}  // namespace liangyi::detail
