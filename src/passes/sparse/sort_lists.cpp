#include "passes/sparse/sort_lists.h"

#include <algorithm>

#include "ir/rewriter.h"
#include "ir/views.h"
#include "support/pool_format.h"

namespace ly::passes {
namespace {

using namespace ir;

class ListSorting : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Values row(int list, Value at) {
    Values columns;
    for (int k = 0; k < old.arrays[static_cast<std::size_t>(list)].axes[1].extent.value; ++k) {
      columns.push_back(b.load(list, {at, b.i32(k)}));
    }
    return columns;
  }

  void set_row(int list, Value at, const Values& columns) {
    for (int k = 0; const Value column : columns) b.store(list, {at, b.i32(k++)}, column);
  }

  Value precedes(const Values& x, const Values& y) {
    Value is_before = b.boolean(false);
    for (std::size_t k = x.size(); k-- > 0;) {
      is_before = b.select(b.eq(x[k], y[k]), is_before, b.lt(x[k], y[k]));
    }
    return is_before;
  }

  /// Swaps a row towards the front, in steps of `gap`, until the one ahead precedes it.
  void sink(int list, Value start, Value gap) {
    const Value at = b.open({Scalar::i32})[0];
    const Value ahead = b.sub(at, gap);
    const Values own = row(list, at);
    const Values other = row(list, ahead);
    const Value moves = precedes(own, other);
    b.when(moves, [&] {
      set_row(list, ahead, own);
      set_row(list, at, other);
    });
    b.while_({start}, b.close({b.bit_and(moves, b.le(gap, ahead)), ahead}));
  }

  /// Shell's sort, which needs no memory.
  void sort(const Level& level) {
    const Value count = b.load(level.state, {b.i32(pool::kListed)});
    const Value last_gap = b.open({Scalar::i32})[0];
    const Value gap = b.bit_or(b.binary(Op::floor_div, last_gap, b.i32(3)), b.i32(1));
    sink(level.list, b.open({Scalar::i32})[0], gap);
    b.for_({gap, count, b.i32(1)}, b.close({b.boolean(true)}));
    b.while_({count}, b.close({b.lt(b.i32(1), gap), gap}));
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (inst.op == Op::store) {
      const auto level = std::ranges::find(old.levels, inst.imm, &Level::state);
      // A list is complete where its revision is noted.
      if (level != old.levels.end() &&
          old.integer(ElementAccess{inst}.index(0)) == pool::kListRevision) {
        sort(*level);
      }
    }
    copy(v);
  }
};

}  // namespace

void sort_lists(ir::Kernel& kernel) {
  if (!kernel.levels.empty()) kernel = ListSorting(kernel).run();
}

}  // namespace ly::passes
