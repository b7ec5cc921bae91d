// Which tasks LLVM takes together, and how long it will need for them.

#include <algorithm>

#include "codegen/cpu/compile.h"
#include "ir/views.h"

namespace ly::codegen {
namespace {

using namespace ir;

// LLVM's times, in microseconds. They only decide when to compile, and need not be close.
constexpr std::int64_t kPerModule = 2500;
constexpr std::int64_t kPerInstruction = 50;
constexpr std::int64_t kPerRegion = 180;
constexpr std::int64_t kPerLaneOfAccess = 45;

/// So that the cost of a module stays small beside its tasks'.
constexpr std::int64_t kLeastMicroseconds = 4 * kPerModule;
constexpr std::int64_t kMostParts = 64;

struct Size {
  std::int64_t microseconds = 0;
  bool calls = false;
};

Size size_of(const Kernel& kernel, const Block& block) {
  Size size;
  walk(kernel, block, [&](Value, const Inst& inst) {
    size.microseconds += kPerInstruction + kPerRegion * std::ssize(inst.regions);
    size.calls |= inst.op == Op::call;
    const Signature signature = info(inst.op).signature;
    if (signature != Signature::vread && signature != Signature::vwrite) return;
    const OffsetAccess access{inst};
    if (kernel.is_integer(access.stride(), 1)) return;
    const auto records = static_cast<std::int64_t>((access.count() + 3) / 4);
    size.microseconds += kPerLaneOfAccess * kernel.type(access.mask()).lanes * records;
  });
  return size;
}

}  // namespace

std::vector<Part> parts_of(const Kernel& kernel) {
  std::int64_t of_functions = 0;
  for (const Function& function : kernel.functions) {
    of_functions += size_of(kernel, function.body).microseconds;
  }
  const std::int64_t least =
      std::max(kLeastMicroseconds, size_of(kernel, kernel.body).microseconds / kMostParts);
  std::vector<Part> parts;
  std::int64_t own = least;  // Of the last part, without the functions that it calls.
  bool calls = false;
  for (std::size_t task = 0; task < kernel.body.body.size(); ++task) {
    if (own >= least) {
      parts.push_back({.first_task = task});
      own = 0;
      calls = false;
    }
    const Size size = size_of(kernel, {.body = {kernel.body.body[task]}});
    own += size.microseconds;
    calls |= size.calls;
    parts.back().end_task = task + 1;
    parts.back().microseconds = kPerModule + own + (calls ? of_functions : 0);
  }
  return parts;
}

}  // namespace ly::codegen
