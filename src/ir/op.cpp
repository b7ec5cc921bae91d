#include "ir/op.h"

#include <iterator>
#include <utility>

#include "support/error.h"

namespace ly::ir {
namespace {

// Names that are C++ keywords carry a trailing underscore.
constexpr std::string_view spelling(std::string_view name) {
  return name.ends_with('_') ? name.substr(0, name.size() - 1) : name;
}

constexpr OpInfo kOps[] = {
#define LY_OP(name, signature, immediate, traits, cost) \
  {spelling(#name), Signature::signature, Immediate::immediate, traits, cost},
#include "ir/ops.def"
#undef LY_OP
};

constexpr std::pair<Combine, Op> kCombines[] = {
    {Combine::add, Op::add},         {Combine::mul, Op::mul},
    {Combine::min, Op::min},         {Combine::max, Op::max},
    {Combine::bit_and, Op::bit_and}, {Combine::bit_or, Op::bit_or},
    {Combine::bit_xor, Op::bit_xor}, {Combine::minimum, Op::minimum},
    {Combine::maximum, Op::maximum}};

}  // namespace

const OpInfo& info(Op op) { return kOps[static_cast<int>(op)]; }

std::optional<Op> op_named(std::string_view name) {
  for (std::size_t i = 0; i < std::size(kOps); ++i) {
    if (kOps[i].name == name) return static_cast<Op>(i);
  }
  return std::nullopt;
}

Op op_of(Combine combine) {
  for (const auto& [candidate, op] : kCombines) {
    if (candidate == combine) return op;
  }
  LY_BUG("no way to combine was given");
}

Combine combine_of(Op op) {
  for (const auto& [combine, candidate] : kCombines) {
    if (candidate == op) return combine;
  }
  return Combine::none;
}

}  // namespace ly::ir
