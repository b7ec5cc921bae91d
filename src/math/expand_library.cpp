#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "ir/rewriter.h"
#include "math/decompositions.h"
#include "math/division.h"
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

Terms huge_angle(const Terms& args) {
  const Angle angle = reduce_huge_angle(args[0]);
  return {angle.remainder, angle.quadrant};
}

Terms huge_quotient(const Terms& args) { return {huge_remainder(args[0], args[1])}; }

bool needs_expanding(const ir::Inst& inst, const Hardware& hardware) {
  if (ir::has(inst.op, ir::Library)) return !hardware.is_native || !hardware.is_native(inst);
  return !hardware.rounds_correctly && is_float(inst.type.scalar) &&
         (inst.op == Op::div || inst.op == Op::sqrt);
}

class Expander : public ir::Rewriter {
 public:
  Expander(const ir::Kernel& source, const Hardware& hardware)
      : Rewriter(source),
        hardware_(hardware),
        context_{b, hardware.has_fma, hardware.rounds_correctly} {}

  /// Fills in the functions that `run` added to `kernel`.
  void define_functions(ir::Kernel& kernel) const {
    for (const auto& entry : slow_paths_) {
      const SlowPath& path = entry.second;
      ir::Builder builder(kernel);
      const Context context{builder, context_.has_fma, context_.rounds_correctly};
      ir::Function& function = kernel.functions[path.function];
      const Terms results = path.define(terms_of(context, builder.open(function.params)));
      function.body = builder.close(values_of(results));
    }
  }

 private:
  /// A rare, long case, which is a function of the kernel.
  struct SlowPath {
    std::size_t function = 0;
    Terms (*define)(const Terms& args) = nullptr;
  };

  void rewrite(ir::Value v) override {
    const ir::Inst& inst = old[v];
    if (!needs_expanding(inst, hardware_)) return copy(v);
    const Scalar type = old.type(inst.args.front()).scalar;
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
      case Op::div: return rounded_quotient(x, args[1]);
      case Op::sqrt: return rounded_sqrt(x);
      case Op::fmod:
        return fmod(x, args[1], [&](Term size, Term period) {
          return call("huge_remainder", huge_quotient, {size, period}, {x.type()});
        });
      case Op::round: return round(x);
      case Op::rsqrt: return 1 / sqrt(x);
      case Op::sin: return sin(angle_of(x));
      case Op::cos: return cos(angle_of(x));
      case Op::tan: return tan(angle_of(x));
      case Op::asin: return asin(x);
      case Op::acos: return acos(x);
      case Op::atan: return atan(x);
      case Op::atan2: return atan2(x, args[1]);
      case Op::sinh: return sinh(x);
      case Op::cosh: return cosh(x);
      case Op::tanh: return tanh(x);
      case Op::asinh: return asinh(x);
      case Op::acosh: return acosh(x);
      case Op::atanh: return atanh(x);
      case Op::exp: return exp(x);
      case Op::expm1: return expm1(x);
      case Op::log: return log(x, flush);
      case Op::log1p: return log1p(x);
      case Op::log2: return log2(x, flush);
      case Op::log10: return log10(x, flush);
      case Op::cbrt: return cbrt(x, flush);
      case Op::hypot: return hypot(x, args[1]);
      case Op::erf: return erf(x);
      case Op::erfc: return erfc(x);
      case Op::pow: return pow(x, args[1], flush);
      default: LY_BUG("'{}' has no expansion", ir::info(inst.op).name);
    }
  }

  /// The builder shares no `if`, so the sin and cos of one angle share its reduction here.
  Angle angle_of(Term x) {
    if (const auto known = angles_.find(x.value()); known != angles_.end()) return known->second;
    angle_order_.push_back(x.value());
    return angles_[x.value()] = reduce_angle(x, [&] {
             const Scalar quadrant = integer_type(bit_width(x.type()), false);
             return call("reduce_huge_angle", huge_angle, {x}, {x.type(), quadrant});
           });
  }

  ir::Values call(std::string_view purpose, Terms (*define)(const Terms&), const Terms& args,
                  std::vector<ir::Type> results) {
    const std::string name = strf("{}_{}", purpose, name_of(args[0].type()));
    const auto [entry, is_new] = slow_paths_.emplace(name, SlowPath{out.functions.size(), define});
    if (is_new) out.functions.push_back({name, b.types(values_of(args)), std::move(results), {}});
    return b.call(static_cast<int>(entry->second.function), values_of(args));
  }

  Hardware hardware_;
  Context context_;
  std::map<std::string, SlowPath> slow_paths_;
  std::map<ir::Value, Angle> angles_;  // Those in scope.
  ir::Values angle_order_;
};

}  // namespace

void expand_library(ir::Kernel& kernel, const Hardware& hardware) {
  const auto is_needy = [&](const ir::Inst& inst) { return needs_expanding(inst, hardware); };
  if (std::ranges::none_of(kernel.insts, is_needy)) return;
  Expander expander(kernel, hardware);
  ir::Kernel expanded = expander.run();
  expander.define_functions(expanded);
  kernel = std::move(expanded);
}

}  // namespace ly::math
