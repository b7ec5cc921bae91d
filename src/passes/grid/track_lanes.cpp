// Since Volta, the lanes of a warp that have parted need not meet again where their paths do, so
// asking the hardware which are active gives any subset of those that the source implies. They are
// counted by a ballot at each branch and each iteration of a loop, which also makes them meet.

#include <algorithm>

#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/grid/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

class LaneTracker : public Rewriter {
 public:
  LaneTracker(const Kernel& kernel, const std::vector<GridTask>& tasks, int warp_size)
      : Rewriter(kernel), tasks_(tasks), warp_size_(warp_size) {}

 private:
  bool asks(const Inst& construct) const {
    bool found = false;
    for (const Block& region : construct.regions) {
      walk(old, region, [&](Value, const Inst& inst) { found |= inst.op == Op::active_lanes; });
    }
    return found;
  }

  Value those_where(Value condition) {
    return b.emit({.op = Op::ballot, .type = Scalar::u32, .args = {lanes_, condition}});
  }

  Values rewrite_under(Value lanes, const Block& block) {
    const Value outer = std::exchange(lanes_, lanes);
    Values yields = rewrite_body(block);
    lanes_ = outer;
    return yields;
  }

  /// A block's last warp may not be whole.
  void rewrite_task(const Inst& task) {
    const int block_size = tasks_[static_cast<std::size_t>(task.imm)].block_size;
    const int rest = block_size % warp_size_;
    b.open();
    const Value thread = b.emit({.op = Op::thread_index, .type = Scalar::i32});
    const Value is_whole = rest == 0 ? b.boolean(true) : b.lt(thread, b.i32(block_size - rest));
    rewrite_under(
        b.select(is_whole, b.integer(Scalar::u32, -1), b.integer(Scalar::u32, (1LL << rest) - 1)),
        task.body());
    Inst result{.op = task.op, .imm = task.imm};
    result.regions.push_back(b.close());
    b.emit(std::move(result));
  }

  void rewrite_branch(const Inst& branch) {
    const Value condition = map(If{branch}.condition());
    const Value taking = those_where(condition);
    const auto first = [&] { return rewrite_under(taking, If{branch}.then()); };
    const auto second = [&] {
      return rewrite_under(b.binary(Op::bit_xor, lanes_, taking), If{branch}.otherwise());
    };
    bind(branch.results, b.if_(condition, first, second, branch.flags));
  }

  /// The lanes become one more carried value.
  void rewrite_loop(Value v) {
    const Block& body = old[v].body();
    Inst loop = mapped(v);
    const bool counts = loop.op == Op::for_;
    loop.args.push_back(counts ? those_where(b.lt(For{loop}.begin(), For{loop}.end())) : lanes_);
    std::vector<Type> types = b.types(Loop{loop}.initial());
    if (counts) types.insert(types.begin(), b.type(For{loop}.begin()));
    const Values params = b.open(types);
    bind(body.params, params);
    const Value outer = std::exchange(lanes_, params.back());
    Values yields = rewrite_body(body);
    Value stays = map(Loop{old[v]}.continues());
    if (counts) {
      const Value index = map(For{old[v]}.index());
      const Scalar length = integer_type(bit_width(b.type(index).scalar), false);
      const Value left = b.cast(length, b.sub(For{loop}.end(), index));
      stays = b.bit_and(stays, b.lt(b.cast(length, For{loop}.step()), left));
    }
    yields.push_back(those_where(stays));
    lanes_ = outer;
    const std::vector<Type> carried = b.types({yields.begin() + 1, yields.end()});
    loop.regions.push_back(b.close(yields));
    bind(old[v].results, b.emit(std::move(loop), carried));
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (inst.op == Op::active_lanes) return bind(v, lanes_);
    if (!asks(inst)) return copy(v);
    if (inst.op == Op::if_) return rewrite_branch(inst);
    is_loop(inst.op) ? rewrite_loop(v) : rewrite_task(inst);
  }

  const std::vector<GridTask>& tasks_;
  int warp_size_;
  Value lanes_;
};

}  // namespace

void track_lanes(Kernel& kernel, const std::vector<GridTask>& tasks, int warp_size) {
  if (std::ranges::count(kernel.insts, Op::active_lanes, &Inst::op) == 0) return;
  kernel = LaneTracker(kernel, tasks, warp_size).run();
}

}  // namespace ly::passes
