#include "debug/race_suspects.h"

#include <algorithm>

#include "analysis/dependence.h"
#include "debug/shadows.h"
#include "ir/views.h"

namespace ly::debug {
namespace {

using namespace ir;
using analysis::Dependence;
using analysis::Site;

constexpr std::size_t kMostPairs = 50'000;
constexpr std::size_t kMostTests = 64;

/// Accesses to one element, of one kind and under the same guards, which need one proof.
struct Alike {
  const Site* site = nullptr;
  std::int64_t array = 0;
  std::int64_t kind = cell::kWrite;
  Values accesses{};
};

std::vector<Alike> classify(const analysis::LoopSummary& loop) {
  const Kernel& k = loop.facts.kernel;
  std::set<std::pair<std::int64_t, Values>> updated;
  for (const Site& site : loop.accesses) {
    if ((k[site.value].flags & Indivisible) != 0) updated.emplace(k[site.value].imm, site.indices);
  }
  std::map<Value, std::int64_t> fixed_stores;
  const auto kind_of = [&](const Site& site) {
    const Inst& inst = k[site.value];
    if (inst.op == Op::load)
      return updated.contains({inst.imm, site.indices}) ? cell::kAtomic : cell::kRead;
    if (inst.op != Op::store || (inst.flags & Indivisible) != 0) return cell::kAtomic;
    const Value stored = ElementAccess{inst}.value();
    if (!loop.is_invariant(stored)) return cell::kWrite;
    const std::int64_t kind =
        fixed_stores.try_emplace(stored, cell::kFirstFixedStore + std::ssize(fixed_stores))
            .first->second;
    return kind < cell::kKinds ? kind : cell::kWrite;
  };

  std::vector<Alike> groups;
  std::map<std::tuple<std::int64_t, std::int64_t, Values, std::vector<analysis::Guard>>,
           std::size_t>
      numbers;
  for (const Site& site : loop.accesses) {
    const Inst& inst = k[site.value];
    if (k.array_of(inst).role != Role::data) continue;
    const std::int64_t kind = kind_of(site);
    const auto [entry, is_new] =
        numbers.try_emplace({inst.imm, kind, site.indices, site.guards}, groups.size());
    if (is_new) groups.push_back({&site, inst.imm, kind});
    groups[entry->second].accesses.push_back(site.value);
  }
  return groups;
}

}  // namespace

RaceSuspects race_suspects(analysis::Facts& facts, Value loop) {
  analysis::LoopSummary summary(facts, loop);
  const std::vector<Alike> groups = classify(summary);
  RaceSuspects suspects;
  std::size_t pairs = 0;
  for (auto a = groups.begin(); a != groups.end(); ++a) {
    for (auto b = a; b != groups.end(); ++b) {
      if ((a->kind == b->kind && a->kind != cell::kWrite) ||
          !facts.effects.may_alias(a->array, b->array))
        continue;
      const bool overlaps =
          facts.kernel.arrays[static_cast<std::size_t>(a->array)].alias_group >= 0;
      const Dependence found =
          overlaps || ++pairs > kMostPairs ? Dependence{} : dependence(summary, *a->site, *b->site);
      if (found.kind == Dependence::Kind::never || found.kind == Dependence::Kind::same_iteration)
        continue;
      const bool is_tested =
          found.kind == Dependence::Kind::unless_test &&
          (suspects.tests.size() < kMostTests || suspects.tests.contains(found.test));
      if (is_tested) suspects.tests.insert(found.test);
      for (const Alike* group : {&*a, &*b}) {
        for (const Value access : group->accesses) {
          suspects.all[access] = group->kind;
          if (!is_tested) suspects.if_tests_hold[access] = group->kind;
        }
      }
    }
  }
  return suspects;
}

}  // namespace ly::debug
