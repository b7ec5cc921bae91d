// A cell changes by compare-and-swap, so a race is found however the iterations interleave, also if
// they happen to run one after another.

#include <algorithm>
#include <map>

#include "debug/checks.h"
#include "debug/marks.h"
#include "debug/race_suspects.h"
#include "debug/shadows.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/emit/polynomial_value.h"
#include "support/error.h"

namespace ly::debug {
namespace {

using namespace ir;

/// An array of i64 in a slot of its own, with an element for each of the watched one's.
Array cells_for(const RacePlan::Watched& watched, int which) {
  const Array& array = watched.array;
  Array cells{.name = "record of " + array.name,
              .element = Scalar::i64,
              .slot = watched.slot + which,
              .offset = array.offset,
              .axes = array.axes,
              .wide = true,
              .alias_group = array.alias_group < 0 ? -1 : array.alias_group + 1 + which};
  if (!watched.goes_by_index()) return cells;
  cells.offset = 0;
  std::uint64_t stride = 1;  // It may wrap, for an array that the launch then refuses.
  for (std::size_t k = cells.axes.size(); k-- > 0;) {
    cells.axes[k].digits = {{.stride = {static_cast<std::int64_t>(stride)}}};
    stride *= static_cast<std::uint64_t>(cells.axes[k].extent.value);
  }
  return cells;
}

class RaceChecker : public Rewriter {
 public:
  RaceChecker(const Kernel& kernel, const Notes& notes)
      : Rewriter(kernel), notes_(notes), facts_(kernel) {
    plan.kernel = kernel.name;
  }

  RacePlan plan;

 private:
  struct Cells {
    std::int64_t watched = 0;
    int first = 0;
    int second = 0;
  };

  struct Range {
    Value begin;
    Value count;
  };

  const Cells& cells_of(std::int64_t array) {
    const auto [entry, is_new] = cells_.try_emplace(array);
    if (!is_new) return entry->second;
    plan.arrays.push_back({old.arrays[static_cast<std::size_t>(array)], out.slot_count});
    out.slot_count += 2;
    const int first = out.add_array(cells_for(plan.arrays.back(), 0));
    const int second = out.add_array(cells_for(plan.arrays.back(), 1));
    return entry->second = {std::ssize(plan.arrays) - 1, first, second};
  }

  std::int64_t site_of(const Inst& access) {
    const auto [entry, is_new] = sites_.try_emplace(access.location, std::ssize(plan.sites));
    if (entry->second == cell::kSites) {
      throw Error(
          ErrorKind::compilation,
          strf("check_races can follow {} lines in one kernel, and this one has more that may race",
               cell::kSites),
          old.where(access));
    }
    if (is_new) plan.sites.push_back({old.where(access), notes_.calls_to(old, access.location)});
    return entry->second;
  }

  Value found(std::int64_t entry) { return b.load(finding_, {b.i32(entry)}); }
  void note(std::int64_t entry, Value value) {
    b.store(finding_, {b.i32(entry)}, b.cast(Scalar::i64, value));
  }
  Value bits(Value word, std::int64_t mask) { return b.bit_and(word, b.i64(mask)); }
  Value has_bits(Value word, std::int64_t mask) { return b.ne(bits(word, mask), b.i64(0)); }
  Value iteration_in(Value word) { return b.binary(Op::shr, word, b.i64(cell::kIterationShift)); }

  void note_race(const Cells& cells, const Values& indices, Value other, Value own) {
    const Value earlier = b.atomic(Combine::add, finding_, {b.i32(finding::kCount)}, b.i64(1));
    b.when(b.eq(earlier, b.i64(0)), [&] {
      note(finding::kArray, b.i64(cells.watched));
      note(finding::kAccesses, other);
      note(finding::kAccesses + 1, own);
      for (std::int64_t entry = finding::kElement; const Value index : indices)
        note(entry++, index);
    });
  }

  /// What a cell is to hold, which this loop has already used.
  Value judge(const Cells& cells, const Values& indices, Value seen, Value own, std::int64_t kind) {
    const Value is_own = b.eq(iteration_in(seen), iteration_);
    const Value is_alike = b.eq(bits(seen, cell::kKinds - 1), b.i64(kind));
    const Value is_shared = has_bits(seen, cell::kShared);
    const Value is_alone = b.bit_and(is_own, b.bit_not(is_shared));
    const Value commutes = b.bit_and(b.boolean(kind != cell::kWrite), is_alike);
    const Value is_harmless =
        b.bit_or(is_alone, b.bit_and(commutes, b.bit_not(has_bits(seen, cell::kMixed))));
    const Value is_covered = b.bit_or(is_alike, b.bit_not(has_bits(seen, cell::kKinds - 1)));
    const Value displaces =
        b.bit_and(is_harmless, b.bit_not(b.select(is_alone, is_covered, is_shared)));
    b.when(displaces, [&] { b.store(cells.second, indices, seen); });
    b.when(
        b.bit_not(is_harmless),
        [&] {
          const Value other =
              b.select(b.bit_or(is_own, commutes), b.load(cells.second, indices), seen);
          note_race(cells, indices, other, own);
        },
        Unlikely);
    const Value flag = b.select(is_alone, b.i64(cell::kMixed), b.i64(cell::kShared));
    return b.select(displaces, b.bit_or(own, flag), seen);
  }

  void record(const Inst& access, std::int64_t kind) {
    b.location = access.location;
    const Array& array = old.array_of(access);
    const Cells& cells = cells_of(access.imm);
    const Values indices = map(ElementAccess{access}.indices());
    Value is_in_range = b.boolean(true);
    for (std::size_t k = 0; k < indices.size(); ++k) {
      if ((axes_to_check(old, access) >> k & 1U) == 0) continue;
      const Value from_first = b.sub(b.cast(Scalar::i64, indices[k]), b.i64(array.axes[k].first));
      const Value extent = b.quantity(Scalar::i64, array.axes[k].extent);
      is_in_range = b.bit_and(is_in_range,
                              b.lt(b.cast(Scalar::u64, from_first), b.cast(Scalar::u64, extent)));
    }
    b.when(is_in_range, [&] {
      const Value own = b.bit_or(b.binary(Op::shl, iteration_, b.i64(cell::kIterationShift)),
                                 b.i64(site_of(access) << cell::kSiteShift | kind));
      const Value first_seen = b.load(cells.first, indices);
      const Value seen = b.open({Scalar::i64})[0];
      const Value next = b.if_(
          b.lt(iteration_in(seen), first_iteration_), [&] { return Values{own}; },
          [&] { return Values{judge(cells, indices, seen, own, kind)}; })[0];
      const auto swap = [&] {
        Values args = indices;
        args.insert(args.end(), {seen, next});
        return Values{
            b.emit({.op = Op::atomic_swap, .type = Scalar::i64, .imm = cells.first, .args = args})};
      };
      const Value met = b.if_(b.ne(next, seen), swap, [&] { return Values{seen}; })[0];
      b.while_({first_seen}, b.close({b.ne(met, seen), met}));
    });
  }

  /// At the end of a block, so that nothing comes between the two halves of an update. A write
  /// stands for all of the block's accesses to its element.
  void record_accesses(const Block& block) {
    std::set<std::tuple<std::int64_t, Values, std::int64_t>> done;
    for (const bool writes : {true, false}) {
      for (const Value v : block.body) {
        const auto suspect = watched_->find(v);
        if (suspect == watched_->end() || writes != (suspect->second == cell::kWrite)) continue;
        const Values indices = to_values(ElementAccess{old[v]}.indices());
        if (done.contains({old[v].imm, indices, cell::kWrite})) continue;
        if (done.emplace(old[v].imm, indices, suspect->second).second)
          record(old[v], suspect->second);
      }
    }
  }

  Values rewrite_body(const Block& block) override {
    Values yields = Rewriter::rewrite_body(block);
    if (watched_ != nullptr) record_accesses(block);
    return yields;
  }

  /// A value of the loop's body in the iteration with these parameters, if they alone decide it.
  Value value_in(Value loop, const Values& params, Value v) {
    if (!facts_.positions.is_inside(v, loop)) return map(v);
    const Values& own = old[loop].body().params;
    if (const auto param = std::ranges::find(own, v); param != own.end()) {
      return params[static_cast<std::size_t>(param - own.begin())];
    }
    if (!has(old[v].op, Pure)) return {};
    Inst inst{.op = old[v].op, .type = old[v].type, .flags = old[v].flags};
    for (const Value arg : old[v].args) inst.args.push_back(value_in(loop, params, arg));
    return std::ranges::count(inst.args, Value{}) == 0 ? b.emit(std::move(inst)) : Value{};
  }

  void report(Value loop, const std::vector<Range>& ranges) {
    const Inst* mark = nullptr;
    walk(old, old[loop].body(), [&](Value, const Inst& inst) {
      if (mark == nullptr && mark_of(old, inst) == Mark::iteration) mark = &inst;
    });
    std::vector<std::string>& names = plan.index_names.emplace_back();
    for (std::int64_t which = 0; which < 2 && mark != nullptr; ++which) {
      Value rest = b.sub(iteration_in(found(finding::kAccesses + which)), first_iteration_);
      Values params(ranges.size());
      for (std::size_t k = ranges.size(); k-- > 0;) {
        const Value index = b.add(ranges[k].begin, b.binary(Op::rem, rest, ranges[k].count));
        params[k] = b.cast(old.type(CountedLoop{old[loop]}.index(k)).scalar, index);
        rest = b.div(rest, ranges[k].count);
      }
      names.clear();
      for (std::size_t k = 0; k < mark->args.size() && std::ssize(names) < finding::kMostAxes;
           ++k) {
        const Value index = value_in(loop, params, mark->args[k]);
        if (!index) continue;  // Its axis runs in order.
        note(finding::kIndices + which * finding::kMostAxes + std::ssize(names), index);
        names.push_back(index_name(old, *mark, k));
      }
    }
    note(finding::kLoop, b.i64(std::ssize(plan.index_names)));
    b.report(
        {.is_failure = true, .pieces = {{"two iterations race"}}, .where = old.where(old[loop])},
        {});
  }

  void emit_watched(Value v, const RaceSuspects::Accesses& accesses) {
    if (accesses.empty()) return copy(v);
    if (finding_ < 0) {
      plan.finding_slot = out.slot_count++;
      finding_ =
          out.add_array({.name = "first race",
                         .element = Scalar::i64,
                         .slot = plan.finding_slot,
                         .axes = {{.extent = {finding::kSize}, .digits = {{.stride = {1}}}}}});
    }
    const CountedLoop loop{old[v]};
    std::vector<Range> ranges;
    Value iterations = b.i64(1);
    for (std::size_t k = 0; k < loop.axes(); ++k) {
      const Inst& last = old[loop.end(k)];
      const Value end = map(last.op == Op::active_end ? ActiveEnd{last}.end() : loop.end(k));
      const Value begin = b.cast(Scalar::i64, map(loop.begin(k)));
      ranges.push_back({begin, b.max(b.sub(b.cast(Scalar::i64, end), begin), b.i64(0))});
      iterations = b.mul(iterations, ranges.back().count);
    }
    const Value before = found(finding::kIterationsSoFar);
    first_iteration_ = b.add(before, b.i64(1));
    note(finding::kIterationsSoFar, b.add(before, iterations));
    b.when(
        b.le(b.i64(cell::kIterations), b.add(before, iterations)),
        [&] {
          b.report({.is_failure = true,
                    .pieces =
                        {{"check_races cannot number so many iterations, counting inactive cells"}},
                    .where = old.where(old[v])},
                   {});
        },
        Unlikely);

    Inst checked = mapped(v);
    checked.flags |= Ordered;  // As it is to be, so that the records are taken for no recurrence.
    open_like(old[v].body());
    Value number = b.i64(0);
    for (std::size_t k = 0; k < ranges.size(); ++k) {
      const Value index = b.sub(b.cast(Scalar::i64, map(loop.index(k))), ranges[k].begin);
      number = b.add(b.mul(number, ranges[k].count), index);
    }
    iteration_ = b.add(first_iteration_, number);
    watched_ = &accesses;
    checked.regions.push_back(b.close(rewrite_body(old[v].body())));
    watched_ = nullptr;
    b.location = old[v].location;
    b.emit(std::move(checked));
    b.when(b.ne(found(finding::kCount), b.i64(0)), [&] { report(v, ranges); }, Unlikely);
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    const bool is_in_order = (inst.flags & Ordered) != 0 && inst.imm == 1;
    if (inst.op != Op::parallel || (inst.flags & Fast) != 0 || is_in_order) return copy(v);
    const RaceSuspects suspects = race_suspects(facts_, v);
    if (suspects.all == suspects.if_tests_hold) return emit_watched(v, suspects.all);
    const auto version = [&](const RaceSuspects::Accesses& accesses) {
      walk(old, inst.body(), [&](Value, const Inst& each) {  // Each version has its own variables.
        if (!is_variable_access(each)) return;
        const Value var = VariableAccess{each}.variable();
        bind(var, b.variable(old.type(var), old[var].imm));
      });
      emit_watched(v, accesses);
      return Values{};
    };
    b.if_(
        passes::tests_hold(b, suspects.tests, [&](Value each) { return map(each); }),
        [&] { return version(suspects.if_tests_hold); }, [&] { return version(suspects.all); });
  }

  const Notes& notes_;
  analysis::Facts facts_;
  int finding_ = -1;
  std::map<std::int64_t, Cells> cells_;          // By array.
  std::map<std::uint32_t, std::int64_t> sites_;  // By location.
  // Of the present loop.
  const RaceSuspects::Accesses* watched_ = nullptr;
  Value first_iteration_;
  Value iteration_;
};

}  // namespace

std::shared_ptr<Shadows> check_races(Kernel& kernel, const Notes& notes) {
  RaceChecker checker(kernel, notes);
  Kernel checked = checker.run();
  kernel = std::move(checked);
  return checker.plan.arrays.empty() ? nullptr : std::make_shared<Shadows>(std::move(checker.plan));
}

}  // namespace ly::debug
