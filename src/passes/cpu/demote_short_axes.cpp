#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

constexpr std::int64_t kShortAxis = 4;

/// How many leading axes of a parallel loop stay parallel.
std::size_t axes_kept(const Kernel& kernel, const Inst& loop) {
  const CountedLoop ranges{loop};
  std::size_t kept = ranges.axes();
  for (; kept > 1; --kept) {
    const auto begin = kernel.integer(ranges.begin(kept - 1));
    const auto end = kernel.integer(ranges.end(kept - 1));
    if (!begin || !end || *end > *begin + kShortAxis) break;
  }
  return kept;
}

bool has_short_axis(const Kernel& kernel, const Inst& inst) {
  return inst.op == Op::parallel && axes_kept(kernel, inst) < CountedLoop{inst}.axes();
}

class Demoter : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void emit_inner(const Inst& loop, std::size_t axis) {
    const Block& body = loop.body();
    if (axis == body.params.size()) {
      rewrite_body(body);
      return;
    }
    const CountedLoop ranges{loop};
    const Type type = old.type(ranges.index(axis));
    bind(ranges.index(axis), b.open({type})[0]);
    emit_inner(loop, axis + 1);
    b.for_({map(ranges.begin(axis)), map(ranges.end(axis)), b.integer(type, 1)},
           b.close({b.boolean(true)}));
  }

  void rewrite(Value v) override {
    const Inst& loop = old[v];
    if (!has_short_axis(old, loop)) {
      copy(v);
      return;
    }
    Block outer{.params = loop.body().params, .body = {}, .yields = {}};
    outer.params.resize(axes_kept(old, loop));
    Inst inst = mapped(v);
    inst.args.resize(2 * outer.params.size());
    open_like(outer);
    emit_inner(loop, outer.params.size());
    inst.regions.push_back(b.close());
    b.emit(std::move(inst));
  }
};

}  // namespace

void demote_short_axes(Kernel& kernel) {
  bool any = false;
  walk(kernel, [&](Value, const Inst& inst) { any |= has_short_axis(kernel, inst); });
  if (any) kernel = Demoter(kernel).run();
}

}  // namespace ly::passes
