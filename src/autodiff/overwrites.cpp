// Finds the plain cases only: a warning should mean that the gradient is wrong.

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "autodiff/reverse_plan.h"
#include "ir/views.h"
#include "support/format.h"

namespace ly::autodiff {
namespace {

using namespace ir;

constexpr int kDeepestIndex = 8;

class Finder {
 public:
  explicit Finder(const Activity& flow) : flow_(flow), k_(flow.kernel) {}

  bool overwrites(Value write, Value read) const {
    const Values& indices = k_[read].args;
    for (std::size_t axis = 0; axis < indices.size(); ++axis) {
      if (!are_alike(indices[axis], ElementAccess{k_[write]}.index(axis), kDeepestIndex))
        return false;
    }
    return follows(write, read) || comes_round(write, read);
  }

 private:
  /// The first value of a loop's index and its end. Empty for any other value.
  Values bounds_of(Value v) const {
    const Inst& loop = k_[flow_.owner(v)];
    const auto axis = static_cast<std::size_t>(k_[v].imm);
    if (k_[v].op != Op::param || (loop.op != Op::parallel && (loop.op != Op::for_ || axis != 0))) {
      return {};
    }
    return {CountedLoop{loop}.begin(axis), CountedLoop{loop}.end(axis)};
  }

  /// Whether two indices are equal, or would be in matching iterations of two loops of one range.
  bool are_alike(Value a, Value b, int depth) const {
    if (a == b) return true;
    const Inst& first = k_[a];
    const Inst& second = k_[b];
    if (depth == 0 || first.op != second.op || first.imm != second.imm) return false;
    const bool are_counters =
        !bounds_of(a).empty() && flow_.owner(a) != flow_.owner(b) &&
        !flow_.positions[flow_.owner(a)].overlaps(flow_.positions[flow_.owner(b)]);
    if (!are_counters && !has(first.op, Pure) && first.op != Op::load) return false;
    return std::ranges::equal(are_counters ? bounds_of(a) : first.args,
                              are_counters ? bounds_of(b) : second.args,
                              [&](Value x, Value y) { return are_alike(x, y, depth - 1); });
  }

  bool follows(Value write, Value read) const {
    if (flow_.positions[write].first < flow_.positions[read].first) return false;
    Value inner = read;
    while (flow_.owner(inner) && !flow_.positions.is_inside(write, flow_.owner(inner))) {
      inner = flow_.owner(inner);
    }
    const Inst& both = k_[flow_.owner(inner)];
    if (both.op != Op::if_) return true;
    const Values& then = If{both}.then().body;
    const auto is_in_then = [&](Value v) {
      return !then.empty() && flow_.positions[v].first <= flow_.positions[then.back()].last;
    };
    return is_in_then(read) == is_in_then(write);
  }

  /// Whether each iteration of a serial loop around both writes the element again.
  bool comes_round(Value write, Value read) const {
    const Value loop = flow_.owner(write);
    return is_serial_loop(k_[loop]) && flow_.positions.is_inside(read, loop) &&
           std::ranges::all_of(k_[read].args,
                               [&](Value index) { return flow_.is_fixed_in(index, loop); });
  }

  const Activity& flow_;
  const Kernel& k_;
};

}  // namespace

std::vector<Note> find_overwrites(const ReversePlan& plan, const Needs& needs) {
  const Kernel& k = plan.active.kernel;
  std::map<std::int64_t, Values> writes;
  walk(k, k.body, [&](Value v, const Inst& inst) {
    if (inst.op == Op::store || inst.op == Op::atomic) writes[inst.imm].push_back(v);
  });

  const Finder finder(plan.active);
  std::vector<Note> warnings;
  std::set<std::pair<std::int64_t, int>> warned;
  walk(k, k.body, [&](Value read, const Inst& inst) {
    if (inst.op != Op::load || !needs[read]) return;
    for (const Value write : writes[inst.imm]) {
      const SourceLocation& where = k.where(k[write]);
      if (!finder.overwrites(write, read) || !warned.emplace(inst.imm, where.line).second) continue;
      warnings.push_back(
          {strf("the gradient of '{}' will be wrong: this line overwrites an element of '{}' that "
                "line {} reads and the reverse pass needs; write to another element or field, "
                "or use a ti.ad.Tape",
                k.name, k.array_of(inst).name, k.where(inst).line),
           where});
    }
  });
  return warnings;
}

}  // namespace ly::autodiff
