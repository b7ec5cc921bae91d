// A `ti.func` or the body of a static loop leaves the same instructions, from the same lines, at
// each use. Comparing the instructions themselves needs no promise about what Python did, and tells
// apart the uses that constants have specialised. It comes so late that no schedule and no
// rounding depends on it.

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "analysis/cost.h"
#include "analysis/effects.h"
#include "analysis/shapes.h"
#include "ir/rewriter.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

// A call spills every register, and passes its values through memory.
constexpr std::int64_t kLeastSize = 300;
constexpr std::int64_t kSizeForEachValue = 20;
constexpr std::size_t kLeastCopies = 4;
/// The first copies often compute values that later ones share, so a line is tried more than once.
constexpr int kTriesForEachLine = 3;
/// For each instruction of the kernel, which keeps the search linear.
constexpr std::int64_t kComparisons = 16;

/// Lines of two files may be taken for one, since the instructions are compared in any case.
int line_of(const Kernel& kernel, Value v) { return kernel.where(kernel[v]).line; }

/// What the values of one copy are in another, as far as they have been compared.
class Likeness {
 public:
  explicit Likeness(const Kernel& kernel) : k_(kernel) {}

  bool extends_to(Value x, Value y) {
    const Inst& a = k_[x];
    const Inst& b = k_[y];
    const auto blocks_match = [&](const Block& p, const Block& q) {
      return define(p.params, q.params) &&
             std::ranges::equal(p.body, q.body,
                                [&](Value v, Value w) { return extends_to(v, w); }) &&
             use(p.yields, q.yields);
    };
    compared += has(a.op, Library) ? info(a.op).cost : 1;
    return a.op == b.op && line_of(k_, x) == line_of(k_, y) && a.flags == b.flags &&
           a.imm == b.imm && use(a.args, b.args) &&
           std::ranges::equal(a.regions, b.regions, blocks_match) && define({x}, {y}) &&
           define(a.results, b.results);
  }

  Value operator[](Value v) const { return partners_.at(v.id); }

  std::int64_t compared = 0;

 private:
  bool define(const Values& xs, const Values& ys) {
    return std::ranges::equal(xs, ys, [&](Value x, Value y) {
      partners_[x.id] = y;
      defined_.insert(y);
      return k_.type(x) == k_.type(y);
    });
  }

  bool use(const Values& xs, const Values& ys) {
    return std::ranges::equal(xs, ys, [&](Value x, Value y) {
      if (has(k_[x].op, Floating) || has(k_[y].op, Floating)) return x == y;
      const auto [entry, is_input] = partners_.try_emplace(x.id, y);
      return is_input ? !defined_.contains(y) && k_.type(x) == k_.type(y) : entry->second == y;
    });
  }

  const Kernel& k_;
  std::unordered_map<std::uint32_t, Value> partners_;
  std::set<Value> defined_;
};

/// Statements that a call replaces.
struct Copy {
  ValueSpan code;
  Values inputs{};
  Values outputs{};
  std::size_t function = 0;
};

class Finder {
 public:
  explicit Finder(const Kernel& kernel)
      : k_(kernel),
        effects_(kernel),
        is_taken_(kernel),
        budget_(kComparisons * std::max(std::ssize(kernel.insts), kLeastSize)) {
    find_runs(k_.body);
    for (const Function& function : k_.functions) find_runs(function.body);
  }

  /// The copies of each function to be made.
  std::vector<std::vector<Copy>> run() {
    std::vector<std::vector<Copy>> found;
    std::map<int, int> tries;
    for (const ValueSpan start : starts_) {
      const int line = line_of(k_, start[0]);
      if (budget_ < 0 || is_taken_[start[0]] || by_line_[line].size() < kLeastCopies ||
          ++tries[line] > kTriesForEachLine) {
        continue;
      }
      std::vector<Copy> copies = copies_of(start);
      if (copies.empty()) continue;
      for (const Copy& copy : copies) {
        walk(k_, {.body = to_values(copy.code)},
             [&](Value v, const Inst&) { is_taken_[v] = true; });
      }
      found.push_back(std::move(copies));
    }
    return found;
  }

 private:
  /// Notes the long runs of arithmetic, and returns whether the whole block is one.
  bool find_runs(const Block& block) {
    std::size_t first = 0;
    for (std::size_t end = 0; end < block.body.size(); ++end) {
      const Inst& inst = k_[block.body[end]];
      bool computes = has(inst.op, Pure) || inst.op == Op::if_ || inst.op == Op::for_ ||
                      inst.op == Op::while_ ||
                      (inst.op == Op::call && effects_.of_callee(inst) == analysis::Effects());
      for (const Block& region : inst.regions) computes &= find_runs(region);
      if (computes) continue;
      add_run(ValueSpan(block.body).subspan(first, end - first));
      first = end + 1;
    }
    add_run(ValueSpan(block.body).subspan(first));
    return first == 0;
  }

  std::int64_t size_of(ValueSpan code) const {
    return analysis::code_size(k_, {.body = to_values(code)});
  }

  void add_run(ValueSpan run) {
    if (size_of(run) < kLeastSize) return;
    for (std::size_t i = 0; i < run.size(); ++i) {
      const int line = line_of(k_, run[i]);
      if (i > 0 && line == line_of(k_, run[i - 1])) continue;
      starts_.push_back(run.subspan(i));
      by_line_[line].push_back(run.subspan(i));
    }
  }

  struct Match {
    ValueSpan code;
    const Value* run_end;
    Likeness likeness;
  };

  /// How far each later start on the same line goes on as `model` does, without reaching it.
  std::vector<Match> matches_of(ValueSpan model) {
    std::vector<Match> matches;
    const std::vector<ValueSpan>& all = by_line_[line_of(k_, model[0])];
    auto other = std::ranges::find(all, model.data(), [](ValueSpan each) { return each.data(); });
    while (++other != all.end() && budget_ >= 0) {
      const bool is_same_run = &other->back() == &model.back();
      const std::size_t most =
          std::min(other->size(), model.size() - (is_same_run ? other->size() : 0));
      Likeness likeness(k_);
      std::size_t length = 0;
      while (length < most && !is_taken_[model[length]] && !is_taken_[(*other)[length]] &&
             likeness.extends_to(model[length], (*other)[length])) {
        ++length;
      }
      budget_ -= 1 + likeness.compared;
      if (length > 0 && likeness.compared >= kLeastSize)
        matches.push_back({other->first(length), &other->back(), std::move(likeness)});
    }
    return matches;
  }

  /// Those that have a length, and do not overlap at it.
  static std::vector<const Match*> choose(const std::vector<Match>& matches, std::size_t length) {
    std::vector<const Match*> chosen;
    for (const Match& match : matches) {
      const bool overlaps = !chosen.empty() && chosen.back()->run_end == match.run_end &&
                            chosen.back()->code.data() + length > match.code.data();
      if (match.code.size() >= length && !overlaps) chosen.push_back(&match);
    }
    return chosen;
  }

  std::vector<Copy> copies_of(ValueSpan model) {
    const std::vector<Match> matches = matches_of(model);
    std::set<std::size_t> lengths;
    for (const Match& match : matches) lengths.insert(match.code.size());
    std::size_t best = 0;
    std::size_t most_saved = 0;
    for (const std::size_t length : lengths) {
      const std::size_t others = choose(matches, length).size();
      if (others + 1 < kLeastCopies) break;
      if (others * length > most_saved)
        std::tie(best, most_saved) = std::pair(length, others * length);
    }
    const std::int64_t size = size_of(model.first(best));
    if (size < kLeastSize) return {};

    std::vector<Copy> copies = {
        {.code = model.first(best), .inputs = inputs_of(model.first(best))}};
    const std::vector<const Match*> chosen = choose(matches, best);
    for (const Match* match : chosen) {
      Copy& copy = copies.emplace_back(Copy{.code = match->code.first(best)});
      for (const Value input : copies[0].inputs) copy.inputs.push_back(match->likeness[input]);
    }
    find_outputs(copies);
    const auto values = std::ssize(copies[0].inputs) + std::ssize(copies[0].outputs);
    const bool pays =
        size >= kSizeForEachValue * values &&
        std::ranges::all_of(copies, [&](const Copy& copy) { return keeps_shapes(copy); });
    return pays ? copies : std::vector<Copy>();
  }

  Values defined_by(Value statement) const {
    return k_.type(statement).scalar == Scalar::none ? k_[statement].results : Values{statement};
  }

  Values inputs_of(ValueSpan code) const {
    const Block block{.body = to_values(code)};
    std::set<Value> seen;
    walk(k_, block, [&](Value v, const Inst& inst) {
      seen.insert(v);
      seen.insert(inst.results.begin(), inst.results.end());
      for (const Block& region : inst.regions)
        seen.insert(region.params.begin(), region.params.end());
    });
    Values inputs;
    for_each_use(k_, block, [&](Value v) {
      if (!has(k_[v].op, Floating) && seen.insert(v).second) inputs.push_back(v);
    });
    return inputs;
  }

  /// A value is a result if any copy's is used outside that copy.
  void find_outputs(std::vector<Copy>& copies) {
    if (!uses_) uses_ = analysis::count_uses(k_);
    std::set<std::pair<std::size_t, std::size_t>> positions;
    for (const Copy& copy : copies) {
      std::unordered_map<std::uint32_t, std::uint32_t> inside;
      for_each_use(k_, {.body = to_values(copy.code)}, [&](Value v) { ++inside[v.id]; });
      for (std::size_t i = 0; i < copy.code.size(); ++i) {
        for (std::size_t k = 0; const Value v : defined_by(copy.code[i])) {
          if ((*uses_)[v] != inside[v.id]) positions.emplace(i, k);
          ++k;
        }
      }
    }
    for (Copy& copy : copies) {
      for (const auto& [i, k] : positions) copy.outputs.push_back(defined_by(copy.code[i])[k]);
    }
  }

  /// The results of a call differ from lane to lane, unless no argument does.
  bool keeps_shapes(const Copy& copy) {
    if (!shapes_) shapes_.emplace(k_);
    const analysis::Shapes& shapes = *shapes_;
    return std::ranges::all_of(copy.inputs, [&](Value v) { return shapes[v].is_uniform(); }) ||
           std::ranges::all_of(copy.outputs,
                               [&](Value v) { return shapes[v] == analysis::Shape::unrelated(); });
  }

  const Kernel& k_;
  analysis::EffectTable effects_;
  std::optional<analysis::Shapes> shapes_;
  std::optional<ValueMap<std::uint32_t>> uses_;
  std::vector<ValueSpan> starts_;  // Each from where a line begins to the end of its run.
  std::map<int, std::vector<ValueSpan>> by_line_;
  ValueMap<bool> is_taken_;
  std::int64_t budget_;
};

class Outliner : public Rewriter {
 public:
  Outliner(const Kernel& kernel, std::vector<std::vector<Copy>> functions)
      : Rewriter(kernel), functions_(std::move(functions)) {
    const auto types_of = [&](const Values& values) {
      std::vector<Type> types;
      for (const Value v : values) types.push_back(old.type(v));
      return types;
    };
    for (std::vector<Copy>& copies : functions_) {
      for (Copy& copy : copies) {
        copy.function = out.functions.size();
        copies_[copy.code[0]] = &copy;
      }
      const Copy& model = copies[0];
      const std::string& name = old.where(old[model.code[0]]).function;
      out.functions.push_back(
          {name.empty() ? "repeated" : name, types_of(model.inputs), types_of(model.outputs), {}});
    }
  }

  Kernel make() {
    for (const std::vector<Copy>& copies : functions_) {
      const Copy& model = copies[0];
      bind(model.inputs, b.open(out.functions[model.function].params));
      for (const Value v : model.code) visit(v);
      out.functions[model.function].body = b.close(map(model.outputs));
    }
    return run();
  }

 private:
  Values rewrite_body(const Block& block) override {
    for (std::size_t i = 0; i < block.body.size();) {
      const auto found = copies_.find(block.body[i]);
      if (found == copies_.end()) {
        visit(block.body[i++]);
        continue;
      }
      const Copy& copy = *found->second;
      const std::uint32_t outer = std::exchange(b.location, old[copy.code[0]].location);
      bind(copy.outputs, b.call(static_cast<int>(copy.function), map(copy.inputs)));
      b.location = outer;
      i += copy.code.size();
    }
    return map(block.yields);
  }

  std::vector<std::vector<Copy>> functions_;
  std::map<Value, const Copy*> copies_;  // By their first statements.
};

}  // namespace

void outline_repeats(Kernel& kernel) {
  std::vector<std::vector<Copy>> functions = Finder(kernel).run();
  if (!functions.empty()) kernel = Outliner(kernel, std::move(functions)).make();
}

}  // namespace ly::passes
