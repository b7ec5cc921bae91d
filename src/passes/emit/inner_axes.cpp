#include "passes/emit/inner_axes.h"

#include "ir/rewriter.h"
#include "ir/views.h"

namespace ly::passes {
namespace {

using namespace ir;

class Mover : public Rewriter {
 public:
  Mover(const Kernel& kernel, const std::map<Value, unsigned>& axes_by_loop)
      : Rewriter(kernel), axes_by_loop_(axes_by_loop) {}

 private:
  void emit_iteration(const Inst& loop) {
    Value is_visited = b.boolean(true);
    if (visits_active_cells(old, loop)) {
      const CountedLoop ranges{loop};
      Values cell(ranges.axes());
      for (std::size_t axis = 0; axis < cell.size(); ++axis) {
        const auto number = old.integer(ActiveEnd{old[ranges.end(axis)]}.axis()).value_or(0);
        cell[static_cast<std::size_t>(number)] = map(ranges.index(axis));
      }
      is_visited = b.ne(b.load(static_cast<int>(old[ranges.end(0)].imm), cell), b.i32(0));
    }
    b.when(is_visited, [&] { rewrite_body(loop.body()); });
  }

  void emit_inner(const Inst& loop, unsigned moved, std::size_t axis) {
    const CountedLoop ranges{loop};
    if (axis == ranges.axes()) return emit_iteration(loop);
    if ((moved >> axis & 1U) == 0) return emit_inner(loop, moved, axis + 1);
    const Type type = old.type(ranges.index(axis));
    const Inst& active = old[ranges.end(axis)];
    const Value end = active.op == Op::active_end ? ActiveEnd{active}.end() : ranges.end(axis);
    bind(ranges.index(axis), b.open({type})[0]);
    emit_inner(loop, moved, axis + 1);
    b.for_({map(ranges.begin(axis)), map(end), b.integer(type, 1)}, b.close({b.boolean(true)}));
  }

  void rewrite(Value v) override {
    const auto moved = axes_by_loop_.find(v);
    if (moved == axes_by_loop_.end()) return copy(v);
    const CountedLoop ranges{old[v]};
    Block outer;
    Inst loop = mapped(v);
    loop.args.clear();
    for (std::size_t axis = 0; axis < ranges.axes(); ++axis) {
      if ((moved->second >> axis & 1U) != 0) continue;
      outer.params.push_back(ranges.index(axis));
      loop.args.insert(loop.args.end(), {map(ranges.begin(axis)), map(ranges.end(axis))});
    }
    if (loop.args.empty()) {
      loop.args = {b.i32(0), b.i32(1)};
      b.open({Scalar::i32});
    } else {
      open_like(outer);
    }
    emit_inner(old[v], moved->second, 0);
    loop.regions.push_back(b.close());
    b.emit(std::move(loop));
  }

  const std::map<Value, unsigned>& axes_by_loop_;
};

}  // namespace

void move_axes_inside(Kernel& kernel, const std::map<Value, unsigned>& axes_by_loop) {
  if (!axes_by_loop.empty()) kernel = Mover(kernel, axes_by_loop).run();
}

}  // namespace ly::passes
