#include "ir/rewriter.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

constexpr std::int64_t kShortAxis = 4;

/// How many leading axes of a parallel loop stay parallel.
std::size_t axes_kept(const Kernel& kernel, const Inst& loop) {
  std::size_t kept = loop.args.size() / 2;
  for (; kept > 1; --kept) {
    const auto begin = kernel.integer(loop.args[2 * kept - 2]);
    const auto end = kernel.integer(loop.args[2 * kept - 1]);
    if (!begin || !end || *end > *begin + kShortAxis) break;
  }
  return kept;
}

bool has_short_axis(const Kernel& kernel, const Inst& inst) {
  return inst.op == Op::parallel && 2 * axes_kept(kernel, inst) < inst.args.size();
}

class Demoter : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void emit_inner(const Inst& loop, std::size_t axis) {
    const Block& body = loop.regions[0];
    if (axis == body.params.size()) {
      rewrite_body(body);
      return;
    }
    const Type type = old.type(body.params[axis]);
    bind(body.params[axis], b.open({type})[0]);
    emit_inner(loop, axis + 1);
    b.for_({map(loop.args[2 * axis]), map(loop.args[2 * axis + 1]), b.integer(type, 1)},
           b.close({b.boolean(true)}));
  }

  void rewrite(Value v) override {
    const Inst& loop = old[v];
    if (!has_short_axis(old, loop)) {
      copy(v);
      return;
    }
    Block outer{.params = loop.regions[0].params, .body = {}, .yields = {}};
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
