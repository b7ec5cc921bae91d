#pragma once

// Names for the operands that ops.def lists by position, such as `For{inst}.begin()`. A view is a
// reference to one instruction, and checks that it is of the right kind. A view of a mutable
// instruction gives references that can be assigned to.

#include <cstddef>
#include <span>

#include "ir/kernel.h"

namespace ly::ir {

[[noreturn]] void wrong_view(const Inst& inst, const char* view);

/// `I` is `Inst` or `const Inst`, and is deduced.
template <class I>
class View {
 protected:
  View(I& inst, bool fits, const char* name) : inst_(inst) {
    if (!fits) wrong_view(inst, name);
  }

  auto operands() const { return std::span(inst_.args); }

  I& inst_;
};

// Arithmetic.

/// Any operation of one operand, such as `neg`, `cast` or `splat`.
template <class I>
struct Unary : View<I> {
  explicit Unary(I& inst) : View<I>(inst, inst.args.size() == 1, "Unary") {}

  auto& operand() const { return this->operands()[0]; }
};

/// Any operation of two operands. The builder puts a constant on the right where it may.
template <class I>
struct Binary : View<I> {
  explicit Binary(I& inst) : View<I>(inst, inst.args.size() == 2, "Binary") {}

  auto& lhs() const { return this->operands()[0]; }
  auto& rhs() const { return this->operands()[1]; }
  /// The operand beside `known`, or nothing if `known` is neither.
  Value other(Value known) const {
    return lhs() == known ? rhs() : rhs() == known ? lhs() : Value{};
  }
};

template <class I>
struct Select : View<I> {
  explicit Select(I& inst) : View<I>(inst, inst.op == Op::select, "Select") {}

  auto& condition() const { return this->operands()[0]; }
  auto& if_true() const { return this->operands()[1]; }
  auto& if_false() const { return this->operands()[2]; }
};

template <class I>
struct Extract : View<I> {
  explicit Extract(I& inst) : View<I>(inst, inst.op == Op::extract, "Extract") {}

  auto& vector() const { return this->operands()[0]; }
  auto& lane() const { return this->operands()[1]; }
};

// Memory.

inline bool is_variable_access(const Inst& inst) {
  return inst.op == Op::get || inst.op == Op::set || inst.op == Op::update;
}

inline bool is_array_access(const Inst& inst) {
  return info(inst.op).immediate == Immediate::array;
}

/// `get`, `set`, `update`, `vget` or `accumulate`. The last has no index.
template <class I>
struct VariableAccess : View<I> {
  explicit VariableAccess(I& inst)
      : View<I>(inst, is_variable_access(inst) || inst.op == Op::accumulate || inst.op == Op::vget,
                "VariableAccess") {}

  auto& variable() const { return this->operands()[0]; }
  auto& index() const { return this->operands()[1]; }
  /// What is stored or combined.
  auto& value() const { return this->operands()[this->inst_.op == Op::accumulate ? 1 : 2]; }
  /// Nothing, unless this is a `set` in vector code.
  Value mask() const { return this->operands().size() > 3 ? this->operands()[3] : Value{}; }
};

template <class I>
struct Enqueue : View<I> {
  explicit Enqueue(I& inst) : View<I>(inst, inst.op == Op::enqueue, "Enqueue") {}

  auto& condition() const { return this->operands()[0]; }
  auto& length() const { return this->operands()[1]; }
  std::size_t columns() const { return this->operands().size() / 2 - 1; }
  auto& column(std::size_t k) const { return this->operands()[2 * k + 2]; }
  auto& value(std::size_t k) const { return this->operands()[2 * k + 3]; }
};

/// An access by index: `load`, `store`, `atomic` or `atomic_swap`.
template <class I>
struct ElementAccess : View<I> {
  explicit ElementAccess(I& inst)
      : View<I>(inst, is_array_access(inst) && !has(inst.op, Deep), "ElementAccess") {}

  auto indices() const { return this->operands().first(this->operands().size() - value_count()); }
  auto& index(std::size_t axis) const { return this->operands()[axis]; }
  /// All operands but the indices.
  auto values() const { return this->operands().last(value_count()); }
  /// What is stored or combined.
  auto& value() const { return this->operands().back(); }
  /// Of an `atomic_swap`.
  auto& expected() const { return values().front(); }

 private:
  std::size_t value_count() const {
    return this->inst_.op == Op::load ? 0 : this->inst_.op == Op::atomic_swap ? 2 : 1;
  }
};

/// A bit for each axis on which an instruction's index has yet to be tested. The front end tests
/// those of components.
inline unsigned axes_to_check(const Kernel& kernel, const Inst& inst) {
  if (!is_array_access(inst) || kernel.stray_writes == Stray::trusted) return 0;
  const Array& array = kernel.array_of(inst);
  const auto rank = static_cast<unsigned>(std::ssize(array.axes) - array.element_axes);
  return array.checked ? ((1U << rank) - 1) & ~unsigned{inst.in_bounds} : 0;
}

/// Whether a write may be left out with no error, so that a later read does not see it.
inline bool may_be_dropped(const Kernel& kernel, const Inst& write) {
  return kernel.stray_writes != Stray::raised && axes_to_check(kernel, write) != 0;
}

/// An access to consecutive elements from `offset + displacement`, in scalar or in vector code.
template <class I>
struct OffsetAccess : View<I> {
  explicit OffsetAccess(I& inst)
      : View<I>(inst, is_array_access(inst) && has(inst.op, Deep), "OffsetAccess") {}

  auto& offset() const { return this->operands()[0]; }
  /// A constant.
  auto& displacement() const { return this->operands()[1]; }
  /// What is stored or combined, one for each element.
  auto values() const { return this->operands().subspan(is_vector() ? 4 : 2); }
  /// How many elements it reads or writes.
  std::size_t count() const {
    return has(this->inst_.op, Writes) ? values().size() : this->inst_.results.size();
  }

  // Of `compare_exchange`.
  auto& expected() const { return values()[0]; }
  auto& desired() const { return values()[1]; }

  // Of `vread`, `vwrite`, `gather` and `scatter`. The stride is a constant.
  auto& stride() const { return this->operands()[2]; }
  auto& mask() const { return this->operands()[3]; }

 private:
  bool is_vector() const {
    const Signature signature = info(this->inst_.op).signature;
    return signature == Signature::vread || signature == Signature::vwrite;
  }
};

// Control.

template <class I>
struct If : View<I> {
  explicit If(I& inst) : View<I>(inst, inst.op == Op::if_, "If") {}

  auto& condition() const { return this->operands()[0]; }
  auto& then() const { return arm(true); }
  auto& otherwise() const { return arm(false); }
  auto& arm(bool holds) const { return this->inst_.regions[holds ? 0 : 1]; }
};

inline bool is_serial_loop(const Inst& inst) {
  return inst.op == Op::for_ || inst.op == Op::while_;
}

/// A `for` or a `while`. `initial`, `carried`, `next` and the results have one entry for each value
/// that it carries from one iteration to the next.
template <class I>
struct Loop : View<I> {
  explicit Loop(I& inst) : View<I>(inst, is_serial_loop(inst), "Loop") {}

  /// The begin, end and step of a `for`; empty for a `while`.
  auto bounds() const { return this->operands().first(is_for() ? 3 : 0); }
  auto initial() const { return this->operands().subspan(bounds().size()); }
  /// The parameters that hold them in the body.
  auto carried() const { return std::span(this->inst_.body().params).subspan(is_for() ? 1 : 0); }
  auto next() const { return std::span(this->inst_.body().yields).subspan(1); }
  /// False on an iteration that leaves the loop.
  auto& continues() const { return this->inst_.body().yields[0]; }

 private:
  bool is_for() const { return this->inst_.op == Op::for_; }
};

template <class I>
struct For : Loop<I> {
  explicit For(I& inst) : Loop<I>(inst) {
    if (inst.op != Op::for_) wrong_view(inst, "For");
  }

  auto& begin() const { return this->operands()[0]; }
  auto& end() const { return this->operands()[1]; }
  auto& step() const { return this->operands()[2]; }
  auto& index() const { return this->inst_.body().params[0]; }
};

inline bool is_counted_loop(const Inst& inst) {
  return inst.op == Op::parallel || inst.op == Op::for_ || inst.op == Op::lanes;
}

/// The ranges of a `parallel`, slowest first, or the one range of a `for` or a `lanes`.
template <class I>
struct CountedLoop : View<I> {
  explicit CountedLoop(I& inst) : View<I>(inst, is_counted_loop(inst), "CountedLoop") {}

  std::size_t axes() const {
    return this->inst_.op == Op::parallel ? this->operands().size() / 2 : 1;
  }
  auto& begin(std::size_t axis) const { return this->operands()[2 * axis]; }
  auto& end(std::size_t axis) const { return this->operands()[2 * axis + 1]; }
  auto& index(std::size_t axis) const { return this->inst_.body().params[axis]; }
  auto indices() const { return std::span(this->inst_.body().params).first(axes()); }
};

template <class I>
struct Lanes : View<I> {
  explicit Lanes(I& inst) : View<I>(inst, inst.op == Op::lanes, "Lanes") {}

  int width() const { return static_cast<int>(this->inst_.imm); }
  auto& begin() const { return this->operands()[0]; }
  auto& end() const { return this->operands()[1]; }
  /// Whether iterations may run in lock step. Otherwise one lane is live at a time.
  auto& in_lockstep() const { return this->operands()[2]; }
  /// Whether its non-temporal stores should bypass the caches. Nothing if it has none.
  Value bypasses_caches() const {
    return this->operands().size() > 3 ? this->operands()[3] : Value{};
  }
  auto& index() const { return this->inst_.body().params[0]; }
};

template <class I>
struct EachLane : View<I> {
  explicit EachLane(I& inst) : View<I>(inst, inst.op == Op::each_lane, "EachLane") {}

  auto& mask() const { return this->operands()[0]; }
  auto& lane() const { return this->inst_.body().params[0]; }
};

template <class I>
struct Exclusive : View<I> {
  explicit Exclusive(I& inst) : View<I>(inst, inst.op == Op::exclusive, "Exclusive") {}

  auto& key() const { return this->operands()[0]; }
};

// Tasks.

template <class I>
struct Offloaded : View<I> {
  explicit Offloaded(I& inst) : View<I>(inst, inst.op == Op::offloaded, "Offloaded") {}

  /// The instructions before the loop, whose values are the same for all iterations.
  auto prologue() const {
    return std::span(this->inst_.body().body).first(this->inst_.body().body.size() - 1);
  }
  Value loop() const { return this->inst_.body().body.back(); }
};

template <class I>
struct RangeFor : View<I> {
  explicit RangeFor(I& inst) : View<I>(inst, inst.op == Op::range_for, "RangeFor") {}

  auto& measure() const { return this->inst_.regions[0]; }
  auto& run() const { return this->inst_.regions[1]; }
};

// Sparse loops.

template <class I>
struct ActiveEnd : View<I> {
  explicit ActiveEnd(I& inst) : View<I>(inst, inst.op == Op::active_end, "ActiveEnd") {}

  auto& end() const { return this->operands()[0]; }
  auto& axis() const { return this->operands()[1]; }
};

/// Whether this is a `parallel` over the active cells of a sparse array.
inline bool visits_active_cells(const Kernel& kernel, const Inst& inst) {
  return inst.op == Op::parallel && !inst.args.empty() &&
         kernel[CountedLoop{inst}.end(0)].op == Op::active_end;
}

/// One axis of a `cell`. Its coordinate is `tile * size + place`.
struct CellAxis {
  CellAxis(const Inst& cell, std::size_t k) {
    if (cell.op != Op::cell) wrong_view(cell, "CellAxis");
    const auto operands = std::span(cell.args).subspan(k * kCellOperands);
    tile = operands[0];
    place = operands[1];
    size = operands[2];
    number = operands[3];
    extent = operands[4];
  }

  Value tile, place, size, number, extent;
};

// GPUs.

/// An operation among the lanes of a subgroup, such as `shuffle` or `ballot`.
template <class I>
struct SubgroupOp : View<I> {
  explicit SubgroupOp(I& inst)
      : View<I>(inst, has(inst.op, Convergent) && !inst.args.empty(), "SubgroupOp") {}

  /// A bit for each lane that takes part.
  auto& members() const { return this->operands()[0]; }
  auto& value() const { return this->operands()[1]; }
  /// Of a `shuffle`.
  auto& source_lane() const { return this->operands()[2]; }
};

}  // namespace ly::ir
