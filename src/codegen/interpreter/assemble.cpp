// Deep IR to steps, one instruction at a time.

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <optional>

#include "analysis/signals.h"
#include "codegen/interpreter/frame_layout.h"
#include "codegen/interpreter/routine.h"
#include "ir/views.h"

namespace ly::codegen::interpreter {
namespace {

using namespace ir;

/// A frame lies on the stack of whichever thread launches, as do machine code's spills.
constexpr std::uint64_t kLargestFrame = 2 << 20;

#if defined(__x86_64__)
constexpr bool kHasWeakOrder = false;
#else
constexpr bool kHasWeakOrder = true;
#endif

const Step* fence(const Step* step, std::byte*) {
  std::atomic_thread_fence(std::memory_order_acq_rel);
  return step + 1;
}

class Assembler {
 public:
  Assembler(const Kernel& kernel, const MachineModel& machine)
      : k_(kernel), machine_(machine), frame_(kernel) {
    if (kHasWeakOrder) signals_ = analysis::find_signals(kernel);
  }

  /// Returns whether the routine can run.
  bool assemble(const Block& body, Routine& routine) {
    routine_ = &routine;
    is_whole_ = frame_.begin(routine, body);
    if (!is_whole_ || frame_.bytes() > kLargestFrame) return false;
    spare_numbers_ = frame_.reserve(room_for({Scalar::f64, kMostLanes}));
    spare_mask_ = frame_.reserve(room_for({Scalar::u1, kMostLanes}));
    callees_.clear();
    for (const std::size_t number : frame_.functions()) {
      const Function& function = k_.functions[number];
      Callee& callee = callees_[number];
      callee.way_back = frame_.reserve(kWordBytes);
      for (const Value param : function.body.params) reserve(param);
    }
    for (const Value param : body.params) routine.params.push_back(reserve(param));
    emit_block(body);
    for (const Value result : body.yields) routine.results.push_back(frame_[result]);
    add({.run = stop});
    emit_functions();
    routine.frame_bytes = static_cast<Offset>(frame_.bytes());
    return is_whole_ && frame_.bytes() <= kLargestFrame;
  }

 private:
  struct Callee {
    Offset way_back = 0;
    std::vector<Offset> results;
    std::vector<std::size_t> calls;
  };

  Offset reserve(Value v) { return frame_.bind(v, frame_.reserve(room_for(k_.type(v)))); }
  std::size_t here() const { return routine_->steps.size(); }

  std::size_t add(const Step& step) {
    is_whole_ &= step.run != nullptr;
    routine_->steps.push_back(step);
    return here() - 1;
  }

  void aim(std::size_t jump, std::size_t target) {
    routine_->steps[jump].stride = static_cast<std::int32_t>(target - jump);
  }

  void copy(Type type, Offset to, Offset from) {
    if (to == from) return;
    const Handler run = type.is_vector() ? copy_rows : move(Move::copy, type.scalar);
    add({.run = run, .out = to, .a = from, .imm = room_for(type)});
  }

  void compute(Op op, Type type, Offset out, Offset a, Offset b = 0, Offset c = 0) {
    if (is_float(type.scalar) && is_extremum(combine_of(op))) return choose(op, type, out, a, b);
    add({arithmetic(op, type.scalar, type.is_vector()), out, a, b, c, type.lanes});
  }

  // In the instructions of machine code, which decide whether a denormal counts as zero.
  void choose(Op op, Type type, Offset out, Offset a, Offset b) {
    const Op plain = op == Op::min || op == Op::minimum ? Op::min : Op::max;
    const Offset tested = passes_nan_on(combine_of(op)) ? a : b;
    const bool is_vector = type.is_vector();
    add({arithmetic(plain, type.scalar, is_vector), spare_numbers_, a, b, 0, type.lanes});
    add({arithmetic(Op::ne, type.scalar, is_vector), spare_mask_, tested, tested, 0, type.lanes});
    add({selection(type.scalar, is_vector), out, spare_mask_, a, spare_numbers_, type.lanes});
  }

  void convert(Scalar to, Type from, Offset out, Offset a) {
    add({.run = conversion(to, from.scalar, from.is_vector()),
         .out = out,
         .a = a,
         .lanes = from.lanes});
  }

  template <class Then, class Otherwise>
  void branch(Value condition, const Then& then, const Otherwise& otherwise) {
    const std::size_t test = add({.run = jump_unless, .a = frame_[condition]});
    then();
    const std::size_t skip = add({.run = jump});
    aim(test, here());
    otherwise();
    aim(skip, here());
  }

  void emit_block(const Block& block) {
    for (const Value v : block.body) {
      if (signals_.sent.contains(&k_[v])) add({.run = fence});
      emit(v, k_[v]);
      if (signals_.received.contains(&k_[v])) add({.run = fence});
      frame_.finish(v);
    }
  }

  void emit(Value v, const Inst& inst) {
    switch (inst.op) {
      case Op::if_: return emit_if(inst);
      case Op::for_:
      case Op::while_: return emit_loop(v);
      case Op::each_lane: return emit_each_lane(v);
      case Op::call: return emit_call(inst);
      case Op::print:
      case Op::fail: return emit_report(inst);
      case Op::get:
      case Op::vget: return emit_get(v);
      case Op::set: return emit_set(v);
      case Op::accumulate: {
        const VariableAccess access{inst};
        const Offset total = frame_[access.variable()];
        return compute(op_of(inst.combine), k_.type(access.value()), total, total,
                       frame_[access.value()]);
      }
      case Op::enqueue: return emit_enqueue(v);
      case Op::read:
      case Op::vread:
      case Op::gather:
      case Op::write:
      case Op::vwrite:
      case Op::scatter: return emit_access(inst);
      case Op::modify: return emit_modify(v);
      case Op::compare_exchange: return emit_exchange(v);
      case Op::iota: return;  // It is among the constants.
      default:
        if (!has(inst.op, Pure) || !inst.results.empty() || inst.args.size() > 3) {
          is_whole_ = false;
        } else if (has(inst.op, Deep)) {
          emit_across_lanes(v);
        } else {
          emit_operation(v);
        }
    }
  }

  // Arithmetic.

  /// Whether the bits of a number out of range depend on which instructions LLVM chooses.
  bool is_left_to_llvm([[maybe_unused]] Scalar to, [[maybe_unused]] Scalar from) const {
#if defined(__x86_64__)
    return is_float(from) && (to == Scalar::u32 || to == Scalar::u64) &&
           !machine_.has_mask_registers;
#else
    return false;
#endif
  }

  void emit_operation(Value v) {
    const Inst& inst = k_[v];
    const Type type = k_.type(inst.args.front());
    const Offset out = frame_.define(v);
    std::array<Offset, 3> operands{};
    std::ranges::transform(inst.args, operands.begin(), [&](Value arg) { return frame_[arg]; });
    const Offset a = operands[0];
    const Offset b = operands[1];
    const Offset c = operands[2];
    if (inst.op == Op::bitcast) {
      copy(type, out, a);
    } else if (inst.op == Op::cast) {
      is_whole_ &= !is_left_to_llvm(inst.type.scalar, type.scalar);
      convert(inst.type.scalar, type, out, a);
    } else if (inst.op == Op::select && type.lanes != inst.type.lanes) {
      branch(
          Select{inst}.condition(), [&] { copy(inst.type, out, b); },
          [&] { copy(inst.type, out, c); });
    } else if (inst.op == Op::select) {
      add({selection(inst.type.scalar, type.is_vector()), out, a, b, c, type.lanes});
    } else if (inst.op == Op::fma && !machine_.has_fma) {
      compute(Op::mul, type, out, a, b);
      compute(Op::add, type, out, out, c);
    } else {
      // Machine code has a constant second, which decides between the two zeros.
      const bool is_extreme = inst.op == Op::min || inst.op == Op::max;
      const bool swaps = is_extreme && k_[Binary{inst}.lhs()].op == Op::constant;
      compute(inst.op, type, out, swaps ? b : a, swaps ? a : b, c);
    }
  }

  Offset packed(Value mask, Value statement) {
    const Offset bits = frame_.borrow(Scalar::u64, statement);
    add({.run = pack_mask, .out = bits, .a = frame_[mask], .lanes = k_.type(mask).lanes});
    return bits;
  }

  void emit_across_lanes(Value v) {
    const Inst& inst = k_[v];
    const Value operand = inst.args.front();
    const Offset out = frame_.define(v);
    const auto shift = [&](Move kind) {
      add({.run = move(kind, inst.type.scalar),
           .out = out,
           .a = frame_[operand],
           .b = frame_[inst.args.back()],
           .lanes = std::max(inst.type.lanes, k_.type(operand).lanes),
           .imm = inst.imm});
    };
    switch (inst.op) {
      case Op::splat: return shift(Move::splat);
      case Op::rotate: return shift(Move::rotate);
      case Op::extract: return shift(Move::extract);
      case Op::any: return convert(Scalar::u1, Scalar::u64, out, packed(operand, v));
      case Op::first_lane:
        add({.run = take_lowest_bit, .out = out, .a = packed(operand, v)});
        break;
      case Op::reduce: return emit_reduction(v, out);
      default: is_whole_ = false;
    }
  }

  // Halves are combined, as in machine code.
  void emit_reduction(Value v, Offset out) {
    const Op op = op_of(k_[v].combine);
    const Value operand = Unary{k_[v]}.operand();
    const Type type = k_.type(operand);
    const Offset size = byte_size(type.scalar);
    const Offset rest = frame_.borrow(type, v);
    copy(type, rest, frame_[operand]);
    for (Offset half = type.lanes / 2; half > 0; half /= 2) {
      const Offset lanes = half >= kChunkLanes ? half : 1;
      for (Offset low = rest; low < rest + half * size; low += lanes * size) {
        compute(op, {type.scalar, static_cast<int>(lanes)}, low, low, low + half * size);
      }
    }
    copy(type.scalar, out, rest);
  }

  // Control.

  void emit_if(const Inst& inst) {
    for (const Value result : inst.results) frame_.define(result);
    const auto arm = [&](bool holds) {
      const Block& block = If{inst}.arm(holds);
      emit_block(block);
      for (std::size_t i = 0; i < block.yields.size(); ++i) {
        copy(k_.type(inst.results[i]), frame_[inst.results[i]], frame_[block.yields[i]]);
      }
    };
    branch(If{inst}.condition(), [&] { arm(true); }, [&] { arm(false); });
  }

  // A carried value and its result have one place.
  void emit_loop(Value v) {
    const Inst& inst = k_[v];
    const ir::Loop loop{inst};
    for (std::size_t i = 0; i < inst.results.size(); ++i) {
      const Offset place = frame_.bind(loop.carried()[i], frame_.define(inst.results[i]));
      copy(k_.type(inst.results[i]), place, frame_[loop.initial()[i]]);
    }
    Step last{.run = repetition(Scalar::none), .imm = std::ssize(routine_->loops)};
    std::optional<std::size_t> test;
    if (inst.op == Op::for_) {
      const For range{inst};
      const Type type = k_.type(range.index());
      last.run = repetition(type.scalar);
      last.out = frame_.bind(range.index(), frame_.borrow(type, v));
      last.b = frame_[range.end()];
      last.c = frame_[range.step()];
      const Offset is_entered = frame_.borrow(Scalar::u1, v);
      copy(type, last.out, frame_[range.begin()]);
      compute(Op::lt, type, is_entered, last.out, last.b);
      test = add({.run = jump_unless, .a = is_entered});
    }
    Loop& added = routine_->loops.emplace_back();
    added.value = v;
    added.outer = std::exchange(loop_, &added);
    const std::size_t head = here();
    emit_block(inst.body());
    loop_ = added.outer;
    last.a = carry(v);
    aim(add(last), head);
    if (test) aim(*test, here());
  }

  /// Sets a loop's parameters all at once, and gives the place of whether it goes on.
  Offset carry(Value v) {
    const ir::Loop loop{k_[v]};
    const Block& body = k_[v].body();
    std::vector<Offset> sources;
    for (const Value yielded : body.yields) {
      const std::size_t number = sources.size();
      const auto position = static_cast<std::size_t>(k_[yielded].imm);
      const bool is_own = k_[yielded].op == Op::param && position < body.params.size() &&
                          body.params[position] == yielded;
      const bool is_overwritten = is_own && (number == 0 || loop.carried()[number - 1] != yielded);
      sources.push_back(is_overwritten ? frame_.borrow(k_.type(yielded), v) : frame_[yielded]);
      copy(k_.type(yielded), sources.back(), frame_[yielded]);
    }
    for (std::size_t i = 0; i < loop.carried().size(); ++i) {
      copy(k_.type(loop.carried()[i]), frame_[loop.carried()[i]], sources[i + 1]);
    }
    return sources[0];
  }

  void emit_each_lane(Value v) {
    const Inst& inst = k_[v];
    for (const Value result : inst.results) frame_.define(result);
    const Offset rest = packed(EachLane{inst}.mask(), v);
    const Offset has_more = frame_.borrow(Scalar::u1, v);
    const Offset lane = frame_.bind(EachLane{inst}.lane(), frame_.borrow(Scalar::i32, v));
    const std::size_t head = here();
    convert(Scalar::u1, Scalar::u64, has_more, rest);
    const std::size_t test = add({.run = jump_unless, .a = has_more});
    add({.run = take_lowest_bit, .out = lane, .a = rest});
    emit_block(inst.body());
    for (std::size_t i = 0; i < inst.results.size(); ++i) {
      const Type type = k_.type(inst.results[i]);
      add({.run = move(Move::insert, type.scalar),
           .out = frame_[inst.results[i]],
           .a = frame_[inst.body().yields[i]],
           .b = lane,
           .lanes = type.lanes});
    }
    aim(add({.run = jump}), head);
    aim(test, here());
  }

  Callee& callee(std::size_t number) {
    Callee& found = callees_.at(number);
    const std::vector<Type>& types = k_.functions[number].results;
    while (found.results.size() < types.size()) {
      found.results.push_back(frame_.reserve(room_for(types[found.results.size()])));
    }
    return found;
  }

  void emit_call(const Inst& inst) {
    const auto number = static_cast<std::size_t>(inst.imm);
    Callee& called = callee(number);
    const Values& params = k_.functions[number].body.params;
    for (std::size_t i = 0; i < params.size(); ++i) {
      copy(k_.type(params[i]), frame_[params[i]], frame_[inst.args[i]]);
    }
    called.calls.push_back(add({.run = call, .out = called.way_back}));
    for (std::size_t i = 0; i < inst.results.size(); ++i) {
      copy(k_.type(inst.results[i]), frame_.define(inst.results[i]), called.results[i]);
    }
  }

  void emit_functions() {
    std::map<std::size_t, std::size_t> starts;
    for (const std::size_t number : frame_.functions()) {
      const Block& body = k_.functions[number].body;
      const Callee& own = callee(number);
      starts[number] = here();
      frame_.begin_function();
      emit_block(body);
      for (std::size_t i = 0; i < body.yields.size(); ++i) {
        copy(k_.type(body.yields[i]), own.results[i], frame_[body.yields[i]]);
      }
      add({.run = come_back, .a = own.way_back});
    }
    for (const auto& [number, start] : starts) {
      for (const std::size_t step : callee(number).calls) aim(step, start);
    }
  }

  void emit_report(const Inst& inst) {
    const Offset words = frame_.reserve(kWordBytes * inst.args.size());
    for (Offset i = 0; i < inst.args.size(); ++i) {
      const Scalar type = k_.type(inst.args[i]).scalar;
      const Scalar bits = type == Scalar::u1 ? type : integer_type(bit_width(type), false);
      convert(Scalar::u64, bits, words + i * kWordBytes, frame_[inst.args[i]]);
    }
    add({.run = report, .a = words, .imm = inst.imm});
  }

  // Variables.

  Step on_entry(Move kind, Value variable, Offset index, Type type, Offset value) const {
    return {.run = move(kind, type.scalar),
            .out = value,
            .a = index,
            .b = frame_.all_lanes(),
            .c = frame_[variable],
            .lanes = type.lanes,
            .stride = static_cast<std::int32_t>(entry_bytes(k_.type(variable))),
            .imm = k_[variable].imm};
  }

  void emit_get(Value v) {
    const Inst& inst = k_[v];
    const VariableAccess access{inst};
    const Offset out = frame_.define(v);
    if (k_[access.variable()].imm == 1) return copy(inst.type, out, frame_[access.variable()]);
    const Move kind = k_.type(access.index()).is_vector() ? Move::get_lanes : Move::get;
    Step step = on_entry(kind, access.variable(), frame_[access.index()], inst.type, out);
    if (inst.op == Op::vget) step.imm -= inst.type.lanes - 1;
    add(step);
  }

  void emit_set(Value v) {
    const VariableAccess access{k_[v]};
    const Value variable = access.variable();
    const Type type = k_.type(variable);
    const Offset index = frame_[access.index()];
    const Offset given = frame_[access.value()];
    const auto blend_into = [&](Offset place) {
      if (!access.mask()) return copy(type, place, given);
      add({selection(type.scalar, type.is_vector()), place, frame_[access.mask()], given, place,
           type.lanes});
    };
    if (k_[variable].imm == 1) return blend_into(frame_[variable]);
    if (k_.type(access.index()).is_vector()) {
      Step step = on_entry(Move::set_lanes, variable, index, type, given);
      if (access.mask()) step.b = frame_[access.mask()];
      add(step);
      return;
    }
    Offset whole = given;
    if (access.mask()) {
      whole = frame_.borrow(type, v);
      add(on_entry(Move::get, variable, index, type, whole));
      blend_into(whole);
    }
    add(on_entry(Move::set, variable, index, type, whole));
  }

  void emit_enqueue(Value v) {
    const Enqueue row{k_[v]};
    const Offset length = frame_[row.length()];
    for (std::size_t i = 0; i < row.columns(); ++i) {
      const Value value = row.value(i);
      Step step = on_entry(Move::compress, row.column(i), length, k_.type(value), frame_[value]);
      step.b = frame_[row.condition()];
      add(step);
    }
    const Offset count = packed(row.condition(), v);
    compute(Op::popcount, Scalar::u64, count, count);
    compute(Op::add, Scalar::i32, length, length, count);
  }

  // Arrays.

  Step on_element(Access kind, const Inst& inst, std::size_t column, Offset value) const {
    const OffsetAccess elements{inst};
    const Array& array = k_.array_of(inst);
    return {.run = access(kind, array.element, k_.type(elements.offset()).scalar),
            .out = value,
            .a = frame_[elements.offset()],
            .c = kFirstSlot + kWordBytes * array.slot,
            .imm = array.offset + k_.integer(elements.displacement()).value_or(0) +
                   static_cast<std::int64_t>(column)};
  }

  /// Any byte but 0 is true in memory.
  void from_storage(Type type, Offset to, Offset from) {
    if (type.scalar != Scalar::u1) return copy(type, to, from);
    convert(Scalar::u1, type.with(Scalar::u8), to, from);
  }

  Access kind_of(const Inst& inst) const {
    const bool writes = has(inst.op, Writes);
    if (inst.op == Op::read || inst.op == Op::write) return writes ? Access::write : Access::read;
    if (inst.op == Op::gather || inst.op == Op::scatter) {
      return writes ? Access::scatter : Access::gather;
    }
    const Inst& mask = k_[OffsetAccess{inst}.mask()];
    if (mask.op == Op::constant && mask.imm != 0 && k_.is_integer(OffsetAccess{inst}.stride(), 1)) {
      return writes ? Access::write_row : Access::read_row;
    }
    return writes ? Access::write_lanes : Access::read_lanes;
  }

  void emit_access(const Inst& inst) {
    const OffsetAccess elements{inst};
    const Access kind = kind_of(inst);
    const bool writes = has(inst.op, Writes);
    for (std::size_t column = 0; column < elements.count(); ++column) {
      const Value value = writes ? elements.values()[column] : inst.results[column];
      Step step = on_element(kind, inst, column, writes ? frame_[value] : frame_.define(value));
      if (kind != Access::read && kind != Access::write) {
        step.b = frame_[elements.mask()];
        step.lanes = k_.type(value).lanes;
        step.stride = static_cast<std::int32_t>(k_.integer(elements.stride()).value_or(0));
      }
      add(step);
      if (!writes) from_storage(k_.type(value), step.out, step.out);
    }
  }

  void exchange(const Inst& inst, std::size_t column, Offset seen, Offset expected, Offset wanted) {
    Step step = on_element(Access::exchange, inst, column, seen);
    step.b = expected;
    step.stride = static_cast<std::int32_t>(wanted);
    add(step);
  }

  void emit_exchange(Value v) {
    const OffsetAccess elements{k_[v]};
    const Offset out = frame_.define(v);
    exchange(k_[v], 0, out, frame_[elements.expected()], frame_[elements.desired()]);
    from_storage(k_.type(v), out, out);
  }

  void emit_modify(Value v) {
    const Inst& inst = k_[v];
    const OffsetAccess elements{inst};
    const Scalar type = k_.array_of(inst).element;
    const Offset stored = frame_.borrow(type, v);
    const Offset after = frame_.borrow(type, v);
    for (std::size_t column = 0; column < elements.count(); ++column) {
      const Offset before =
          inst.results.empty() ? frame_.borrow(type, v) : frame_.define(inst.results[column]);
      const std::size_t head = add(on_element(Access::read, inst, column, stored));
      from_storage(type, before, stored);
      compute(op_of(inst.combine), type, after, before, frame_[elements.values()[column]]);
      if ((inst.flags & Plain) != 0) {
        add(on_element(Access::write, inst, column, after));
        continue;
      }
      exchange(inst, column, after, stored, after);
      compute(Op::eq, integer_type(8 * byte_size(type), false), after, after, stored);
      aim(add({.run = jump_unless, .a = after}), head);
    }
  }

  const Kernel& k_;
  analysis::Signals signals_;
  const MachineModel& machine_;
  FrameLayout frame_;
  Routine* routine_ = nullptr;
  const Loop* loop_ = nullptr;
  std::map<std::size_t, Callee> callees_;
  Offset spare_numbers_ = 0;
  Offset spare_mask_ = 0;
  bool is_whole_ = true;
};

}  // namespace

std::vector<std::unique_ptr<InterpretedTask>> assemble(const Kernel& kernel,
                                                       const std::vector<std::size_t>& tasks,
                                                       const MachineModel& machine) {
  Assembler assembler(kernel, machine);
  // All live until the end, since the layout tells routines apart by their addresses.
  std::vector<std::unique_ptr<InterpretedTask>> made;
  std::vector<std::size_t> failures;
  for (const std::size_t number : tasks) {
    const Inst& task = kernel[kernel.body.body[number]];
    InterpretedTask& own = *made.emplace_back(std::make_unique<InterpretedTask>());
    if (!assembler.assemble(task.body(), own.run) ||
        (task.op == Op::range_for && !assembler.assemble(RangeFor{task}.measure(), own.measure))) {
      failures.push_back(made.size() - 1);
    }
  }
  for (const std::size_t position : failures) made[position].reset();
  return made;
}

}  // namespace ly::codegen::interpreter
