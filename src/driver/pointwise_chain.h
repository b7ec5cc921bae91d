#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "ir/kernel.h"
#include "runtime/buffer.h"
#include "runtime/claim.h"
#include "runtime/grid_executable.h"

namespace ly::driver {

class Engine;

/// Launches on a GPU that wait for as long as each next one can join their loop, and then run as
/// one kernel. Like the CPU's queue it runs before a claim that conflicts with it, and callers
/// share a lock such as an interpreter's.
class PointwiseChain {
 public:
  struct Launch {
    std::shared_ptr<runtime::GridExecutable> executable;
    std::vector<std::uint64_t> slots;
    std::vector<runtime::SlotMemory> memory;  ///< All of it ours alone.
    std::vector<std::shared_ptr<runtime::Buffer>> buffers;
    std::vector<runtime::Reach> reaches;
  };

  explicit PointwiseChain(Engine& engine) : engine_(engine) {}
  ~PointwiseChain() { drop(); }
  PointwiseChain(const PointwiseChain&) = delete;
  PointwiseChain& operator=(const PointwiseChain&) = delete;

  /// Whether a variant's launches may wait. `source` gives its frontend IR, the first time.
  bool takes(const std::shared_ptr<runtime::GridExecutable>& executable,
             FunctionRef<ir::Kernel()> source);
  /// Returns false, with nothing done, if the launch had better run at once.
  bool add(Launch launch);
  /// Forgets what waits, and all that it has learnt.
  void drop();

 private:
  /// A sequence of launches that is known to be one loop.
  struct Link {
    Link(ir::Kernel shallow, std::shared_ptr<runtime::GridExecutable> loaded);

    ir::Kernel kernel;
    std::set<int> shapes;                                 // Its `slots_of_shapes`.
    std::shared_ptr<runtime::GridExecutable> executable;  // Null until it first runs.
    /// By the next launch's own link and where its slots go. Null if that one cannot join.
    std::map<std::pair<const Link*, std::vector<int>>, std::shared_ptr<Link>> longer;
  };

  bool try_to_join(const Link& own, const Launch& launch);
  void run();
  static void settle(std::span<const runtime::Reach> reaches);

  Engine& engine_;
  std::map<std::shared_ptr<runtime::GridExecutable>, std::shared_ptr<Link>> single_;
  std::size_t links_ = 0;

  // What waits, as one launch.
  std::shared_ptr<Link> link_;
  Launch waiting_;
};

}  // namespace ly::driver
