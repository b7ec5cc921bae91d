#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory_resource>
#include <span>
#include <utility>
#include <vector>

#include "bindings/lookup_hint.h"
#include "support/scalar.h"

namespace ly::bindings {

/// What one call has found by taking the steps of a `Captures`.
class Captured {
 public:
  explicit Captured(std::pmr::memory_resource& memory) : memory_(memory) {}
  ~Captured() { clear(); }
  Captured(const Captured&) = delete;
  Captured& operator=(const Captured&) = delete;

  std::span<PyObject*> fields;
  std::span<std::pair<int, Bits>> scalars;  ///< Each with its slot.
  std::span<PyObject* const> values() const { return {values_, count_}; }

 private:
  friend class Captures;

  void clear() {
    while (count_ != 0) Py_DECREF(values_[--count_]);
  }

  std::pmr::memory_resource& memory_;
  PyObject** values_ = nullptr;  ///< Owned; one for each step that has been taken.
  std::size_t count_ = 0;
};

/// All that a translation read from Python, as steps that each call takes again; see
/// `liangyi.lang.captures`. The translation serves a call if every step passes its check.
class Captures {
 public:
  /// How a step gets its value from its operands.
  enum class Read : std::uint8_t {
    argument,
    global,
    cell,
    anchored,
    itself,
    attribute,
    item,
    call
  };
  /// What the value must be.
  enum class Check : std::uint8_t { absent, identity, type, value, same_as, method };

  /// From a `liangyi.lang.captures.Record`, whose `anchors` must outlive it or call `end`.
  explicit Captures(nanobind::handle record);

  /// Takes the steps, and says whether they all passed.
  bool read(std::span<PyObject* const> arguments, Captured& captured) const;
  /// Takes the values that the translation itself saw.
  void adopt(nanobind::handle values, Captured& captured) const;

  /// The steps whose values are members of dataclasses, which are passed as arguments are.
  std::span<const std::size_t> members() const { return members_; }

  /// An object that the steps only point to is about to die.
  void end() { has_ended_ = true; }
  bool has_ended() const { return has_ended_; }
  int traverse(visitproc visit, void* arg) const;

 private:
  /// An earlier step's value, unless it is a constant.
  struct Operand {
    PyObject* constant = nullptr;
    std::size_t step = 0;
  };
  struct Step {
    Read read;
    Check check;
    std::uint32_t operand_count = 0;
    std::size_t first_operand = 0;
    Operand expected;
    mutable LookupHint hint{};
  };
  struct Argument {
    std::size_t step = 0;
    int slot = 0;
    Scalar type = Scalar::none;
  };

  void prepare(Captured& captured) const;
  PyObject* take(const Step& step, std::span<PyObject* const> arguments, Captured& captured) const;
  bool passes(const Step& step, PyObject* value, const Captured& captured) const;
  bool gather(Captured& captured) const;

  std::vector<Step> steps_;
  std::vector<Operand> operands_;
  std::vector<Argument> scalars_;
  std::vector<std::size_t> fields_;
  std::vector<std::size_t> members_;
  nanobind::list held_;
  bool has_ended_ = false;
};

}  // namespace ly::bindings
