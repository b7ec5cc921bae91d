#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "distribute/clusters.h"
#include "distribute/loops.h"
#include "distribute/staleness.h"
#include "distribute/steps.h"
#include "distribute/territory.h"
#include "ir/rewriter.h"

namespace ly::distribute {

/// All that is known of a kernel before it is rewritten.
struct Findings {
  const Outline& outline;
  Forms& forms;
  const Demands& demands;
  Stencils& stencils;
  const Steps& steps;
  const ParticleLoops& particle_loops;
};

/// Rewrites a kernel into the part that one rank runs. Guards make it right; narrowing the loops
/// makes it fast, and lets later passes fold the guards and the tests of accesses away.
class Confiner : public ir::Rewriter {
 public:
  Confiner(const Findings& findings, bool checks_all);

  std::map<ir::Value, ir::Value> reads_of_variables;

 protected:
  void rewrite(ir::Value v) override;
  ir::Values rewrite_body(const ir::Block& block) override;

  /// Emits a term of a total, and gives what an atomic would.
  virtual ir::Value add_term(ir::Value write) = 0;
  /// Which part of its step this launch runs.
  virtual ir::Value part() = 0;
  /// How many particles of a set this rank has.
  virtual ir::Value count_of(int particles) = 0;
  /// Where this rank has a particle, or -1.
  virtual ir::Value slot_of(int particles, ir::Value id) = 0;

  ir::Value like(ir::Value other, std::int64_t number) { return b.integer(b.type(other), number); }
  /// Builds code that only runs if `condition` holds, and otherwise gives a zero for each `like`.
  ir::Values only_if(ir::Value condition, const ir::Values& like,
                     const std::function<ir::Values()>& build);

  const Outline& outline_;
  const Demands& demands_;
  const Steps& steps_;
  Territory territory_;

 private:
  /// The first index and the end, on each axis.
  using Box = std::vector<std::pair<std::int64_t, std::int64_t>>;

  ir::Values for_ranks(const Demand& demand, const ir::Values& like,
                       const std::function<ir::Values()>& build);
  ir::Value is_needed(const Demand& demand);
  void rewrite_loop(ir::Value v);
  void take_part(ir::Inst& loop, const std::vector<Margin>& margins);
  void rewrite_particle_loop(ir::Value v, const ParticleLoop& particles);
  void require_particle(ir::Value condition, ir::Value loop, ir::Value id, std::int64_t count);
  ir::Values rewrite_access(ir::Value v, const ir::Values& given);
  bool can_share_test(ir::Value v) const;
  ir::Value rewrite_clustered(ir::Value v, const Clustered& cluster);
  std::string absence(ir::Value v, const std::string& why) const;
  void test_access(ir::Value v, const ir::Values& indices, ir::Value is_held,
                   const std::string& why);
  ir::Value lies_in(const ir::Values& indices, const Box& box);
  ir::Value lies_diagonally(const ir::Values& indices, const Box& box);
  ir::Value lies_in(ir::Value access, const Overwritten& cells);
  void fail_when(ir::Value condition, ir::Value access, const std::string& complaint,
                 ir::Values indices = {});

  Forms& forms_;
  Stencils& stencils_;
  const ParticleLoops& particle_loops_;
  std::map<ir::Value, Clustered> clusters_;
  bool checks_all_;
  bool draws_;
  ir::Value slot_;               // Of this iteration's particle.
  const Demand* met_ = nullptr;  // By each rank that comes here.
  std::set<std::pair<ir::Value, std::uint32_t>>
      tested_;  // Conditions and locations, in this block.
};

}  // namespace ly::distribute
