#include "distribute/forms.h"

#include <algorithm>
#include <cstdlib>

#include "ir/views.h"

namespace ly::distribute {
namespace {

using ir::Op;
using ir::Value;

constexpr int kDeepestExpression = 100;
/// Sums and products of two numbers below this cannot overflow.
constexpr std::int64_t kLargestNumber = std::int64_t{1} << 31;

bool is_modest(const Form& form) {
  const auto fits = [](std::int64_t n) { return -kLargestNumber < n && n < kLargestNumber; };
  return fits(form.constant) &&
         std::ranges::all_of(form.terms, [&](const auto& term) { return fits(term.second); });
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

Forms::Forms(const Outline& outline)
    : outline_(outline),
      kernel_(outline.kernel),
      indices_(kernel_, {.resolve = [this](Value v) { return resolved(v); }, .max_degree = 1}) {}

Value Forms::resolved(Value v) const {
  while (kernel_[v].op == Op::get) {
    const Value index = ir::VariableAccess{kernel_[v]}.index();
    if (!kernel_.integer(index)) break;
    const ir::Values& writes = outline_.store_of(v).writes;
    if (writes.size() != 1 || !outline_.precedes(writes[0], v)) break;
    const ir::VariableAccess write{kernel_[writes[0]]};
    const bool is_same_iteration =
        outline_.is_within(outline_.loop_of(v), outline_.loop_of(writes[0]));
    if (kernel_[writes[0]].op != Op::set || write.index() != index || !is_same_iteration) break;
    v = write.value();
  }
  return v;
}

std::optional<Form> Forms::expand(Value v, int depth) {
  Form form;
  for (const auto& [factors, coefficient] : indices_.polynomial(v).terms()) {
    if (factors.empty()) {
      form.constant = coefficient;
    } else if (is_term(factors[0], depth)) {
      form.terms[factors[0]] = coefficient;
    } else {
      return std::nullopt;
    }
  }
  if (is_modest(form)) return form;
  v = resolved(v);
  return is_term(v, depth) ? std::optional(Form{{{v, 1}}}) : std::nullopt;
}

bool Forms::is_term(Value v, int depth) {
  const ir::Inst& inst = kernel_[v];
  const bool is_index = inst.op == Op::param && outline_.parent(v);
  if (is_index || inst.op == Op::arg || inst.op == Op::constant) return true;
  if (!ir::has(inst.op, ir::Pure) || depth > kDeepestExpression) return false;
  if (const auto found = are_terms_.find(v); found != are_terms_.end()) return found->second;
  Value innermost;
  for (const Value arg : inst.args) {
    const std::optional<Form> operand = expand(arg, depth + 1);
    if (!operand) return are_terms_[v] = false;
    for (const auto& term : operand->terms) {
      if (outline_.is_within(loop_of(term.first), innermost)) innermost = loop_of(term.first);
    }
  }
  loops_[v] = innermost;
  return are_terms_[v] = true;
}

std::optional<Form> Forms::index_of(Value access, std::size_t axis) {
  std::optional<Form> form = of(ir::ElementAccess{kernel_[access]}.index(axis));
  const auto& axes = outline_.field_of(access)->subdomain.axes;
  if (!form || axis >= axes.size() || !axes[axis].is_periodic) return form;
  const std::int64_t period = axes[axis].extent;
  while (form && form->terms.size() == 1 && form->terms.begin()->second == 1) {
    const ir::Inst& inst = kernel_[form->terms.begin()->first];
    const bool is_mask = inst.op == Op::bit_and && (period & (period - 1)) == 0;
    if (inst.op != Op::mod && !is_mask) break;
    if (!kernel_.is_integer(resolved(ir::Binary{inst}.rhs()), is_mask ? period - 1 : period)) break;
    const std::int64_t added = form->constant;
    form = of(ir::Binary{inst}.lhs());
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
  if (kernel_[index].op != Op::param || outline_.distribution.asks_ownership) return {};
  // The bounds of a loop over this rank's cells say nothing of the other ranks.
  const auto own = outline_.distribution.own_loops.find(index);
  if (own != outline_.distribution.own_loops.end()) {
    if (own->second.kind == Distribution::OwnLoop::Kind::over_particles) return {};
    return {Form{}, Form{{}, own->second.axis.extent - 1}};
  }
  const ir::CountedLoop loop{kernel_[outline_.parent(index)]};
  const auto axis = static_cast<std::size_t>(kernel_[index].imm);
  std::optional<Form> last = of(loop.end(axis));
  if (last) --last->constant;
  return {of(loop.begin(axis)), last};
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
