#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "frontend/tensor.h"
#include "ir/builder.h"

namespace ly::frontend {

/// The options that change what a program means.
struct Options {
  Scalar default_fp = Scalar::f32;
  Scalar default_ip = Scalar::i32;
  bool fast_math = true;
  bool short_circuit = true;  ///< Otherwise `and` and `or` are bitwise.
  bool debug = false;         ///< Check assertions, shifts and integer overflow.
  bool check_bounds = false;  ///< A read that is out of range is an error, as a write is.
  bool drops_stray_writes = false;
  bool trusts_indices = false;  ///< Nothing is tested.
};

/// Something legal that the user may not have meant.
struct Warning {
  std::string text;
  SourceLocation where;
};

/// Names one opening of a block. Values made in it are gone once it closes.
using RegionId = std::uint32_t;

/// A local variable.
struct Variable {
  /// What an entry was last seen to hold, and where.
  struct Known {
    ir::Value value;
    RegionId region = 0;
  };

  ir::Value storage;
  int cols = 1;
  RegionId parallel_loop = 0;  ///< The one whose iterations each have their own, or 0.
  std::vector<Known> known;
};

/// The state of one kernel's translation, which every operation of the language takes first.
class Emitter {
 public:
  enum class RegionKind : std::uint8_t {
    body,      ///< Of the kernel.
    function,  ///< The body of a function that stays a call.
    always,    ///< Runs whenever its parent does: a scope, or the taken arm of a constant `if`.
    never,     ///< The other arm of a constant `if`.
    branch,
    loop,
    parallel_loop,
  };

  /// Opens the kernel's body.
  Emitter(ir::Kernel& kernel, Options options);

  ir::Builder& ir() { return builder_; }
  ir::Kernel& kernel() { return builder_.kernel(); }
  const Options& options() const { return options_; }

  /// Adds a source line to the kernel, and returns what to assign to `ir().location`.
  std::uint32_t add_location(SourceLocation where);
  const SourceLocation& where() { return kernel().locations[builder_.location]; }

  /// Keeps one copy of each warning for each line.
  void warn(std::string text);
  const std::vector<Warning>& warnings() const { return warnings_; }

  ir::Values open(RegionKind kind, const std::vector<ir::Type>& params = {});
  ir::Block close(ir::Values yields = {});
  /// Records that a closed region's instructions have joined the current one.
  void adopt(RegionId closed) { regions_[closed].heir = current(); }

  RegionId current() const { return open_.empty() ? 0 : open_.back(); }
  /// Whether values made in a region can be used here.
  bool sees(RegionId region) const;
  /// Whether a loop that began here would be outermost.
  bool at_top_level() const { return regions_[current()].is_top_level; }
  /// False where a constant condition rules out that this code ever runs.
  bool is_reachable() const { return !regions_[current()].is_dead; }
  /// The parallel loop around this point, or 0.
  RegionId parallel_loop() const { return regions_[current()].parallel_loop; }

  /// Whether a failure under this condition has yet to be reported here. From now on it has not.
  bool begin_check(ir::Value fails);

  /// Makes the sums in the rest of the open region keep their order.
  void keep_order() { builder_.keeps_order = regions_[current()].keeps_order = true; }

  Variable& add_variable(Scalar type, Shape shape);
  /// Whether other iterations of a parallel loop reach it too.
  bool is_shared(const Variable& variable) const {
    return variable.parallel_loop != parallel_loop();
  }
  /// Gives the value last stored, with no instruction, where that is certainly still the value.
  ir::Value get(Variable& variable, ir::Value index);
  void set(Variable& variable, ir::Value index, ir::Value value);
  ir::Value update(Combine combine, Variable& variable, ir::Value index, ir::Value value);

 private:
  struct Region {
    bool is_open = false;
    bool is_top_level = false;
    bool is_dead = false;
    bool keeps_order = false;
    RegionId heir = 0;
    RegionId loop = 0;  ///< The innermost loop or body, which may be the region itself.
    RegionId parallel_loop = 0;
  };

  Variable::Known* known_entry(Variable& variable, ir::Value index);
  void forget(Variable& variable, ir::Value index);

  ir::Builder builder_;
  Options options_;
  std::vector<Region> regions_ = {Region{}};
  std::vector<RegionId> open_;
  std::deque<Variable> variables_;
  std::map<ir::Value, RegionId> checked_;
  std::vector<Warning> warnings_;
  std::set<std::pair<std::uint32_t, std::string>> warned_;
};

/// Within its lifetime, float arithmetic is rounded exactly as it is written.
class StrictMath {
 public:
  explicit StrictMath(Emitter& e)
      : builder_(e.ir()), was_fast_(std::exchange(builder_.fast_math, false)) {}
  ~StrictMath() { builder_.fast_math = was_fast_; }
  StrictMath(const StrictMath&) = delete;
  StrictMath& operator=(const StrictMath&) = delete;

 private:
  ir::Builder& builder_;
  bool was_fast_;
};

}  // namespace ly::frontend
