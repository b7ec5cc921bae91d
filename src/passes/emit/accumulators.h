#pragma once

#include <cstdint>
#include <map>
#include <tuple>

#include "ir/builder.h"

namespace ly::passes {

/// An atomic without its last operand.
ir::Inst without_amount(const ir::Inst& atomic);

/// A new variable that holds the identity of an atomic's operation.
ir::Value start_accumulator(ir::Builder& b, const ir::Inst& atomic);

/// Whether the value of such a variable has left the identity. If not, its element may not exist.
ir::Value has_changed(ir::Builder& b, ir::Value total, Combine combine);

/// Variables that take the place of a loop's atomics, one for each element and operation.
class Accumulators {
 public:
  /// Gives a total to an atomic of the old kernel, and to all that are alike. `update` will add it
  /// to memory, and lacks its last operand.
  void add(ir::Builder& b, const ir::Inst& atomic, ir::Inst update);
  /// Nothing if the atomic has no total.
  ir::Value find(const ir::Inst& atomic) const;
  /// Emits the updates, and forgets the totals.
  void flush(ir::Builder& b);

 private:
  using Key = std::tuple<std::int64_t, Combine, ir::Values>;
  struct Entry {
    ir::Inst update;
    ir::Value total;
  };

  static Key key_of(const ir::Inst& atomic);

  std::map<Key, Entry> entries_;
};

}  // namespace ly::passes
