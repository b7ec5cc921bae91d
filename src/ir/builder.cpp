#include "ir/builder.h"

#include <algorithm>
#include <utility>

#include "ir/fold.h"
#include "ir/verify.h"
#include "ir/views.h"
#include "support/error.h"

namespace ly::ir {
namespace {

std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15ULL;
  return hash ^ (hash >> 29U);
}

std::uint64_t hash_of(const Inst& inst) {
  std::uint64_t hash = mix(static_cast<std::uint64_t>(inst.op) << 16U |
                               static_cast<std::uint64_t>(inst.type.scalar) << 8U | inst.type.lanes,
                           mix(1, static_cast<std::uint64_t>(inst.imm)));
  if (may_swap_operands(inst)) {
    const auto [low, high] = std::minmax(Binary{inst}.lhs().id, Binary{inst}.rhs().id);
    return mix(mix(hash, low), high);
  }
  for (const Value arg : inst.args) hash = mix(hash, arg.id);
  return hash;
}

bool compute_the_same(const Inst& a, const Inst& b) {
  if (a.op != b.op || a.type != b.type || a.imm != b.imm || a.flags != b.flags ||
      a.combine != b.combine) {
    return false;
  }
  return a.args == b.args ||
         (may_swap_operands(a) && std::equal(a.args.begin(), a.args.end(), b.args.rbegin()));
}

void check(const Kernel& kernel, const Inst& inst) {
  const std::string problem = type_problem(kernel, inst);
  if (!problem.empty()) LY_BUG("{}, at line {}", problem, kernel.where(inst).line);
}

}  // namespace

Builder::Builder(Kernel& kernel) : kernel_(kernel) {}

Value Builder::allocate(Inst inst) {
  kernel_.insts.push_back(std::move(inst));
  return {static_cast<std::uint32_t>(kernel_.insts.size() - 1)};
}

Value Builder::append(Inst inst) {
  LY_ASSERT(!open_.empty());
  const Value v = allocate(std::move(inst));
  if (!has_exited()) open_.back().block.body.push_back(v);
  return v;
}

Value Builder::find_equal(const ValueTable& table, const Inst& inst, std::uint64_t hash) const {
  return table.find(hash, [&](Value known) { return compute_the_same(kernel_[known], inst); });
}

Value Builder::leaf(Op op, Type type, std::int64_t imm) {
  Inst inst{.op = op, .type = type, .imm = imm};
  const std::uint64_t hash = hash_of(inst);
  if (const Value known = find_equal(leaves_, inst, hash)) return known;
  const Value v = allocate(std::move(inst));
  leaves_.add(hash, v);
  return v;
}

Value Builder::emit(Inst inst) {
  inst.location = location;
  check(kernel_, inst);
  if (!has(inst.op, Pure)) return append(std::move(inst));
  if (const Value folded = fold(*this, inst)) return folded;
  const std::uint64_t hash = hash_of(inst);
  if (const Value known = find_equal(in_scope_, inst, hash)) return known;
  const Value v = append(std::move(inst));
  in_scope_.add(hash, v);
  return v;
}

Values Builder::emit(Inst inst, const std::vector<Type>& result_types) {
  inst.location = location;
  inst.results.clear();
  for (const Type type : result_types) {
    const auto position = static_cast<std::int64_t>(inst.results.size());
    inst.results.push_back(
        allocate({.op = Op::result, .type = type, .location = location, .imm = position}));
  }
  check(kernel_, inst);
  return kernel_[append(std::move(inst))].results;
}

std::vector<Type> Builder::types(ValueSpan values) const {
  std::vector<Type> result;
  result.reserve(values.size());
  for (const Value v : values) result.push_back(type(v));
  return result;
}

Value Builder::constant(Type type, Bits bits) {
  return leaf(Op::constant, type, static_cast<std::int64_t>(bits));
}

Value Builder::integer(Type type, std::int64_t value) {
  return constant(type, bits_of_integer(type.scalar, value));
}

Value Builder::real(Type type, double value) {
  return constant(type, bits_of_real(type.scalar, value));
}

Value Builder::undef(Type type) { return leaf(Op::undef, type, 0); }

Value Builder::arg(Scalar type, int slot) { return leaf(Op::arg, type, slot); }

Value Builder::quantity(Scalar type, const Quantity& quantity) {
  return quantity.is_known() ? integer(type, quantity.value) : arg(type, quantity.slot);
}

Value Builder::variable(Type type, std::int64_t count) {
  return allocate({.op = Op::var, .type = type, .location = location, .imm = count});
}

std::uint8_t Builder::flags_for(Op op, Type type) const {
  if (!fast_math || !is_float(type.scalar)) return 0;
  return keeps_order && (op == Op::add || op == Op::sub || op == Op::mul) ? Fast | Ordered : Fast;
}

Value Builder::arithmetic(Op op, Type type, Values args) {
  return emit({.op = op, .type = type, .flags = flags_for(op, type), .args = std::move(args)});
}

Value Builder::unary(Op op, Value a) { return arithmetic(op, type(a), {a}); }

Value Builder::binary(Op op, Value a, Value b) {
  const bool compares = info(op).signature == Signature::compare;
  return arithmetic(op, compares ? type(a).with(Scalar::u1) : type(a), {a, b});
}

Value Builder::fma(Value a, Value b, Value c) { return arithmetic(Op::fma, type(a), {a, b, c}); }

Value Builder::select(Value condition, Value if_true, Value if_false) {
  return emit({.op = Op::select, .type = type(if_true), .args = {condition, if_true, if_false}});
}

Value Builder::cast(Scalar to, Value a, std::uint8_t flags) {
  return emit({.op = Op::cast, .type = type(a).with(to), .flags = flags, .args = {a}});
}

Value Builder::bitcast(Scalar to, Value a) {
  return emit({.op = Op::bitcast, .type = type(a).with(to), .args = {a}});
}

Value Builder::random(Scalar type) { return emit({.op = Op::random, .type = type}); }

Value Builder::get(Value var, Value index) {
  return emit({.op = Op::get, .type = type(var), .args = {var, index}});
}

void Builder::set(Value var, Value index, Value value) {
  emit({.op = Op::set, .args = {var, index, value}});
}

Value Builder::update(Combine combine, Value var, Value index, Value value) {
  return emit({.op = Op::update,
               .type = type(var),
               .flags = flags_for(op_of(combine), type(var)),
               .combine = combine,
               .args = {var, index, value}});
}

Value Builder::load(int array, Values indices) {
  const Scalar element = kernel_.arrays.at(static_cast<std::size_t>(array)).element;
  return emit({.op = Op::load, .type = element, .imm = array, .args = std::move(indices)});
}

void Builder::store(int array, Values indices, Value value) {
  indices.push_back(value);
  emit({.op = Op::store, .imm = array, .args = std::move(indices)});
}

Value Builder::atomic(Combine combine, int array, Values indices, Value value) {
  indices.push_back(value);
  return emit({.op = Op::atomic,
               .type = type(value),
               .flags = flags_for(op_of(combine), type(value)),
               .combine = combine,
               .imm = array,
               .args = std::move(indices)});
}

void Builder::report(Message message, Values values) {
  // A notice, printed or not, is heard of once and in no order, as a failure is.
  const Op op = message.is_failure || message.is_notice ? Op::fail : Op::print;
  kernel_.messages.push_back(std::move(message));
  const auto number = static_cast<std::int64_t>(kernel_.messages.size() - 1);
  emit({.op = op, .imm = number, .args = std::move(values)});
}

Values Builder::open(const std::vector<Type>& params) {
  OpenBlock opened{.block = {}, .first_known = in_scope_.size()};
  for (const Type type : params) {
    const auto position = static_cast<std::int64_t>(opened.block.params.size());
    opened.block.params.push_back(
        allocate({.op = Op::param, .type = type, .location = location, .imm = position}));
  }
  open_.push_back(std::move(opened));
  return open_.back().block.params;
}

Block Builder::close(Values yields) {
  LY_ASSERT(!open_.empty());
  OpenBlock closed = std::move(open_.back());
  open_.pop_back();
  in_scope_.shrink_to(closed.first_known);
  closed.block.yields = std::move(yields);
  return std::move(closed.block);
}

Values Builder::splice(Block block) {
  LY_ASSERT(block.params.empty());
  if (!has_exited()) {
    Values& body = open_.back().block.body;
    body.insert(body.end(), block.body.begin(), block.body.end());
  }
  return std::move(block.yields);
}

bool Builder::has_exited() const {
  const Values& body = open_.back().block.body;
  return !body.empty() && is_exit(kernel_[body.back()].op);
}

Values Builder::if_(Value condition, Block then, Block otherwise, std::uint8_t flags) {
  if (const auto taken = kernel_.integer(condition)) {
    return splice(std::move(*taken != 0 ? then : otherwise));
  }
  const std::vector<Type> result_types = types(then.yields);
  Inst inst{.op = Op::if_, .flags = flags, .args = {condition}};
  inst.regions.push_back(std::move(then));
  inst.regions.push_back(std::move(otherwise));
  return emit(std::move(inst), result_types);
}

Values Builder::if_(Value condition, const std::function<Values()>& then,
                    const std::function<Values()>& otherwise, std::uint8_t flags) {
  if (const auto taken = kernel_.integer(condition)) return *taken != 0 ? then() : otherwise();
  const std::uint32_t here = location;
  open();
  Block first = close(then());
  open();
  Block second = close(otherwise());
  location = here;
  return if_(condition, std::move(first), std::move(second), flags);
}

void Builder::when(Value condition, const std::function<void()>& then, std::uint8_t flags) {
  const auto arm = [&] {
    then();
    return Values{};
  };
  if_(condition, arm, [] { return Values{}; }, flags);
}

Values Builder::for_(Values bounds, Block body, std::int64_t label) {
  LY_ASSERT(bounds.size() >= 3);
  const std::vector<Type> carried = types({bounds.begin() + 3, bounds.end()});
  Inst inst{.op = Op::for_, .imm = label, .args = std::move(bounds)};
  inst.regions.push_back(std::move(body));
  return emit(std::move(inst), carried);
}

Values Builder::while_(Values initial, Block body, std::int64_t label) {
  const std::vector<Type> carried = types(initial);
  Inst inst{.op = Op::while_, .imm = label, .args = std::move(initial)};
  inst.regions.push_back(std::move(body));
  return emit(std::move(inst), carried);
}

void Builder::parallel(Values bounds, Block body, int max_threads, std::uint8_t flags) {
  Inst inst{.op = Op::parallel, .flags = flags, .imm = max_threads, .args = std::move(bounds)};
  inst.regions.push_back(std::move(body));
  emit(std::move(inst));
}

void Builder::scope(std::int64_t label, Block body) {
  if (!label_is_used_.at(static_cast<std::size_t>(label))) {
    splice(std::move(body));
    return;
  }
  Inst inst{.op = Op::scope, .imm = label};
  inst.regions.push_back(std::move(body));
  emit(std::move(inst));
}

std::int64_t Builder::new_label() {
  label_is_used_.push_back(false);
  return static_cast<std::int64_t>(label_is_used_.size() - 1);
}

void Builder::break_(std::int64_t label) {
  label_is_used_.at(static_cast<std::size_t>(label)) = true;
  emit({.op = Op::break_, .imm = label});
}

void Builder::continue_() { emit({.op = Op::continue_}); }

void Builder::return_(Values results) { emit({.op = Op::return_, .args = std::move(results)}); }

Values Builder::call(int function, Values args) {
  return emit({.op = Op::call, .imm = function, .args = std::move(args)},
              kernel_.functions.at(static_cast<std::size_t>(function)).results);
}

}  // namespace ly::ir
