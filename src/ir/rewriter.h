#pragma once

#include <functional>
#include <utility>

#include "ir/builder.h"
#include "ir/kernel.h"

namespace ly::ir {

/// The base of a pass that rebuilds a kernel. It copies each instruction through a builder, which
/// folds what the pass exposes; a subclass overrides `rewrite` for the instructions that it
/// changes. Values of the old kernel and of the new one are unrelated: `map` leads from one to the
/// other.
class Rewriter {
 public:
  explicit Rewriter(const Kernel& source);
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;
  virtual ~Rewriter() = default;

  /// Rewrites the functions and the body, and returns the new kernel.
  Kernel run();

 protected:
  /// Emits what replaces an instruction, and binds its value or its results.
  virtual void rewrite(Value v) { copy(v); }
  /// Emits a block's instructions into the open block, and returns the new yields.
  virtual Values rewrite_body(const Block& block);
  virtual void rewrite_function(std::size_t index);

  /// Emits an instruction unchanged, with its regions rewritten.
  void copy(Value v);
  /// An instruction with its operands mapped, and no regions or results yet.
  Inst mapped(Value v);
  /// Opens a block with the same parameters as `block`, fills it and closes it.
  Block rewrite_block(const Block& block);
  /// Opens a block with the same parameters as `block`, and binds them.
  void open_like(const Block& block);
  /// Sets the builder's location and calls `rewrite`.
  void visit(Value v);

  Value map(Value old_value);
  Values map(ValueSpan old_values);
  void bind(Value old_value, Value new_value) { map_[old_value] = new_value; }
  void bind(ValueSpan old_values, const Values& new_values);

  const Kernel& old;
  Kernel out;
  Builder b;

 private:
  ValueMap<Value> map_;
};

}  // namespace ly::ir
