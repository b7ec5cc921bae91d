#include "analysis/lockstep.h"

#include <algorithm>
#include <numeric>

#include "analysis/races.h"
#include "ir/views.h"
#include "support/format.h"

namespace ly::analysis {

using namespace ir;

namespace {

using Sites = std::vector<const Site*>;

// Limits that keep the analysis near linear and the generated tests cheap.
constexpr std::size_t kMostPairs = 6000;
constexpr std::size_t kMostTests = 32;
constexpr std::size_t kMostKeys = 4;

/// Accesses that may meet, directly or through others, and no access outside.
struct Group {
  Sites sites;  // In program order.
  std::set<const Site*> conflicting;
  std::set<Test> tests;
  bool writers_may_meet = true;  // From two iterations.
};

class Planner {
 public:
  Planner(LoopSummary& loop, bool may_interleave)
      : loop_(loop), k_(loop.facts.kernel), may_interleave_(may_interleave) {}

  LockstepPlan run() {
    std::map<std::int64_t, Sites> by_array;
    for (const Site& site : loop_.accesses) {
      by_array[inst(&site).imm].push_back(&site);
      if (site.writes) written_.insert(inst(&site).imm);
      if (inst(&site).op == Op::atomic) plan_.contention[site.value] = Contention::unknown;
    }
    plan_calls();
    plan_activity();
    for (const auto& [array, sites] : by_array) plan_array(array, sites);
    plan_.tier_of_memory = plan_.tier;
    plan_prints();
    return std::move(plan_);
  }

 private:
  const Inst& inst(const Site* site) const { return k_[site->value]; }
  int line(const Site* site) const { return k_.where(inst(site)).line; }
  const std::string& name(const Site* site) const { return k_.array_of(inst(site)).name; }
  bool result_is_used(const Site* site) const { return loop_.facts.uses[site->value] != 0; }

  void raise(Tier tier, const std::string& reason) {
    if (tier <= plan_.tier) return;
    plan_.tier = tier;
    plan_.reason = reason;
  }

  void plan_calls() {
    const Effects& calls = loop_.through_calls;
    const bool reads_changes = std::ranges::any_of(calls.reads, [&](std::int64_t array) {
      return loop_.facts.effects.overlaps(written_, array);
    });
    if (!calls.writes.empty() || calls.prints || reads_changes) {
      raise(Tier::sequential,
            "it calls a function that prints or uses memory that the loop writes");
    }
  }

  void plan_prints() {
    if (loop_.prints.empty()) return;
    if (std::ranges::any_of(loop_.prints, &Site::in_inner_loop)) {
      raise(may_interleave_ ? Tier::interleaved : Tier::sequential, "it prints from an inner loop");
      return;
    }
    raise(Tier::ordered, "it prints");
    if (loop_.prints.size() == 1) return;
    for (const Site& site : loop_.prints) plan_.deferred.insert(site.value);
  }

  int structure_of(const Site* site) const {
    const int level = k_.array_of(inst(site)).level;
    return level < 0 ? -1 : k_.levels[static_cast<std::size_t>(level)].shared;
  }

  // Any write to a sparse structure may activate, and deactivating changes what any read gives.
  void plan_activity() {
    std::set<int> asked;
    for (const Site& site : loop_.accesses) {
      if (k_.array_of(inst(&site)).role != Role::data) asked.insert(structure_of(&site));
    }
    for (const Site& site : loop_.accesses) {
      if (!site.writes || !asked.contains(structure_of(&site))) continue;
      restructured_.insert(structure_of(&site));
      raise(Tier::sequential, strf("line {} changes which cells are active, or may do so while the "
                                   "loop asks about them",
                                   line(&site)));
    }
  }

  void plan_array(std::int64_t array, const Sites& sites) {
    if (restructured_.contains(structure_of(sites[0]))) return;
    const EffectTable& effects = loop_.facts.effects;
    if (!effects.overlaps(written_, array) || effects.overlaps(loop_.through_calls.reads, array) ||
        effects.overlaps(loop_.through_calls.writes, array)) {
      return;
    }
    if (k_.array_of(inst(sites[0])).alias_group >= 0) {
      raise(Tier::sequential,
            strf("'{}' overlaps itself or another array, and one is written", name(sites[0])));
      return;
    }
    for (const auto& entry : split_by_component(sites)) {
      for (const Group& group : split_by_dependence(entry.second)) plan_group(group);
    }
  }

  /// Parts the accesses by the axes on which all their indices are constant.
  std::map<Values, Sites> split_by_component(const Sites& sites) const {
    std::vector<bool> constant(sites[0]->indices.size(), true);
    for (const Site* site : sites) {
      for (std::size_t axis = 0; axis < constant.size(); ++axis) {
        const Value index = site->indices[axis];
        constant[axis] = constant[axis] && k_[index].op == Op::constant &&
                         k_.type(index) == k_.type(sites[0]->indices[axis]);
      }
    }
    std::map<Values, Sites> parts;
    for (const Site* site : sites) {
      Values component;
      for (std::size_t axis = 0; axis < constant.size(); ++axis) {
        if (constant[axis]) component.push_back(site->indices[axis]);
      }
      parts[component].push_back(site);
    }
    return parts;
  }

  /// Accesses of one kind with the same indices and guards, which need testing only once.
  static std::vector<Sites> merge_alike(const Sites& sites) {
    std::map<std::tuple<Values, std::vector<Guard>, bool>, std::size_t> numbers;
    std::vector<Sites> alike;
    for (const Site* site : sites) {
      const auto [entry, is_new] =
          numbers.try_emplace({site->indices, site->guards, site->writes}, alike.size());
      if (is_new) alike.emplace_back();
      alike[entry->second].push_back(site);
    }
    return alike;
  }

  std::vector<Group> split_by_dependence(const Sites& sites) {
    const std::vector<Sites> alike = merge_alike(sites);
    const auto writers = std::ranges::count_if(alike, [](const Sites& s) { return s[0]->writes; });
    if (static_cast<std::size_t>(writers) * alike.size() > kMostPairs) {
      return {{sites, {sites.begin(), sites.end()}, {}}};
    }
    std::vector<Group> groups(alike.size(), {{}, {}, {}, false});
    std::vector<std::size_t> leader(alike.size());
    std::iota(leader.begin(), leader.end(), 0);
    for (std::size_t i = 0; i < alike.size(); ++i) {
      for (std::size_t j = 0; j < alike.size() && alike[i][0]->writes; ++j) {
        const bool both_write = alike[j][0]->writes;
        if (both_write && j < i) continue;
        Dependence found = dependence(loop_, *alike[i][0], *alike[j][0]);
        if (found.kind == Dependence::Kind::never) continue;
        std::ranges::replace(leader, std::size_t{leader[j]}, std::size_t{leader[i]});
        if (found.kind == Dependence::Kind::same_iteration) continue;
        groups[i].writers_may_meet |= both_write;
        // Writes alone can be ordered, which is better than a test that may fail.
        if (found.kind == Dependence::Kind::unless_test && !(found.test_may_fail && both_write)) {
          groups[i].tests.insert(std::move(found.test));
          continue;
        }
        groups[i].conflicting.insert(alike[i].begin(), alike[i].end());
        groups[i].conflicting.insert(alike[j].begin(), alike[j].end());
      }
    }
    for (std::size_t i = 0; i < alike.size(); ++i) {
      Group& group = groups[leader[i]];
      group.sites.insert(group.sites.end(), alike[i].begin(), alike[i].end());
      if (leader[i] == i) continue;
      group.writers_may_meet |= groups[i].writers_may_meet;
      group.tests.merge(groups[i].tests);
      group.conflicting.merge(groups[i].conflicting);
    }
    std::erase_if(groups, [](const Group& group) { return group.sites.empty(); });
    for (Group& group : groups) std::ranges::sort(group.sites);
    return groups;
  }

  template <class Range>
  bool only_combine(const Range& sites) const {
    return std::ranges::all_of(sites, [&](const Site* site) {
      return inst(site).op == Op::atomic && !result_is_used(site) &&
             inst(site).combine == inst(*sites.begin()).combine;
    });
  }

  bool store_one_value(const std::set<const Site*>& sites) const {
    const Value stored = ElementAccess{inst(*sites.begin())}.value();
    return std::ranges::all_of(sites, [&](const Site* site) {
      return inst(site).op == Op::store && ElementAccess{inst(site)}.value() == stored &&
             loop_.is_invariant(stored);
    });
  }

  void set_contention(const Sites& sites, Contention contention) {
    for (const Site* site : sites) {
      if (inst(site).op == Op::atomic) plan_.contention[site->value] = contention;
    }
  }

  bool adopt_tests(const Group& group) {
    if (group.tests.empty()) return true;
    if (plan_.tests.size() + group.tests.size() > kMostTests) return false;
    plan_.tests.insert(group.tests.begin(), group.tests.end());
    raise(Tier::tested, strf("the indices of '{}' are tested at launch", name(group.sites[0])));
    return true;
  }

  bool order_writes(const Group& group) {
    const auto& sites = group.conflicting;
    if (!std::ranges::all_of(sites, &Site::writes)) return false;
    if (only_combine(sites) || store_one_value(sites)) return adopt_tests(group);
    const bool single = sites.size() == 1;
    if (!single && interleave(group)) return true;  // Quicker than a lane at a time.
    if (single ? (*sites.begin())->in_inner_loop : !can_defer(group.sites)) return false;
    if (!adopt_tests(group)) return false;
    for (const Site* site : group.sites) {
      if (!single && site->writes) plan_.deferred.insert(site->value);
    }
    raise(Tier::ordered, strf("two iterations may write one element of '{}' (line {})",
                              name(*sites.begin()), line(*sites.begin())));
    return true;
  }

  // An iteration must not need what it has written, nor write an unbounded number of times.
  bool can_defer(const Sites& sites) const {
    return std::ranges::all_of(
        std::ranges::find_if(sites, &Site::writes), sites.end(), [&](const Site* site) {
          return site->writes && !site->in_inner_loop && !result_is_used(site);
        });
  }

  // As in `p = order[i]; F[p] = f(F[p])`: accesses meet only where the indices that they all share
  // are equal.
  bool find_key(const Group& group) {
    Values key;
    bool any_loaded = false;
    const Site* first = group.sites[0];
    for (std::size_t axis = 0; axis < first->indices.size(); ++axis) {
      const Value index = first->indices[axis];
      const bool shared = std::ranges::all_of(
          group.sites, [&](const Site* site) { return site->indices[axis] == index; });
      if (!shared || loop_.is_invariant(index) || loop_.is_in_inner_loop(index)) continue;
      key.push_back(index);
      any_loaded |= !first->forms[axis];
    }
    if (!any_loaded || (plan_.keys.size() == kMostKeys && !plan_.keys.contains(key))) return false;
    plan_.keys.insert(key);
    raise(Tier::tested,
          strf("each group of lanes is tested for distinct indices of '{}'", name(first)));
    return true;
  }

  bool interleave(const Group& group) {
    const auto key = may_interleave_ ? key_for_interleaving(loop_, group.sites) : std::nullopt;
    if (!key || (!key->empty() && plan_.keys.size() == kMostKeys)) return false;
    if (!key->empty()) plan_.keys.insert(*key);
    const Site* write = *std::ranges::find_if(group.sites, &Site::writes);
    raise(Tier::interleaved,
          strf("another iteration may reach an element of '{}' that line {} writes", name(write),
               line(write)));
    return true;
  }

  void give_up(const Group& group) {
    const Sites suspects = group.conflicting.empty()
                               ? group.sites
                               : Sites(group.conflicting.begin(), group.conflicting.end());
    const Site* write = *std::ranges::find_if(suspects, &Site::writes);
    const auto read = std::ranges::find_if(
        suspects, [&](const Site* site) { return !site->writes || result_is_used(site); });
    raise(Tier::sequential,
          read != suspects.end()
              ? strf("line {} may read an element of '{}' that another iteration writes at line {}",
                     line(*read), name(write), line(write))
              : strf("the order of the writes to '{}' (line {}) cannot be kept across lanes",
                     name(write), line(write)));
  }

  void plan_group(const Group& group) {
    const bool is_independent = group.conflicting.empty() && adopt_tests(group);
    for (const Site* site : group.sites) {
      if (site->writes && (is_independent || !group.writers_may_meet)) {
        plan_.uncontended.insert(site->value);
      }
    }
    if (is_independent) {
      set_contention(group.sites, Contention::none);
    } else if (only_combine(group.sites)) {
      const bool fixed = std::ranges::all_of(group.sites, [&](const Site* site) {
        return std::ranges::all_of(site->indices, [&](Value v) { return loop_.is_invariant(v); });
      });
      set_contention(group.sites, fixed ? Contention::reduction : Contention::scatter);
      for (const Site* site : group.sites) {
        if (dependence(loop_, *site, *site).kind == Dependence::Kind::same_iteration) {
          plan_.conflict_free.insert(site->value);
        }
      }
    } else if (group.conflicting.empty() || !(order_writes(group) || find_key(group))) {
      if (group.conflicting.empty() || !interleave(group)) give_up(group);
      // Others only read the element. An integer stays atomic, since it may be a signal to them.
      if (!group.writers_may_meet && is_float(k_.array_of(inst(group.sites[0])).element)) {
        set_contention(group.sites, Contention::none);
      }
    }
  }

  LoopSummary& loop_;
  const Kernel& k_;
  bool may_interleave_;
  std::set<std::int64_t> written_;
  std::set<int> restructured_;
  LockstepPlan plan_;
};

}  // namespace

LockstepPlan plan_lockstep(LoopSummary& loop, bool may_interleave) {
  return Planner(loop, may_interleave).run();
}

}  // namespace ly::analysis
