#include "passes/grid/windows.h"

#include <algorithm>
#include <cstdlib>

#include "ir/range_hint.h"
#include "ir/views.h"

namespace ly::passes {
namespace {

using namespace ir;

/// Beyond this, a stencil is too sparse for a copy of all between its points to pay.
constexpr std::int64_t kWidestWindow = 128;
constexpr int kDeepestHint = 4;

class WindowFinder {
 public:
  WindowFinder(analysis::LoopSummary& loop, Assumptions& assumptions)
      : loop_(loop), k_(loop.facts.kernel), assumptions_(assumptions) {}

  std::optional<Window> of_sum(Value index, int depth) {
    if (depth > kDeepestHint) return std::nullopt;
    Window sum;
    for (const auto& [factors, weight] : loop_.facts.indices.polynomial(index).terms()) {
      if (factors.size() > 1 || std::abs(weight) > (factors.empty() ? INT32_MAX : kWidestWindow)) {
        return std::nullopt;
      }
      const auto term =
          factors.empty() ? Window{.anchors = {}, .low = 1, .high = 1} : of(factors[0], depth);
      if (!term) return std::nullopt;
      for (const auto& [anchor, own] : term->anchors) sum.anchors[anchor] += weight * own;
      sum.low += std::min(weight * term->low, weight * term->high);
      sum.high += std::max(weight * term->low, weight * term->high);
    }
    const bool is_modest = sum.high - sum.low <= kWidestWindow && std::abs(sum.low) <= INT32_MAX;
    return is_modest ? std::optional(sum) : std::nullopt;
  }

 private:
  std::optional<Window> of(Value v, int depth) {
    if (loop_.is_invariant(v) || loop_.is_in_identity(v)) return Window{.anchors = {{v, 1}}};
    if (const auto hint = hint_of(k_, v)) return of_hint(v, *hint, depth);
    if (k_[v].op == Op::cast && k_.type(v) == Scalar::i32 &&
        k_.type(Unary{k_[v]}.operand()) == Scalar::i64) {
      return of_sum(Unary{k_[v]}.operand(), depth + 1);
    }
    const auto form = loop_.form_of(v);
    if (!form || !form->strides.contains(v)) return std::nullopt;
    const auto low = loop_.range(v).low.constant();
    const auto high = loop_.range(v).high.constant();
    if (!low || !high || *high < *low || *low < INT32_MIN || *high > INT32_MAX) return std::nullopt;
    return Window{.anchors = {}, .low = *low, .high = *high};
  }

  std::optional<Window> of_hint(Value v, const RangeHint& hint, int depth) {
    const auto length =
        (loop_.facts.indices.polynomial(hint.end) - loop_.facts.indices.polynomial(hint.begin))
            .constant();
    std::optional<Window> window = of_sum(hint.begin, depth + 1);
    if (!window || !length || *length < 1 || *length > kWidestWindow) return std::nullopt;
    window->high += *length - 1;
    // A coordinate that `ti.rescale_index` has multiplied stands for all the cells up to the next.
    for (const auto& [anchor, weight] : window->anchors) {
      if (loop_.is_in_identity(anchor) && weight > 1) window->high += weight - 1;
    }
    return assumptions_[v] = *window;
  }

  analysis::LoopSummary& loop_;
  const Kernel& k_;
  Assumptions& assumptions_;
};

}  // namespace

std::optional<Window> window_of(analysis::LoopSummary& loop, Value index,
                                Assumptions& assumptions) {
  return WindowFinder(loop, assumptions).of_sum(index, 0);
}

std::optional<Window> join(const Window& a, const Window& b) {
  Window both{a.anchors, std::min(a.low, b.low), std::max(a.high, b.high)};
  if (a.anchors != b.anchors || both.high - both.low > kWidestWindow) return std::nullopt;
  return both;
}

}  // namespace ly::passes
