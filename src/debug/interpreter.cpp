#include "debug/interpreter.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <ranges>

#include "ir/evaluate.h"
#include "ir/stray.h"
#include "ir/views.h"
#include "math/math.h"
#include "passes/common/guard/stray_reports.h"
#include "runtime/message_text.h"
#include "runtime/notices.h"
#include "support/float_mode.h"

namespace ly::debug {

using namespace ir;

namespace {

constexpr std::uint64_t kStepsInATurn = 1 << 18;
constexpr std::size_t kMostStackValues = std::size_t{1} << 26;

Bits combined(Combine combine, Scalar type, Bits a, Bits b) {
  return evaluate(op_of(combine), type, type, std::array{a, b}).value();
}

}  // namespace

Interpreter::Interpreter(Kernel kernel, const Notes& notes, Launch launch)
    : k_(std::move(kernel)), launch_(std::move(launch)), probe_at_(k_.locations.size()) {
  math::expand_random(k_);
  for (const auto& [location, rank] : notes.probes) probe_at_.at(location) = rank;
  places_.emplace(k_);
  for (Value v{1}; v.id < k_.insts.size(); ++v.id) {
    const Inst& inst = k_[v];
    if (inst.op == Op::if_ && probe_at_[inst.location] != Probe::none) probes_[inst.location] = v;
    if (!has(inst.op, Floating) || inst.op == Op::var) continue;
    (*places_)[v] = ~static_cast<std::int32_t>(fixed_.size());
    const Bits bits = inst.op == Op::arg ? launch_.slots[static_cast<std::size_t>(inst.imm)]
                                         : static_cast<Bits>(inst.imm);
    fixed_.push_back(bits & ~Bits{0} >> (64 - bit_width(inst.type.scalar)));
  }
  for (const Function& function : k_.functions) function_sizes_.push_back(lay_out(function.body));
  values_ = activations_.emplace_back(Activation{.values = std::vector<Bits>(lay_out(k_.body))})
                .values.data();
  cursors_.push_back({&k_.body});
}

std::size_t Interpreter::lay_out(const Block& body) {
  std::int64_t size = 1;  // No value is at 0, which stands for a variable with no place yet.
  const auto place = [&](Value v) {
    (*places_)[v] = static_cast<std::int32_t>(size);
    size += k_[v].op == Op::var ? k_[v].imm : 1;
  };
  std::ranges::for_each(body.params, place);
  walk(k_, body, [&](Value v, const Inst& inst) {
    place(v);
    std::ranges::for_each(inst.results, place);
    for (const Block& region : inst.regions) std::ranges::for_each(region.params, place);
    if (!is_variable_access(inst)) return;
    if (const Value var = VariableAccess{inst}.variable(); (*places_)[var] == 0) place(var);
  });
  return static_cast<std::size_t>(size);
}

void Interpreter::set_integer(Value v, std::int64_t value) {
  at(v) = bits_of_integer(k_.type(v).scalar, value);
}

std::span<const Bits> Interpreter::gather(ValueSpan values) {
  gathered_.clear();
  for (const Value v : values) gathered_.push_back(at(v));
  return gathered_;
}

void Interpreter::scatter(ValueSpan values, std::span<const Bits> bits) {
  for (std::size_t k = 0; k < values.size(); ++k) at(values[k]) = bits[k];
}

std::int64_t Interpreter::number(const Quantity& quantity) const {
  if (quantity.is_known()) return quantity.value;
  return static_cast<std::int64_t>(launch_.slots[static_cast<std::size_t>(quantity.slot)]);
}

bool Interpreter::run_to(Probe least) {
  const FloatModeScope mode(FloatMode::standard(launch_.flushes_denormals));
  while (!cursors_.empty()) {
    if (step() >= least) return true;
    if (++steps_ % kStepsInATurn == 0) give_turn();
  }
  raise_failure();
  return false;
}

void Interpreter::give_turn() {
  const FloatModeScope exact(FloatMode::standard(false));
  launch_.caller.unlock();
  launch_.caller.relock();
  launch_.caller.check_interrupt();
}

std::vector<std::pair<Scalar, Bits>> Interpreter::inspect(std::size_t activation,
                                                          std::uint32_t probe) {
  const Value v = probes_.at(probe);
  const std::size_t depth = cursors_.size();
  const auto resume = [depth](Interpreter* self) {
    self->cursors_.resize(depth);
    self->values_ = self->activations_.back().values.data();
    self->is_inspecting_ = false;
  };
  const std::unique_ptr<Interpreter, decltype(resume)> inspecting(this, resume);
  values_ = activations_.at(activation).values.data();
  is_inspecting_ = true;
  cursors_.push_back({&If{k_[v]}.then(), v});
  while (cursors_.size() > depth) step();
  std::vector<std::pair<Scalar, Bits>> found;
  for (const Value result : k_[v].results) found.emplace_back(k_.type(result).scalar, at(result));
  return found;
}

Interpreter::View Interpreter::view(std::size_t array) const {
  const Array& own = k_.arrays.at(array);
  View view{std::bit_cast<std::byte*>(number({.slot = own.slot})), own.element};
  view.data += own.offset * byte_size(own.element);
  for (const Axis& axis : own.axes) {
    view.shape.push_back(number(axis.extent));
    view.strides.push_back(number(axis.digits.at(0).stride));
  }
  return view;
}

Probe Interpreter::step() {
  Cursor& cursor = cursors_.back();
  if (cursor.next == cursor.block->body.size()) {
    end_block();
    return Probe::none;
  }
  const Value v = cursor.block->body[cursor.next++];
  const Inst& inst = k_[v];
  const Probe probe = probe_at_[inst.location];
  if (probe == Probe::none) {
    execute(v, inst);
  } else {
    activations_.back().probe = inst.location;
  }
  return probe;
}

void Interpreter::execute(Value v, const Inst& inst) {
  switch (inst.op) {
    case Op::get:
    case Op::set:
    case Op::update: return reach_variable(v, inst);
    case Op::load:
    case Op::store:
    case Op::atomic: return reach_element(v, inst);
    case Op::print:
    case Op::fail:
      return deliver(k_.messages[static_cast<std::size_t>(inst.imm)], gather(inst.args));
    case Op::if_: return cursors_.push_back({&If{inst}.arm(at(If{inst}.condition()) != 0), v});
    case Op::scope: return cursors_.push_back({&inst.body(), v});
    case Op::for_:
    case Op::while_: return begin_loop(v, inst);
    case Op::parallel: return begin_parallel(v, inst);
    case Op::call: return begin_call(v, inst);
    case Op::break_:
    case Op::continue_:
    case Op::return_: return exit(inst);
    case Op::active_end: return;
    default: return compute(v, inst);
  }
}

void Interpreter::compute(Value v, const Inst& inst) {
  const unsigned traits = info(inst.op).traits;
  if ((traits & Library) != 0) return run_errand(v, inst);
  if ((traits & Pure) == 0) {
    throw Error(ErrorKind::compilation, strf("'{}' needs a GPU", info(inst.op).name),
                k_.where(inst));
  }
  const Scalar type = inst.type.scalar;
  // A float that does not fit an integer has no certain value. This is the one that x86 gives.
  at(v) = evaluate(inst.op, type, k_.type(inst.args.back()).scalar, gather(inst.args))
              .value_or(Bits{1} << (bit_width(type) - 1));
}

void Interpreter::run_errand(Value v, const Inst& inst) {
  Errand& errand = errands_[v];
  if (!errand) errand = launch_.compile(errand_for(k_, inst));
  if (inst.results.empty())
    return errand(gather(inst.args), {&at(v), inst.type == Scalar::none ? 0U : 1U});
  std::vector<Bits> results(inst.results.size());
  errand(gather(inst.args), results);
  scatter(inst.results, results);
}

void Interpreter::reach_variable(Value v, const Inst& inst) {
  const VariableAccess access{inst};
  const Inst& var = k_[access.variable()];
  Bits& entry =
      (&at(access.variable()))[std::min(at(access.index()), static_cast<Bits>(var.imm - 1))];
  at(v) = entry;
  if (inst.op == Op::set) entry = at(access.value());
  if (inst.op == Op::update)
    entry = combined(inst.combine, var.type.scalar, entry, at(access.value()));
}

bool Interpreter::is_in_range(const Inst& access) {
  const Array& array = k_.array_of(access);
  const ValueSpan indices = ElementAccess{access}.indices().first(
      array.axes.size() - static_cast<std::size_t>(array.element_axes));
  const auto fits = [&](std::size_t k) {
    const auto from_first =
        static_cast<Bits>(integer(indices[k])) - static_cast<Bits>(array.axes[k].first);
    return from_first < static_cast<Bits>(number(array.axes[k].extent));
  };
  if (!array.checked || std::ranges::all_of(std::views::iota(std::size_t{0}, indices.size()), fits))
    return true;
  if (!is_reported(policy_for(k_, has(access.op, Writes)))) return false;
  std::vector<Type> types;
  std::vector<Bits> values;
  for (const Value index : indices) {
    types.push_back(k_.type(index));
    values.push_back(at(index));
  }
  for (const Axis& axis : std::span(array.axes).first(indices.size())) {
    if (!axis.extent.is_known()) values.push_back(static_cast<Bits>(number(axis.extent)));
  }
  deliver(passes::stray_report(k_, access, types), values);
  return false;
}

void Interpreter::reach_element(Value v, const Inst& inst) {
  at(v) = 0;
  if (!is_in_range(inst)) return;
  if (needs_errand(k_, inst)) return run_errand(v, inst);
  const Array& array = k_.array_of(inst);
  const ElementAccess access{inst};
  std::int64_t offset = array.offset;
  for (std::size_t k = 0; k < array.axes.size(); ++k) {
    const Axis& axis = array.axes[k];
    std::int64_t rest = integer(access.index(k)) - axis.first;
    for (const Digit& digit : axis.digits | std::views::drop(1) | std::views::reverse) {
      offset += rest % digit.size * number(digit.stride);
      rest /= digit.size;
    }
    offset += rest * number(axis.digits[0].stride);
  }
  const int bytes = byte_size(array.element);
  std::byte* element = std::bit_cast<std::byte*>(number({.slot = array.slot})) + offset * bytes;
  std::memcpy(&at(v), element, static_cast<std::size_t>(bytes));
  if (array.element == Scalar::u1) at(v) = at(v) != 0 ? 1 : 0;
  if (inst.op == Op::load) return;
  const Bits value = at(access.value());
  const Bits stored =
      inst.op == Op::store ? value : combined(inst.combine, array.element, at(v), value);
  std::memcpy(element, &stored, static_cast<std::size_t>(bytes));
}

void Interpreter::deliver(const Message& message, std::span<const Bits> values) {
  if (is_inspecting_ || (message.is_notice && !noticed_.insert(&message).second)) return;
  const FloatModeScope exact(FloatMode::standard(false));
  if (message.is_failure && message.is_notice)
    return runtime::give_notice(message, values.data(), k_.name);
  if (message.is_failure && failure_) return;
  std::string text;
  runtime::append_message(text, message, values.data());
  if (!message.is_failure) return launch_.caller.print(text);
  failure_.emplace(ErrorKind::assertion, strf("{}\n(in kernel '{}')", text, k_.name),
                   message.where);
}

// As in a launch, the task that has failed is the last.
void Interpreter::raise_failure() const {
  if (failure_) throw Error(*failure_);
}

void Interpreter::begin_loop(Value v, const Inst& loop) {
  const std::span<const Bits> initial = gather(Loop{loop}.initial());
  scatter(Loop{loop}.carried(), initial);
  scatter(loop.results, initial);
  if (loop.op == Op::for_) {
    if (integer(For{loop}.end()) <= integer(For{loop}.begin())) return;
    at(For{loop}.index()) = at(For{loop}.begin());
  }
  cursors_.push_back({&loop.body(), v});
}

bool Interpreter::next_iteration(const Inst& loop) {
  const bool continues = at(Loop{loop}.continues()) != 0;
  const std::span<const Bits> next = gather(Loop{loop}.next());
  scatter(Loop{loop}.carried(), next);
  scatter(loop.results, next);
  if (!continues || loop.op == Op::while_) return continues;
  const std::int64_t index = integer(For{loop}.index()) + integer(For{loop}.step());
  set_integer(For{loop}.index(), index);
  return index < integer(For{loop}.end());
}

void Interpreter::begin_parallel(Value v, const Inst& loop) {
  raise_failure();
  const CountedLoop ranges{loop};
  if (visits_active_cells(k_, loop)) {
    cells_ = active_cells(launch_.compile(errand_for_cells(k_, loop)), ranges.axes());
    std::ranges::reverse(cells_);
    if (!next_point(loop)) return;
  } else {
    for (std::size_t k = 0; k < ranges.axes(); ++k) {
      if (integer(ranges.end(k)) <= integer(ranges.begin(k))) return;
      at(ranges.index(k)) = at(ranges.begin(k));
    }
  }
  cursors_.push_back({&loop.body(), v});
}

bool Interpreter::next_point(const Inst& loop) {
  const CountedLoop ranges{loop};
  if (visits_active_cells(k_, loop)) {
    if (cells_.empty()) return false;
    for (std::size_t k = 0; k < ranges.axes(); ++k) set_integer(ranges.index(k), cells_.back()[k]);
    cells_.pop_back();
    return true;
  }
  for (std::size_t k = ranges.axes(); k-- > 0;) {
    const std::int64_t index = integer(ranges.index(k)) + 1;
    const bool is_inside = index < integer(ranges.end(k));
    set_integer(ranges.index(k), is_inside ? index : integer(ranges.begin(k)));
    if (is_inside) return true;
  }
  return false;
}

void Interpreter::begin_call(Value v, const Inst& call) {
  const auto callee = static_cast<std::size_t>(call.imm);
  stack_values_ += function_sizes_[callee];
  if (stack_values_ > kMostStackValues) {
    throw Error(
        ErrorKind::runtime,
        strf("kernel '{}' has a recursion too deep to be interpreted, and has stopped part way",
             k_.name),
        k_.where(call));
  }
  const std::span<const Bits> args = gather(call.args);
  activations_.push_back(
      {.serial = ++calls_, .values = std::vector<Bits>(function_sizes_[callee])});
  values_ = activations_.back().values.data();
  scatter(k_.functions[callee].body.params, args);
  cursors_.push_back({&k_.functions[callee].body, v});
}

void Interpreter::end_call(ValueSpan results) {
  const std::span<const Bits> bits = gather(results);
  const Value call = cursors_.back().owner;
  cursors_.pop_back();
  if (!call) return results_.assign(bits.begin(), bits.end());
  stack_values_ -= activations_.back().values.size();
  activations_.pop_back();
  values_ = activations_.back().values.data();
  scatter(k_[call].results, bits);
}

void Interpreter::end_block() {
  Cursor& cursor = cursors_.back();
  const Inst& owner = k_[cursor.owner];
  if (!cursor.owner || owner.op == Op::call) return end_call(cursor.block->yields);
  if (is_loop(owner.op) && (owner.op == Op::parallel ? next_point(owner) : next_iteration(owner))) {
    cursor.next = 0;
    return;
  }
  if (owner.op == Op::if_) scatter(owner.results, gather(cursor.block->yields));
  cursors_.pop_back();
  if (owner.op == Op::parallel) raise_failure();
}

void Interpreter::exit(const Inst& inst) {
  const auto is_destination = [&](Value construct) {
    const Inst& owner = k_[construct];
    if (inst.op == Op::return_) return !construct || owner.op == Op::call;
    if (inst.op == Op::continue_) return is_loop(owner.op);
    return (is_serial_loop(owner) || owner.op == Op::scope) && owner.imm == inst.imm;
  };
  while (!is_destination(cursors_.back().owner)) cursors_.pop_back();
  if (inst.op == Op::return_) return end_call(inst.args);
  if (inst.op == Op::break_) return cursors_.pop_back();
  cursors_.back().next = cursors_.back().block->body.size();
}

}  // namespace ly::debug
