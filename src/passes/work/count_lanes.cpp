#include "passes/work/count_lanes.h"

#include <algorithm>
#include <map>
#include <utility>

#include "analysis/cost.h"
#include "ir/rewriter.h"
#include "ir/views.h"

namespace ly::passes {
namespace {

using namespace ir;

/// An arm that computes for no longer than this is seldom worth a branch, and counts as part of the
/// block around it.
constexpr int kCheapArm = 8;

class LaneCounter : public Rewriter {
 public:
  explicit LaneCounter(const Kernel& kernel) : Rewriter(kernel) {
    const Axis axis{.extent = {2 * std::ssize(old.locations)}, .digits = {{.stride = {1}}}};
    table_ = out.add_array(
        {.name = "lanes", .element = Scalar::f64, .slot = out.slot_count++, .axes = {axis}});
  }

 private:
  void rewrite(Value v) override {
    const int outer = width_;
    if (old[v].op == Op::lanes) width_ = Lanes{old[v]}.width();
    copy(v);
    width_ = outer;
  }

  Values rewrite_body(const Block& block) override {
    if (width_ > 1 && !block.body.empty() && !analysis::is_cheap_and_pure(old, block, kCheapArm)) {
      count(block);
    }
    return Rewriter::rewrite_body(block);
  }

  // The vectoriser does an update for each live lane, and a uniform write once for all.
  void count(const Block& block) {
    std::map<std::uint32_t, int> costs;
    int total = 0;
    for (const Value v : block.body) {
      costs[old[v].location] += info(old[v].op).cost;
      total += info(old[v].op).cost;
    }
    const auto costliest =
        std::ranges::max_element(costs, {}, [](auto each) { return each.second; });
    const Value live = b.i32(2 * std::int64_t{costliest->first});
    const Value all = b.i32(2 * std::int64_t{costliest->first} + 1);
    b.emit({.op = Op::modify,
            .flags = Fast | Plain,
            .combine = Combine::add,
            .imm = table_,
            .args = {live, b.i32(0), b.real(Scalar::f64, total)}});
    const Value before =
        b.emit({.op = Op::read, .imm = table_, .args = {all, b.i32(0)}}, {Scalar::f64})[0];
    const Value after = b.add(before, b.real(Scalar::f64, total * width_));
    b.emit({.op = Op::write, .imm = table_, .args = {all, b.i32(0), after}});
  }

  int table_ = 0;
  int width_ = 1;
};

}  // namespace

void count_lanes(Kernel& kernel) { kernel = LaneCounter(kernel).run(); }

bool has_masks(const Kernel& kernel, const Inst& task) {
  bool found = false;
  walk(kernel, task.body(), [&](Value, const Inst& inst) {
    found |= inst.op == Op::each_lane ||
             (inst.type.is_vector() && inst.type.scalar == Scalar::u1 && has(inst.op, Pure));
  });
  return found;
}

}  // namespace ly::passes
