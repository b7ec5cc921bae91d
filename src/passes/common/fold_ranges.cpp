#include <cstdint>

#include "analysis/indices.h"
#include "ir/rewriter.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

class RangeFolder : public Rewriter {
 public:
  RangeFolder(const Kernel& source, analysis::IndexAnalysis& indices)
      : Rewriter(source), indices_(indices) {}

 private:
  void rewrite(Value v) override {
    const auto simpler = indices_.simplified(v);
    if (!simpler) return copy(v);
    const Value shift = b.integer(old.type(v), static_cast<std::int64_t>(simpler->shift));
    if (!simpler->base) return bind(v, shift);
    bind(v, simpler->shift == 0 ? map(simpler->base) : b.add(map(simpler->base), shift));
  }

  analysis::IndexAnalysis& indices_;
};

}  // namespace

void fold_ranges(Kernel& kernel) {
  analysis::IndexAnalysis indices(kernel);
  bool any = false;
  walk(kernel, [&](Value v, const Inst&) { any = any || indices.simplified(v); });
  if (any) kernel = RangeFolder(kernel, indices).run();
}

}  // namespace ly::passes
