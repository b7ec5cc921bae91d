#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "driver/kernel_draft.h"
#include "driver/variant.h"
#include "runtime/executor.h"

namespace ly::debug {
class Shadows;
}

namespace ly::passes {
struct WorkPlan;
}

namespace ly::runtime {
class GridExecutable;
}

namespace ly::driver {

class Engine;
class Waiter;

/// A kernel with its compile-time arguments fixed: frontend IR, the buffers that it reaches, and
/// the variants that have been compiled from it so far. Any thread may use it.
class Kernel {
 public:
  struct Variant {
    VariantKey key;
    Fallbacks fallbacks;
    std::shared_ptr<runtime::Executable> executable;
    std::shared_ptr<runtime::GridExecutable> on_grid;  ///< In its place, on a GPU.
    const Variant* next = nullptr;
    std::shared_ptr<debug::Shadows> shadows{};  ///< If it looks for races.
  };

  Kernel(std::shared_ptr<Engine> engine, KernelDraft draft);
  /// Shares the code of another, on fields that lie as its own do; see `OpenFields`.
  Kernel(const Kernel& like, Signature signature);
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

  const KernelInfo& info() const { return code_->frontend; }
  const Signature& signature() const { return signature_; }
  const ir::Kernel& frontend() const { return code_->frontend; }
  const debug::Notes* debugging() const { return code_->draft.debugging.get(); }
  /// The draft that it was made from, to be changed into another kernel.
  KernelDraft reopen() const;
  bool uses_seed() const { return code_->uses_seed; }
  Engine& engine() const { return *engine_; }
  const std::shared_ptr<Engine>& shared_engine() const { return engine_; }

  /// Null if it has not been compiled.
  const Variant* find(const VariantKey& key, Fallbacks fallbacks) const;
  const Variant& compile(const VariantKey& key, Fallbacks fallbacks, Waiter& waiter);
  /// How a variant's work follows from what its twin with `counts_work` counts.
  passes::WorkPlan plan_work(const VariantKey& key) const;

 private:
  struct Code {
    ~Code();

    ir::Kernel frontend;
    KernelDraft draft;                               ///< Without its IR and its signature.
    std::atomic<const Variant*> variants = nullptr;  ///< Only grows, so a launch takes no lock.
    bool uses_seed = false;
  };

  passes::WorkPlan add_counters(ir::Kernel& narrowed) const;
  void find_uses();
  void show_layouts() const;

  std::shared_ptr<Engine> engine_;
  Signature signature_;
  std::shared_ptr<Code> code_;
};

}  // namespace ly::driver
