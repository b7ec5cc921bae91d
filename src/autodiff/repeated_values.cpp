#include "autodiff/repeated_values.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "autodiff/prepare.h"
#include "autodiff/rules.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/passes.h"

namespace ly::autodiff {
namespace {

using namespace ir;

/// A marker is an array, followed in the table by its companion. This replaces their accesses.
class Unmarker : public Rewriter {
 public:
  Unmarker(const Kernel& kernel, std::size_t own_arrays)
      : Rewriter(kernel), first_(static_cast<std::int64_t>(own_arrays)) {
    out.arrays.resize(own_arrays);
  }

 private:
  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (stops_gradient(inst)) return bind(v, map(Binary{inst}.lhs()));
    if (!is_array_access(inst) || inst.imm < first_) return copy(v);
    const int number = static_cast<int>(*old.integer(ElementAccess{inst}.index(0)));
    const std::pair place{inst.imm, number};
    if (inst.op == Op::store) {
      stored_[place] = map(ElementAccess{inst}.value());
    } else if (stored_.contains(place)) {
      bind(v, stored_.at(place));
    } else {  // A value, less nothing, or its tangent.
      bind(v, b.real(inst.type, (inst.imm - first_) % 2 == 0 ? 0 : -parting_speed(number)));
    }
  }

  std::int64_t first_;
  std::map<std::pair<std::int64_t, int>, Value> stored_;
};

class Splitter : public Rewriter {
 public:
  Splitter(const Kernel& kernel, const Problem& problem)
      : Rewriter(kernel), active_(kernel, problem) {}

 private:
  void rewrite(Value v) override {
    copy(v);
    if (!has_active_vectors(active_, old[v])) return;
    Inst nearby = mapped(v);
    const Values results = map(old[v].results);
    const Values change = splitting_change(b, nearby.op, results);
    for (std::size_t k = 0; k < change.size(); ++k) {
      nearby.args[k] = b.add(nearby.args[k], without_gradient(b, change[k]));
    }
    bind(old[v].results, b.emit(std::move(nearby), b.types(results)));
  }

  Activity active_;
};

/// What the terms of a value are, as a polynomial in the entries of decompositions.
enum Terms : std::uint8_t {
  kWithoutVectors = 1U << 0U,
  kOddInVectors = 1U << 1U,  // It changes sign with them, so it is no function of the matrix.
  kEvenInVectors = 1U << 2U,
  kWithValues = 1U << 3U,
};

unsigned product_of(unsigned a, unsigned b) {
  unsigned terms = (a | b) & kWithValues;
  for (const unsigned left : {kWithoutVectors, kOddInVectors, kEvenInVectors}) {
    for (const unsigned right : {kWithoutVectors, kOddInVectors, kEvenInVectors}) {
      if ((a & left) == 0 || (b & right) == 0) continue;
      const bool is_odd = (left == kOddInVectors) != (right == kOddInVectors);
      terms |= is_odd ? kOddInVectors : (left | right) == kWithoutVectors ? left : kEvenInVectors;
    }
  }
  return terms;
}

}  // namespace

bool has_active_vectors(const Activity& active, const Inst& inst) {
  if (!is_decomposition(inst)) return false;
  for (std::size_t k = 0; k < inst.results.size(); ++k) {
    if (active(inst.results[k]) && value_number(inst, k) < 0) return true;
  }
  return false;
}

Slopes::Slopes(Builder& b, const Problem& problem) : b_(b), own_arrays_(b.kernel().arrays.size()) {
  problem_.fast_math = problem.fast_math;
}

int Slopes::add_marker(Scalar type) {
  constexpr std::int64_t kLongest = 6;
  const Array marker{
      .name = "slope", .element = type, .axes = {Axis{0, {kLongest}, {Digit{kLongest, {1}}}}}};
  const int array = b_.kernel().add_array(marker);
  problem_.companions[array].parts = {{b_.kernel().add_array(marker), {}}};
  return array;
}

Values Slopes::decompose(Inst inst, const std::vector<Type>& types) {
  for (Value& arg : inst.args) arg = without_gradient(b_, arg);
  Values results = b_.emit(inst, types);
  const int marker = add_marker(types[0].scalar);
  for (std::size_t k = 0; k < results.size(); ++k) {
    const int number = value_number(inst, k);
    if (number >= 0) results[k] = b_.sub(results[k], b_.load(marker, {b_.i32(number)}));
  }
  return results;
}

Values Slopes::of(const Values& values) {
  const int marker = add_marker(b_.type(values[0]).scalar);
  Values slopes;
  for (const Value v : values) {
    const Value index = b_.i32(std::ssize(slopes));
    b_.store(marker, {index}, v);
    slopes.push_back(b_.load(marker + 1, {index}));
  }
  return slopes;
}

void Slopes::resolve(Kernel& kernel) const {
  if (problem_.companions.empty()) return;
  passes::promote_variables(kernel);
  forward_mode(kernel, problem_);
  kernel = Unmarker(kernel, own_arrays_).run();
}

bool stores_decomposition(const Activity& active) {
  const Kernel& k = active.kernel;
  bool any = false;
  walk(k, k.body, [&](Value, const Inst& inst) { any |= has_active_vectors(active, inst); });
  if (!any) return false;

  ValueMap<unsigned> terms(k);
  const auto terms_of = [&](Value v) { return active(v) ? terms[v] : kWithoutVectors; };
  bool has_changed = true;
  const auto update = [&](Value v) {
    const Inst& inst = k[v];
    const Inst& maker = k[active.owner(v)];
    unsigned found = 0;
    if (inst.op == Op::result && is_decomposition(maker)) {
      const bool is_value = value_number(maker, static_cast<std::size_t>(inst.imm)) >= 0;
      found = !is_value                           ? unsigned{kOddInVectors}
              : has_active_vectors(active, maker) ? kWithoutVectors | kWithValues
                                                  : unsigned{kWithoutVectors};
    } else if (inst.op == Op::mul || inst.op == Op::div || inst.op == Op::fma) {
      const std::span factors = std::span(inst.args).first(2);
      found = product_of(terms_of(factors.front()), terms_of(factors.back()));
      if (inst.op == Op::fma) found |= terms_of(inst.args.back());
    } else {
      for (const Value source : active.sources_of(v)) found |= terms_of(source);
      if (is_array_access(inst)) found = kWithoutVectors;
    }
    has_changed |= (found & ~terms[v]) != 0;
    terms[v] |= found;
  };
  while (std::exchange(has_changed, false)) for_each_use(k, k.body, update);

  bool stores = false;
  walk(k, k.body, [&](Value v, const Inst& inst) {
    if (inst.op == Op::load || active.companion_of(inst) == nullptr) return;
    const unsigned stored = terms_of(ElementAccess{inst}.value());
    stores |= (stored & kOddInVectors) != 0;
    if (stored != (kWithoutVectors | kWithValues)) return;
    const Value loop = active.parallel_around(v);
    walk(k, loop ? k[loop].body() : k.body, [&](Value read, const Inst& load) {
      stores |= load.op == Op::load && load.imm == inst.imm && active(read) &&
                active.positions[read].first > active.positions[v].first;
    });
  });
  return stores;
}

void split_values(Kernel& kernel, const Problem& problem) {
  kernel = Splitter(kernel, problem).run();
}

}  // namespace ly::autodiff
