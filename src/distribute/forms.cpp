#include "distribute/forms.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

namespace ly::distribute {
namespace {

using ir::Op;
using ir::Value;

constexpr int kDeepestExpression = 100;
/// Sums and products of two numbers below this cannot overflow.
constexpr std::int64_t kLargestNumber = std::int64_t{1} << 31;

bool is_index_type(ir::Type type) { return type == Scalar::i32 || type == Scalar::i64; }

bool is_modest(const Form& form) {
  const auto fits = [](std::int64_t n) { return -kLargestNumber < n && n < kLargestNumber; };
  return fits(form.constant) &&
         std::ranges::all_of(form.terms, [&](const auto& term) { return fits(term.second); });
}

/// The form of an operation that keeps its operands' terms apart.
std::optional<Form> linear(const ir::Kernel& kernel, const ir::Inst& inst,
                           const std::vector<Form>& x) {
  if (!is_index_type(inst.type)) return std::nullopt;
  switch (inst.op) {
    case Op::add: return x[0].plus(x[1]);
    case Op::sub: return x[0].plus(x[1], -1);
    case Op::neg: return Form{}.plus(x[0], -1);
    case Op::mul:
      if (x[0].terms.empty()) return Form{}.plus(x[1], x[0].constant);
      if (x[1].terms.empty()) return Form{}.plus(x[0], x[1].constant);
      return std::nullopt;
    case Op::shl:
      if (!x[1].terms.empty() || x[1].constant < 0 || x[1].constant > 30) return std::nullopt;
      return Form{}.plus(x[0], std::int64_t{1} << x[1].constant);
    case Op::cast:
      if (kernel.type(inst.args[0]) == Scalar::i32) return x[0];
      return std::nullopt;
    default: return std::nullopt;
  }
}

}  // namespace

Form Form::plus(const Form& other, std::int64_t factor) const {
  Form sum = *this;
  sum.constant += factor * other.constant;
  for (const auto& [term, coefficient] : other.terms) {
    sum.terms[term] += factor * coefficient;
    if (sum.terms[term] == 0) sum.terms.erase(term);
  }
  return sum;
}

Value Forms::resolved(Value v) const {
  while (kernel_[v].op == Op::get && kernel_.integer(kernel_[v].args[1])) {
    const ir::Values& writes = outline_.store_of(v).writes;
    if (writes.size() != 1 || !outline_.precedes(writes[0], v)) break;
    const ir::Inst& write = kernel_[writes[0]];
    const bool is_same_pass = outline_.is_within(outline_.loop_of(v), outline_.loop_of(writes[0]));
    if (write.op != Op::set || write.args[1] != kernel_[v].args[1] || !is_same_pass) break;
    v = write.args[2];
  }
  return v;
}

std::optional<Form> Forms::expand(Value v, int depth) {
  v = resolved(v);
  const ir::Inst& inst = kernel_[v];
  if (const auto number = kernel_.integer(v); number && is_index_type(inst.type)) {
    if (Form form{{}, *number}; is_modest(form)) return form;
  }
  const bool is_index = inst.op == Op::param && outline_.parent(v);
  if (is_index || inst.op == Op::arg || inst.op == Op::constant) return Form{{{v, 1}}};
  if (!ir::has(inst.op, ir::Pure) || depth > kDeepestExpression) return std::nullopt;
  if (const auto found = known_.find(v); found != known_.end()) return found->second;
  return known_[v] = expand_operation(v, depth);
}

std::optional<Form> Forms::expand_operation(Value v, int depth) {
  std::vector<Form> operands;
  for (const Value arg : kernel_[v].args) {
    std::optional<Form> operand = expand(arg, depth + 1);
    if (!operand) return std::nullopt;
    operands.push_back(std::move(*operand));
  }
  if (auto form = linear(kernel_, kernel_[v], operands); form && is_modest(*form)) return form;
  Value innermost;
  for (const Form& operand : operands) {
    for (const auto& term : operand.terms) {
      if (outline_.is_within(loop_of(term.first), innermost)) innermost = loop_of(term.first);
    }
  }
  loops_[v] = innermost;
  return Form{{{v, 1}}};
}

std::optional<Form> Forms::index_of(Value access, std::size_t axis) {
  std::optional<Form> form = of(kernel_[access].args[axis]);
  const auto& axes = outline_.field_of(access)->subdomain.axes;
  if (!form || axis >= axes.size() || !axes[axis].is_periodic) return form;
  const std::int64_t period = axes[axis].extent;
  while (form && form->terms.size() == 1 && form->terms.begin()->second == 1) {
    const ir::Inst& inst = kernel_[form->terms.begin()->first];
    const bool is_mask = inst.op == Op::bit_and && (period & (period - 1)) == 0;
    if (inst.op != Op::mod && !is_mask) break;
    if (!kernel_.is_integer(resolved(inst.args[1]), is_mask ? period - 1 : period)) break;
    const std::int64_t added = form->constant;
    form = of(inst.args[0]);
    if (form) form->constant += added;
  }
  if (form) {
    form->constant %= period;
    if (2 * std::abs(form->constant) > period && !form->terms.empty()) {
      form->constant -= form->constant > 0 ? period : -period;
    }
  }
  return form;
}

Value Forms::loop_of(Value term) const {
  const auto found = loops_.find(term);
  return found != loops_.end() ? found->second : outline_.loop_of(term);
}

bool Forms::is_fixed_in(const Form& form, Value loop) const {
  return std::ranges::all_of(
      form.terms, [&](const auto& term) { return outline_.is_within(loop, loop_of(term.first)); });
}

std::pair<std::optional<Form>, std::optional<Form>> Forms::range_of(Value index) {
  // The bounds of a loop over this rank's cells say nothing of the other ranks.
  if (kernel_[index].op != Op::param || outline_.is_placed_by_hand(index)) return {};
  const ir::Values& bounds = kernel_[outline_.parent(index)].args;
  const auto axis = static_cast<std::size_t>(kernel_[index].imm);
  std::optional<Form> last = of(bounds[2 * axis + 1]);
  if (last) --last->constant;
  return {of(bounds[2 * axis]), last};
}

std::optional<Form> Forms::extreme(const Form& form, bool is_greatest) {
  Form sum{{}, form.constant};
  for (const auto& [term, coefficient] : form.terms) {
    std::optional<Form> limit = Form{{{term, 1}}};
    if (loop_of(term)) {
      const bool takes_last = is_greatest == (coefficient > 0);
      limit = takes_last ? range_of(term).second : range_of(term).first;
      if (limit) limit = extreme(*limit, takes_last);
    }
    if (!limit) return std::nullopt;
    sum = sum.plus(*limit, coefficient);
    if (!is_modest(sum)) return std::nullopt;
  }
  return sum;
}

}  // namespace ly::distribute
