#pragma once

#include <cstdint>

#include "autodiff/autodiff.h"
#include "ir/builder.h"

namespace ly::autodiff {

/// The place that an access reaches: an element of an array, or a cell of a variable.
class Place {
 public:
  /// The place of `access`, whose operands are values of the builder's kernel.
  Place(ir::Builder& b, const ir::Inst& access);

  /// The same element of a companion.
  Place in(const Companion& companion) const;
  /// The same cell of another variable.
  Place in(ir::Value variable) const;

  ir::Value read() const { return reach(ir::Op::load, Combine::none, {}); }
  void write(ir::Value value) const { reach(ir::Op::store, Combine::none, value); }
  /// Atomically. Gives the old value.
  ir::Value update(Combine combine, ir::Value value) const {
    return reach(ir::Op::atomic, combine, value);
  }

 private:
  ir::Value reach(ir::Op op, Combine combine, ir::Value value) const;
  ir::Value reach_part(const Companion::Part& part, ir::Values indices, ir::Op op, Combine combine,
                       ir::Value value) const;

  ir::Builder& b_;
  ir::Value variable_;
  int array_ = 0;
  const Companion* companion_ = nullptr;
  ir::Values indices_;
};

}  // namespace ly::autodiff
