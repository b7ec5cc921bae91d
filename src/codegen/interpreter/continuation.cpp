// The rest of a loop that has begun in the interpreter, as a kernel for LLVM. The frame is an array
// of each scalar type, whose address is in the slot after the kernel's own.

#include <algorithm>
#include <map>
#include <set>

#include "codegen/interpreter/frame_layout.h"
#include "codegen/interpreter/routine.h"
#include "ir/rewriter.h"
#include "ir/views.h"

namespace ly::codegen::interpreter {
namespace {

using namespace ir;

class Outliner : public Rewriter {
 public:
  Outliner(const Kernel& kernel, const Routine& routine)
      : Rewriter(kernel), places_(routine.places.begin(), routine.places.end()) {
    out.slot_count = old.slot_count + 1;
    out.tasks.assign(1, {});
    out.reports.assign(1, {});
  }

  Kernel make(Value loop) {
    for (std::size_t i = 0; i < old.functions.size(); ++i) rewrite_function(i);
    b.open();
    b.open();
    take_over(loop);
    Inst task{.op = Op::serial};
    task.regions.push_back(b.close());
    b.emit(std::move(task));
    out.body = b.close();
    return std::move(out);
  }

 private:
  void take_over(Value v) {
    const Inst& loop = old[v];
    const std::set<Value> inputs = inputs_of(loop);
    for (const Value input : inputs) {
      if (old[input].op == Op::var) {
        for_entries(input,
                    [&](Value entry, Value at) { b.set(map(input), entry, load(input, at)); });
      } else {
        bind(input, load(input, b.i32(0)));
      }
    }
    Inst rest{.op = loop.op};
    for (const Value param : loop.body().params) rest.args.push_back(load(param, b.i32(0)));
    if (loop.op == Op::for_) {
      rest.args.insert(rest.args.begin() + 1, {map(For{loop}.end()), map(For{loop}.step())});
    }
    const std::vector<Type> types = b.types(ir::Loop{rest}.initial());
    rest.regions.push_back(rewrite_block(loop.body()));
    const Values results = b.emit(std::move(rest), types);
    for (std::size_t i = 0; i < results.size(); ++i) store(loop.results[i], b.i32(0), results[i]);
    for (const Value input : inputs) {
      if (old[input].op != Op::var) continue;
      for_entries(input,
                  [&](Value entry, Value at) { store(input, at, b.get(map(input), entry)); });
    }
  }

  /// The variables that a loop uses, and the values that were made before it.
  std::set<Value> inputs_of(const Inst& loop) const {
    std::set<Value> inputs;
    const auto note = [&](Value v) {
      if (old[v].op == Op::var || !has(old[v].op, Floating)) inputs.insert(v);
    };
    if (loop.op == Op::for_) std::ranges::for_each(ir::Loop{loop}.bounds().subspan(1), note);
    for_each_use(old, loop.body(), note);
    const auto forget = [&](const Values& own) {
      for (const Value v : own) inputs.erase(v);
    };
    forget(loop.body().params);
    walk(old, loop.body(), [&](Value v, const Inst& inst) {
      inputs.erase(v);
      forget(inst.results);
      for (const Block& region : inst.regions) forget(region.params);
    });
    return inputs;
  }

  /// Calls `body` with the index of each entry, and its offset in scalars.
  template <class Body>
  void for_entries(Value variable, const Body& body) {
    const Type type = old.type(variable);
    const Value entry = b.open({Scalar::i32})[0];
    body(entry, b.mul(entry, b.i32(entry_bytes(type) / byte_size(type.scalar))));
    b.for_({b.i32(0), b.i32(old[variable].imm), b.i32(1)}, b.close({b.boolean(true)}));
  }

  Inst access(Op for_scalars, Op for_vectors, Value held, Value offset) {
    const Type type = old.type(held);
    const auto [array, is_new] = arrays_.try_emplace(type.scalar);
    if (is_new) {
      array->second =
          out.add_array({.name = "frame", .element = type.scalar, .slot = old.slot_count});
    }
    Inst inst{.op = type.is_vector() ? for_vectors : for_scalars,
              .imm = array->second,
              .args = {offset, b.i32(places_.at(held) / byte_size(type.scalar))}};
    if (type.is_vector()) {
      inst.args.insert(inst.args.end(), {b.i32(1), b.integer(type.with(Scalar::u1), 1)});
    }
    return inst;
  }

  Value load(Value held, Value offset) {
    return b.emit(access(Op::read, Op::vread, held, offset), {old.type(held)})[0];
  }

  void store(Value held, Value offset, Value value) {
    Inst write = access(Op::write, Op::vwrite, held, offset);
    write.args.push_back(value);
    b.emit(std::move(write));
  }

  std::map<Value, Offset> places_;
  std::map<Scalar, int> arrays_;
};

}  // namespace

Kernel continuation_of(const Kernel& kernel, const Routine& routine, Value loop) {
  return Outliner(kernel, routine).make(loop);
}

}  // namespace ly::codegen::interpreter
