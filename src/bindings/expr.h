#pragma once

// Kernel values as Python sees them, and the conversion of Python values into them.

#include <nanobind/nanobind.h>

#include <variant>
#include <vector>

#include "frontend/control.h"

namespace ly::bindings {

struct Expr;

/// One kernel's translation: `_core.Emitter`.
class Session {
 public:
  Session(ir::Kernel& kernel, frontend::Options options) : emitter(kernel, options) {}

  Expr wrap(frontend::Tensor value);
  Expr wrap(frontend::Place place);
  nanobind::list wrap(const std::vector<frontend::Tensor>& values);

  /// Reads a kernel value, or makes a constant of a default type from numbers and lists.
  frontend::Tensor value(nanobind::handle object);
  frontend::Tensor value(const Expr& expr);
  std::vector<frontend::Tensor> values(nanobind::handle iterable);
  /// An exact constant from a Python number.
  frontend::Tensor literal(Scalar type, nanobind::handle number);
  const frontend::Place& place(nanobind::handle object) const;
  /// What stands between the brackets of a subscript.
  std::vector<frontend::Subscript> subscripts(nanobind::handle key);

  /// Refuses a value that has outlived its kernel or its block.
  void check_usable(const Expr& expr) const;

  frontend::Emitter emitter;
  frontend::Control control{emitter};

 private:
  nanobind::object self();
  void add_subscripts(nanobind::handle key, std::vector<frontend::Subscript>& found);

  nanobind::handle self_;
};

/// A value that exists when the kernel runs. A place is read each time that it is used.
struct Expr {
  nanobind::object owner;
  Session* session = nullptr;
  frontend::RegionId region = 0;
  std::variant<frontend::Tensor, frontend::Place> content;

  const frontend::Place* place() const { return std::get_if<frontend::Place>(&content); }
  Scalar type() const;
  frontend::Shape shape() const;
};

/// The kernel value that `object` is, or null.
const Expr* as_expr(nanobind::handle object);

}  // namespace ly::bindings
