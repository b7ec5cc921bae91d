#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/emit/remarks.h"
#include "passes/passes.h"
#include "passes/sparse/upkeep.h"

namespace ly::passes {
namespace {

using namespace ir;

/// Brings every parallel loop to the top level. The conditions around one become its guard, which
/// empties its first axis, so an early `return` serialises nothing.
class Flattener : public Rewriter {
 public:
  explicit Flattener(const Kernel& kernel) : Rewriter(kernel), holds_loop_(kernel) {
    find_loops(old.body);
  }

 private:
  bool find_loops(const Block& block) {
    bool any = false;
    for (const Value v : block.body) {
      holds_loop_[v] = old[v].op == Op::parallel;
      for (const Block& region : old[v].regions) holds_loop_[v] |= find_loops(region);
      any |= holds_loop_[v];
    }
    return any;
  }

  void flatten_if(const Inst& branch, Value guard) {
    const Value condition = map(If{branch}.condition());
    const Values first = flatten(If{branch}.then(), b.bit_and(guard, condition));
    const Values second = flatten(If{branch}.otherwise(), b.bit_and(guard, b.bit_not(condition)));
    for (std::size_t i = 0; i < first.size(); ++i) {
      bind(branch.results[i], b.select(condition, first[i], second[i]));
    }
  }

  void guard_loop(Value v, Value guard) {
    const Block& body = old[v].body();
    Inst loop = mapped(v);
    if (body.params.empty()) {
      loop.args = {b.i32(0), b.i32(1)};
      b.open({Scalar::i32});
    } else {
      open_like(body);
    }
    loop.regions.push_back(b.close(rewrite_body(body)));
    const CountedLoop ranges{loop};
    ranges.end(0) = b.select(guard, ranges.end(0), ranges.begin(0));
    b.emit(std::move(loop));
  }

  void guard_serial(Value v, Value guard) {
    const Values defined = old.type(v).scalar != Scalar::none ? Values{v} : old[v].results;
    const auto run = [&] {
      visit(v);
      return map(defined);
    };
    const auto skip = [&] {
      Values zeros;
      for (const Value d : defined) zeros.push_back(b.integer(old.type(d), 0));
      return zeros;
    };
    bind(defined, b.if_(guard, run, skip));
  }

  Values flatten(const Block& block, Value guard) {
    for (const Value v : block.body) {
      b.location = old[v].location;
      if (old[v].op == Op::parallel) {
        guard_loop(v, guard);
      } else if (holds_loop_[v]) {
        flatten_if(old[v], guard);
      } else {
        guard_serial(v, has(old[v].op, Pure) ? b.boolean(true) : guard);
      }
    }
    return map(block.yields);
  }

  Values rewrite_body(const Block& block) override {
    return &block == &old.body ? flatten(block, b.boolean(true)) : Rewriter::rewrite_body(block);
  }

  ValueMap<bool> holds_loop_;
};

/// Cuts the top level into tasks. A value that crosses tasks is computed again if that is cheap and
/// reads no memory, and otherwise goes through the scratch buffer.
class Splitter : public Rewriter {
 public:
  explicit Splitter(const Kernel& kernel)
      : Rewriter(kernel), home_(kernel, kNowhere), work_(kernel, kTooMuchWork) {
    out.stage = Stage::deep;
    out.reports.clear();
    for (const Value v : old.body.body) {
      if (tasks_.empty() || old[v].op == Op::parallel || is_parallel(tasks_.back())) {
        tasks_.emplace_back();
      }
      tasks_.back().body.push_back(v);
      home_[v] = tasks_.size() - 1;
      for (const Value result : old[v].results) home_[result] = home_[v];
      if (has(old[v].op, Pure) && old[v].results.empty()) work_[v] = work_to_recompute(old[v]);
    }
    imports_.resize(tasks_.size());
    for (std::size_t task = 0; task < tasks_.size(); ++task) {
      for_each_use(old, tasks_[task], [&](Value v) {
        if (home_[v] >= task) return;
        imports_[task].insert(v);
        if (work_[v] < kTooMuchWork || cells_.contains(v)) return;
        cells_[v] = out.add_scratch_array("carried", old.type(v).scalar, 1);
      });
    }
  }

 private:
  static constexpr std::size_t kNowhere = SIZE_MAX;
  static constexpr int kTooMuchWork = 40;

  bool is_parallel(const Block& task) const { return old[task.body[0]].op == Op::parallel; }

  int work_to_recompute(const Inst& inst) const {
    int work = std::max(1, info(inst.op).cost);
    for (const Value arg : inst.args) work += has(old[arg].op, Floating) ? 0 : work_[arg];
    return std::min(work, kTooMuchWork);
  }

  void import(Value v) {
    if (work_[v] == kTooMuchWork) {
      bind(v, b.load(cells_.at(v), {b.i32(0)}));
      return;
    }
    for (const Value arg : old[v].args) {
      if (!has(old[arg].op, Floating)) import(arg);
    }
    visit(v);
  }

  void emit_task(std::size_t task) {
    const Inst& first = old[tasks_[task].body[0]];
    b.location = first.location;
    b.open();
    for (const Value v : imports_[task]) import(v);
    rewrite_body(tasks_[task]);
    for (const auto& [v, cell] : cells_) {
      if (home_[v] == task) b.store(cell, {b.i32(0)}, map(v));
    }
    Inst inst{.op = is_parallel(tasks_[task]) ? Op::offloaded : Op::serial,
              .imm = std::ssize(out.tasks)};
    inst.regions.push_back(b.close());
    out.tasks.emplace_back().where = old.where(first);
    if (first.op != Op::parallel) out.tasks.back().where.loop_name = names_of_loops(tasks_[task]);
    // The time of upkeep counts towards the user's line, but its decisions are not about that line.
    out.reports.emplace_back();
    if (!sparse::is_upkeep(old, first)) out.reports.back().where = old.where(first);
    for (const LoopReport& early : old.reports) {
      if (first.op != Op::parallel || early.where != old.where(first)) continue;
      for (const Remark& note : early.remarks) remark(out, out.reports.size() - 1, note);
    }
    if (first.op == Op::parallel && (first.flags & Ordered) != 0) note_order(first);
    b.emit(std::move(inst));
  }

  /// Neighbouring serial loops share a task, which takes all of their names.
  std::string names_of_loops(const Block& task) const {
    std::set<std::string> seen;
    std::string names;
    walk(old, task, [&](Value, const Inst& inst) {
      const std::string& name = old.where(inst).loop_name;
      if (inst.op != Op::for_ || name.empty() || !seen.insert(name).second) return;
      names += (names.empty() ? "" : "+") + name;
    });
    return names;
  }

  void note_order(const Inst& loop) {
    out.reports.back().order = loop.imm == 1 ? Order::all : Order::along_some_axes;
    walk(old, loop.body(), [&](Value, const Inst& inst) {
      if (!is_array_access(inst) || (inst.flags & Ordered) == 0) return;
      remark(out, out.reports.size() - 1, Remark::Kind::recurrence, inst);
    });
  }

  Values rewrite_body(const Block& block) override {
    if (&block != &old.body) return Rewriter::rewrite_body(block);
    for (std::size_t task = 0; task < tasks_.size(); ++task) emit_task(task);
    return {};
  }

  std::vector<Block> tasks_;
  std::vector<std::set<Value>> imports_;
  ValueMap<std::size_t> home_;  // The task that defines a top-level value.
  ValueMap<int> work_;
  std::map<Value, int> cells_;
};

}  // namespace

void offload(Kernel& kernel) {
  kernel = Flattener(kernel).run();
  kernel = Splitter(kernel).run();
  remove_dead_code(kernel);
}

}  // namespace ly::passes
