#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "distribute/totals.h"

namespace ly::distribute {

/// The ranks that need something.
struct Demand {
  std::set<int> owners;  ///< See `Demands::owner`.
  /// Unless it is nothing, all ranks have need, for the sake of this instruction.
  ir::Value cause{};

  bool is_of_all() const { return static_cast<bool>(cause); }
};

/// Finds which ranks must run each instruction. A write to a split field is needed by the cell's
/// owner, a term of a total by one rank, and any other effect by all. The need spreads to all
/// inputs. A rank may thus skip the rest, or compute it from wrong values.
class Demands {
 public:
  Demands(const Outline& outline, Forms& forms);

  const Demand& of(ir::Value v) const { return demands_[v.id]; }
  const Demand& of_iteration(ir::Value loop) const { return demands_[flow_.iteration_of(loop)]; }
  const Owner& owner(int number) const { return *numbered_[static_cast<std::size_t>(number)]; }
  const Totals& totals() const { return totals_; }
  const Flow& flow() const { return flow_; }

  /// Why ranks far from the cell make an access, and what to do about it. Empty if none do.
  std::string explain(ir::Value access) const;

 private:
  void seed(ir::Value v);
  void need(Flow::Node node, const Owner& owner, ir::Value cause);
  Owner seen_from(ir::Value loop, Owner owner) const;
  std::string explain_cause(ir::Value cause) const;

  const Outline& outline_;
  const ir::Kernel& kernel_;
  Forms& forms_;
  Flow flow_;
  Owners owners_;
  Totals totals_;
  std::vector<Demand> demands_;
  std::map<Owner, int> numbers_;
  std::vector<const Owner*> numbered_;
};

}  // namespace ly::distribute
