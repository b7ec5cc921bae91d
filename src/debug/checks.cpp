#include "debug/checks.h"

#include "debug/marks.h"
#include "passes/passes.h"
#include "passes/pipeline.h"

namespace ly::debug {

std::shared_ptr<Shadows> add_checks(ir::Kernel& kernel, const Notes& notes, bool on_cpu) {
  // A gradient adds atomically where its kernel reads, and has no race that the kernel lacks.
  const bool checks_races = notes.checks_races && on_cpu && !kernel.name.ends_with(".grad");
  if (!notes.checks_nan && !checks_races) return nullptr;
  ir::Kernel checked = kernel;
  mark_iterations(checked, notes);
  passes::lower_for_checks(checked, on_cpu);
  if (notes.checks_nan) {
    check_sums(checked, notes);
    check_nan(checked, notes);
  }
  std::shared_ptr<Shadows> shadows;
  if (checks_races) {
    passes::hoist_invariants(checked);  // What leaves a loop can be tested before it.
    shadows = check_races(checked, notes);
  }
  if (!notes.checks_nan && !shadows) return nullptr;
  remove_marks(checked);
  kernel = std::move(checked);
  return shadows;
}

}  // namespace ly::debug
