#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "codegen/interpreter/routine.h"

namespace ly::codegen::interpreter {

constexpr int kMostLanes = 64;

/// The bytes of a frame that a value takes.
Offset room_for(ir::Type type);
/// From one entry of a variable to the next.
Offset entry_bytes(ir::Type type);

/// Gives each value of a routine a place, which another takes after its last use, so that a frame
/// stays in the cache. No function recurses, so each has a part of the one frame for itself.
class FrameLayout {
 public:
  explicit FrameLayout(const ir::Kernel& kernel);

  /// Starts on a routine, and places its constants and variables. False if it recurses.
  bool begin(Routine& routine, const ir::Block& body);
  /// Those that the routine may call.
  const std::vector<std::size_t>& functions() const { return functions_; }
  /// Places that have been used so far are not used again.
  void begin_function();
  /// Of the frame so far.
  std::uint64_t bytes() const { return end_; }

  Offset operator[](ir::Value v) const { return places_[v]; }
  /// A mask with every lane set.
  Offset all_lanes() const { return routine_->first_constant; }

  /// Room that is never given to another.
  Offset reserve(std::uint64_t bytes);
  /// Room that nothing else has until it is bound, or for ever.
  Offset take(ir::Type type);
  /// Room until the end of a statement.
  Offset borrow(ir::Type type, ir::Value statement);
  /// Gives room from `take` to an instruction's value or result, until its last use.
  Offset define(ir::Value v, Offset place);
  Offset define(ir::Value v) { return define(v, take(k_.type(v))); }
  /// Says where a value is, in room that someone else looks after.
  Offset bind(ir::Value v, Offset place);
  /// Frees what a statement was the last to use.
  void finish(ir::Value statement);

 private:
  enum class Visit : std::uint8_t { none, open, done };
  struct Lease {
    Offset place;
    Offset bytes;
    std::uint32_t next;  // That ends with the same statement. They are numbered from 1.
  };

  void survey(const ir::Block& block, ir::Value parent);
  void note_use(ir::Value v);
  void add_constant(ir::Value v);
  void lease(Offset place, ir::Type type, ir::Value until);

  const ir::Kernel& k_;
  Routine* routine_ = nullptr;
  std::uint64_t end_ = 0;
  ir::ValueMap<Offset> places_;
  ir::ValueMap<const Routine*> placed_in_;  // Of the values that belong to no block.
  ir::Values variables_;

  ir::Values statements_;  // The one that is being surveyed, at each depth.
  ir::ValueMap<std::uint32_t> depths_;
  ir::ValueMap<ir::Value> last_users_;  // Statements of the value's own block, or its parent.
  std::vector<Visit> visits_;
  std::vector<std::size_t> functions_;
  bool recurses_ = false;

  std::vector<Lease> leases_;
  ir::ValueMap<std::uint32_t> first_leases_;
  std::array<std::vector<Offset>, kMostLanes * sizeof(double) / kRowBytes + 1>
      free_;  // By size in rows.
};

}  // namespace ly::codegen::interpreter
