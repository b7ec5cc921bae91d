#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "debug/errands.h"
#include "debug/notes.h"
#include "runtime/caller.h"
#include "support/error.h"

namespace ly::debug {

/// Runs frontend IR as it is written: one instruction at a time, and each loop in order. It can
/// pause at a probe, since it keeps its place in a stack of its own.
class Interpreter {
 public:
  struct Launch {
    std::span<const std::uint64_t> slots;
    bool flushes_denormals = false;
    runtime::Caller& caller;
    std::function<Errand(ir::Kernel)> compile;
  };

  /// One call of the kernel, or of a function that stays a call.
  struct Activation {
    std::uint64_t serial = 0;
    std::uint32_t probe = 0;  ///< The location of the last that it has passed.
    std::vector<Bits> values{};
  };

  /// The memory of a dense array.
  struct View {
    std::byte* data = nullptr;
    Scalar element = Scalar::none;
    std::vector<std::int64_t> shape{};
    std::vector<std::int64_t> strides{};  ///< In elements.
  };

  Interpreter(ir::Kernel kernel, const Notes& notes, Launch launch);

  /// Runs to the next probe of at least this rank and returns true, or else to the end. Throws what
  /// a launch would.
  bool run_to(Probe least);
  /// Outermost first.
  const std::vector<Activation>& activations() const { return activations_; }
  /// What a probe that an activation has passed yields now.
  std::vector<std::pair<Scalar, Bits>> inspect(std::size_t activation, std::uint32_t probe);
  /// Of an array argument.
  View view(std::size_t array) const;
  const std::vector<Bits>& results() const { return results_; }

 private:
  /// A place in a block of `owner`, which is nothing for the kernel's body.
  struct Cursor {
    const ir::Block* block = nullptr;
    ir::Value owner{};
    std::size_t next = 0;
  };

  std::size_t lay_out(const ir::Block& body);
  Bits& at(ir::Value v) {
    const std::int32_t place = (*places_)[v];
    return place < 0 ? fixed_[~place] : values_[place];
  }
  std::int64_t integer(ir::Value v) { return integer_value(k_.type(v).scalar, at(v)); }
  void set_integer(ir::Value v, std::int64_t value);
  std::span<const Bits> gather(ir::ValueSpan values);
  void scatter(ir::ValueSpan values, std::span<const Bits> bits);
  std::int64_t number(const ir::Quantity& quantity) const;

  /// Returns the rank of the probe that it has passed, if any.
  Probe step();
  void execute(ir::Value v, const ir::Inst& inst);
  void compute(ir::Value v, const ir::Inst& inst);
  void run_errand(ir::Value v, const ir::Inst& inst);
  void reach_variable(ir::Value v, const ir::Inst& inst);
  void reach_element(ir::Value v, const ir::Inst& inst);
  bool is_in_range(const ir::Inst& access);
  void deliver(const Message& message, std::span<const Bits> values);
  void raise_failure() const;
  void give_turn();

  void begin_loop(ir::Value v, const ir::Inst& loop);
  void begin_parallel(ir::Value v, const ir::Inst& loop);
  bool next_iteration(const ir::Inst& loop);
  bool next_point(const ir::Inst& loop);
  void begin_call(ir::Value v, const ir::Inst& call);
  void end_call(ir::ValueSpan results);
  void end_block();
  void exit(const ir::Inst& inst);

  ir::Kernel k_;
  Launch launch_;
  /// Where each value is among its activation's, or if negative, the complement of that in
  /// `fixed_`.
  std::optional<ir::ValueMap<std::int32_t>> places_;
  std::vector<Bits> fixed_;
  std::vector<std::size_t> function_sizes_;
  std::vector<Probe> probe_at_;                // By location.
  std::map<std::uint32_t, ir::Value> probes_;  // Likewise.
  std::map<ir::Value, Errand> errands_;

  std::vector<Cursor> cursors_;
  std::vector<Activation> activations_;
  Bits* values_ = nullptr;  // Of the activation that runs.
  std::size_t stack_values_ = 0;
  std::vector<std::vector<std::int64_t>> cells_;  // Those that a sparse loop has left, last first.
  std::vector<Bits> gathered_;
  std::vector<Bits> results_;
  std::uint64_t calls_ = 0;
  std::uint64_t steps_ = 0;
  bool is_inspecting_ = false;
  std::set<const Message*> noticed_;
  std::optional<Error> failure_;
};

}  // namespace ly::debug
