#include <algorithm>
#include <map>
#include <set>

#include "analysis/positions.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

/// One scalar of a variable.
struct Cell {
  Value var;
  std::int64_t index = 0;

  auto operator<=>(const Cell&) const = default;
};

using Assignments = std::map<Cell, Value>;

class Promoter : public Rewriter {
 public:
  explicit Promoter(const Kernel& kernel)
      : Rewriter(kernel), positions_(kernel), stays_(kernel), first_cell_(kernel, -1) {
    walk(old, [&](Value v, const Inst& inst) {
      if (inst.op == Op::accumulate ||
          (is_variable_access(inst) && !old.integer(VariableAccess{inst}.index()))) {
        stays_[VariableAccess{inst}.variable()] = true;
      }
      if (inst.op == Op::enqueue) stays_[Enqueue{inst}.length()] = true;
      if (inst.op == Op::parallel || inst.op == Op::lanes) {
        for (const Cell cell : carried_by(v)) stays_[cell.var] = true;
      }
    });
    walk(old, [&](Value, const Inst& inst) { any_ |= is_promoted(inst); });
  }

  bool has_work() const { return any_; }

 private:
  bool is_promoted(const Inst& inst) const {
    return is_variable_access(inst) && !stays_[VariableAccess{inst}.variable()];
  }

  Cell cell_of(const Inst& inst) const {
    const VariableAccess access{inst};
    const auto index = static_cast<std::uint32_t>(old.integer(access.index()).value_or(0));
    return {access.variable(), std::min<std::int64_t>(index, old[access.variable()].imm - 1)};
  }

  /// The cells that a construct changes and that are used outside it.
  std::set<Cell> carried_by(Value construct) const {
    std::set<Cell> cells;
    walk(old, old[construct].body(), [&](Value, const Inst& inst) {
      if (is_promoted(inst) && inst.op != Op::get &&
          !positions_.is_inside(VariableAccess{inst}.variable(), construct)) {
        cells.insert(cell_of(inst));
      }
    });
    return cells;
  }

  Value& slot(Cell cell) {
    std::int64_t& first = first_cell_[cell.var];
    if (first < 0) {
      first = std::ssize(contents_);
      contents_.resize(contents_.size() + static_cast<std::size_t>(old[cell.var].imm),
                       b.undef(old.type(cell.var)));
    }
    return contents_[static_cast<std::size_t>(first + cell.index)];
  }

  void assign(Cell cell, Value value) {
    journal_.emplace_back(cell, std::exchange(slot(cell), value));
  }

  /// Undoes the assignments made since `mark`, and returns those that matter after `construct`.
  Assignments roll_back(std::size_t mark, Value construct) {
    Assignments last;
    for (; journal_.size() > mark; journal_.pop_back()) {
      const auto [cell, before] = journal_.back();
      const Value after = std::exchange(slot(cell), before);
      if (!positions_.is_inside(cell.var, construct)) last.emplace(cell, after);
    }
    return last;
  }

  void finish(Value v, Inst inst, const Values& yielded, const std::set<Cell>& cells) {
    const Values results = b.emit(std::move(inst), b.types(yielded));
    bind(old[v].results, results);
    std::size_t next = old[v].results.size();
    for (const Cell cell : cells) assign(cell, results[next++]);
  }

  // For constructs that run one of their regions, once.
  void rewrite_branch(Value v) {
    Inst inst = mapped(v);
    std::vector<Assignments> assigned;
    std::set<Cell> cells;
    for (const Block& region : old[v].regions) {
      const std::size_t mark = journal_.size();
      inst.regions.push_back(rewrite_block(region));
      assigned.push_back(roll_back(mark, v));
      for (const auto& entry : assigned.back()) cells.insert(entry.first);
    }
    for (std::size_t arm = 0; arm < assigned.size(); ++arm) {
      for (const Cell cell : cells) {
        const auto found = assigned[arm].find(cell);
        inst.regions[arm].yields.push_back(found != assigned[arm].end() ? found->second
                                                                        : slot(cell));
      }
    }
    const Values yielded = inst.regions.front().yields;
    finish(v, std::move(inst), yielded, cells);
  }

  void rewrite_loop(Value v) {
    const Block& body = old[v].body();
    const std::set<Cell> cells = carried_by(v);
    Inst inst = mapped(v);
    std::vector<Type> types;
    types.reserve(body.params.size() + cells.size());
    for (const Value param : body.params) types.push_back(old.type(param));
    for (const Cell cell : cells) {
      inst.args.push_back(slot(cell));
      types.push_back(old.type(cell.var));
    }
    const std::size_t mark = journal_.size();
    const Values params = b.open(types);
    bind(body.params, params);
    std::size_t next = body.params.size();
    for (const Cell cell : cells) assign(cell, params[next++]);
    Values yields = rewrite_body(body);
    for (const Cell cell : cells) yields.push_back(slot(cell));
    inst.regions.push_back(b.close(yields));
    roll_back(mark, v);
    finish(v, std::move(inst), {yields.begin() + 1, yields.end()}, cells);
  }

  void rewrite_access(Value v) {
    const Inst& inst = old[v];
    const Cell cell = cell_of(inst);
    bind(v, slot(cell));
    if (inst.op == Op::set) assign(cell, map(VariableAccess{inst}.value()));
    if (inst.op == Op::update) {
      assign(cell, b.emit({.op = op_of(inst.combine),
                           .type = inst.type,
                           .flags = inst.flags,
                           .args = {slot(cell), map(VariableAccess{inst}.value())}}));
    }
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (is_promoted(inst)) {
      rewrite_access(v);
    } else if (is_serial_loop(inst)) {
      rewrite_loop(v);
    } else if (inst.op == Op::exclusive ||
               (inst.op == Op::if_ && !out.integer(map(If{inst}.condition())))) {
      rewrite_branch(v);
    } else if (inst.regions.empty() || inst.op == Op::if_) {
      copy(v);
    } else {
      const std::size_t mark = journal_.size();
      copy(v);
      roll_back(mark, v);
    }
  }

  analysis::Positions positions_;
  ValueMap<bool> stays_;
  ValueMap<std::int64_t> first_cell_;
  Values contents_;
  std::vector<std::pair<Cell, Value>> journal_;  // Each assignment, with the value it replaced.
  bool any_ = false;
};

}  // namespace

void promote_variables(Kernel& kernel) {
  // Promoting an index can make it constant, and so another variable promotable.
  while (true) {
    Promoter promoter(kernel);
    if (!promoter.has_work()) return;
    kernel = promoter.run();
  }
}

}  // namespace ly::passes
