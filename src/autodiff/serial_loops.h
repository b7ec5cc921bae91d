#pragma once

#include <cstddef>

#include "ir/rewriter.h"
#include "ir/views.h"

namespace ly::autodiff {

/// A rewriter that can make a parallel loop serial.
class SerialRewriter : public ir::Rewriter {
 protected:
  using Rewriter::Rewriter;

  /// The loop must not be over active cells.
  void run_in_order(const ir::Inst& loop, std::size_t axis = 0) {
    if (axis == loop.body().params.size()) {
      rewrite_body(loop.body());
      return;
    }
    const ir::CountedLoop ranges{loop};
    const ir::Type type = old.type(ranges.index(axis));
    bind(ranges.index(axis), b.open({type})[0]);
    run_in_order(loop, axis + 1);
    b.for_({map(ranges.begin(axis)), map(ranges.end(axis)), b.integer(type, 1)},
           b.close({b.boolean(true)}));
  }
};

}  // namespace ly::autodiff
