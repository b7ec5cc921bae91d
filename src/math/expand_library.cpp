#include <algorithm>
#include <cmath>
#include <map>
#include <utility>
#include <vector>

#include "ir/rewriter.h"
#include "math/decompositions.h"
#include "math/elementary.h"
#include "math/math.h"
#include "support/error.h"

namespace ly::math {
namespace {

using ir::Op;

Term round(Term x) {
  // Adding a whole half would carry the number just below a half up to 1.
  const double nearly_half = x.is_f32() ? std::nextafter(0.5F, 0.0F) : std::nextafter(0.5, 0.0);
  return trunc(x + copysign(nearly_half, x));
}

Terms decompose(Op op, const Square& a) {
  if (op == Op::sym_eig) {
    const auto [values, vectors] = sym_eig(a);
    return joined({values, vectors.entries()});
  }
  const auto [u, values, v] = svd(a);
  return joined({u.entries(), values, v.entries()});
}

class Expander : public ir::Rewriter {
 public:
  Expander(const ir::Kernel& source, bool has_fma, bool (*is_native)(const ir::Inst&))
      : Rewriter(source), context_{b, has_fma}, is_native_(is_native) {}

  /// Fills in the functions that `run` added to `kernel`.
  void define_functions(ir::Kernel& kernel) const {
    for (const auto& [type, index] : huge_angle_functions_) {
      ir::Builder builder(kernel);
      const Context context{builder, context_.has_fma};
      const Angle angle = reduce_huge_angle({context, builder.open({type})[0]});
      kernel.functions[index].body = builder.close(values_of({angle.remainder, angle.quadrant}));
    }
  }

 private:
  void rewrite(ir::Value v) override {
    const ir::Inst& inst = old[v];
    if (!ir::has(inst.op, ir::Library) || (is_native_ && is_native_(inst))) return copy(v);
    const Scalar type = old.type(inst.args[0]).scalar;
    Terms args = terms_of(context_, map(inst.args));
    for (Term& arg : args) arg = arg.to(std::max(type, Scalar::f32));
    if (inst.results.empty()) return bind(v, expand(inst, args).to(type).value());
    Terms results = decompose(inst.op, Square(args));
    for (Term& result : results) result = result.to(type);
    bind(inst.results, values_of(results));
  }

  ir::Values rewrite_body(const ir::Block& block) override {
    const std::size_t outer = angle_order_.size();
    ir::Values yields = Rewriter::rewrite_body(block);
    for (; angle_order_.size() > outer; angle_order_.pop_back()) angles_.erase(angle_order_.back());
    return yields;
  }

  Term expand(const ir::Inst& inst, const Terms& args) {
    const Term x = args[0];
    const bool flush = (inst.flags & ir::Fast) != 0;
    switch (inst.op) {
      case Op::round: return round(x);
      case Op::rsqrt: return 1 / sqrt(x);
      case Op::sin: return sin(angle_of(x));
      case Op::cos: return cos(angle_of(x));
      case Op::tan: return tan(angle_of(x));
      case Op::asin: return asin(x);
      case Op::acos: return acos(x);
      case Op::atan2: return atan2(x, args[1]);
      case Op::tanh: return tanh(x);
      case Op::exp: return exp(x);
      case Op::log: return log(x, flush);
      case Op::pow: return pow(x, args[1], flush);
      default: LY_BUG("'{}' has no expansion", ir::info(inst.op).name);
    }
  }

  /// The builder shares no `if`, so the sin and cos of one angle share its reduction here.
  Angle angle_of(Term x) {
    if (const auto known = angles_.find(x.value()); known != angles_.end()) return known->second;
    const auto call = [&] { return b.call(huge_angle_function(x.type()), {x.value()}); };
    angle_order_.push_back(x.value());
    return angles_[x.value()] = reduce_angle(x, call);
  }

  int huge_angle_function(Scalar type) {
    const auto [entry, is_new] = huge_angle_functions_.emplace(type, out.functions.size());
    if (is_new) {
      const Scalar quadrant = integer_type(bit_width(type), false);
      out.functions.push_back(
          {strf("reduce_huge_angle_{}", name_of(type)), {type}, {type, quadrant}, {}});
    }
    return static_cast<int>(entry->second);
  }

  Context context_;
  bool (*is_native_)(const ir::Inst&);
  std::map<Scalar, std::size_t> huge_angle_functions_;
  std::map<ir::Value, Angle> angles_;  // Those in scope.
  ir::Values angle_order_;
};

}  // namespace

void expand_library(ir::Kernel& kernel, bool has_fma) {
  expand_library_except(kernel, has_fma, nullptr);
}

void expand_library_except(ir::Kernel& kernel, bool has_fma, bool (*is_native)(const ir::Inst&)) {
  const auto is_library = [](const ir::Inst& inst) { return ir::has(inst.op, ir::Library); };
  if (std::ranges::none_of(kernel.insts, is_library)) return;
  Expander expander(kernel, has_fma, is_native);
  ir::Kernel expanded = expander.run();
  expander.define_functions(expanded);
  kernel = std::move(expanded);
}

}  // namespace ly::math
