#pragma once

#include <map>
#include <string>

#include "passes/sparse/structure.h"

namespace ly::passes::sparse {

/// Emits what changes which cells are active. The rare, long paths are functions.
class Activation {
 public:
  /// Adds those functions to the kernel, so no block may be open.
  Activation(ir::Builder& builder, Structure& structure);

  /// The block to write to for `point`, given what the pool's table was seen to hold.
  Value claim(int pool, const Point& point, Value seen);
  /// The same, with a look at the table first. Nothing for the pool -1.
  Value block_to_write(int pool, const Point& point);
  /// Activates the cells around `point` in the bitmasked levels from `start` upwards.
  void set_flags(int start, const Point& point);
  /// Makes the list around `point` at least `length` long.
  void lengthen(int list, const Point& point, Value length);

  /// These three take a point of the level itself.
  void activate(int number, const Point& point);
  void deactivate(int number, const Point& point);
  /// Gives the old length, which is the declared one or more if the list is full.
  Value append(int list, const Point& point);

  /// Whether a block that has been claimed stays its cell's while the task runs.
  bool blocks_stay = false;

 private:
  void define(int number, std::size_t extra_params, bool gives_block,
              const std::function<Values(const Point&, const Values&)>& body);
  Value allocate(int pool, const Point& point);
  Value take_block(int pool);
  /// `Structure::room`, after asking the host for more if `block` lies beyond it.
  Value room_for(int pool, Value block);
  void ask_for_room(int pool, Value block);
  void grow_list(int list, const Point& point, Value length);
  Values place_to_write(int number, const Point& point);
  void set_flag(int number, const Point& point);
  Value call_allocate(int pool, const Point& owner);

  ir::Builder& b_;
  Structure& s_;
  std::map<int, int> functions_;  // By level.
};

}  // namespace ly::passes::sparse
