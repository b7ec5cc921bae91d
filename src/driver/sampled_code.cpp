#include "driver/sampled_code.h"

#include <algorithm>
#include <utility>

namespace ly::driver {

SampledCode::SampledCode(runtime::CompiledKernel kernel, bool flush_denormals,
                         std::int64_t cache_bytes, CodeMap map)
    : Executable(std::move(kernel), flush_denormals, cache_bytes),
      map_(std::move(map)),
      blocks_(deep()) {
  // A part may begin where another ends, and then wins.
  std::ranges::sort(map_.spans, {}, [](const codegen::CodeSpan& span) {
    return std::pair(span.begin, span.instruction);
  });
  const auto note = [this](const ir::Block& block) {
    for (const ir::Value v : block.body) blocks_[v] = &block;
  };
  for (const ir::Function& function : deep().functions) note(function.body);
  ir::walk(deep(),
           [&](ir::Value, const ir::Inst& inst) { std::ranges::for_each(inst.regions, note); });
}

ir::Value SampledCode::instruction_at(std::uintptr_t address) const {
  const auto after = std::ranges::upper_bound(map_.spans, address, {}, &codegen::CodeSpan::begin);
  return after == map_.spans.begin() ? ir::Value{} : std::prev(after)->instruction;
}

// An interrupt waits for the instruction that holds the processor up, so that one lies just before
// the address, unless a jump led there.
std::optional<std::uint32_t> SampledCode::location_at(std::uintptr_t address) const {
  const ir::Value next = instruction_at(address);
  if (!next) return std::nullopt;
  const ir::Value before = instruction_at(address - 1);
  return deep()[before && blocks_[before] == blocks_[next] ? before : next].location;
}

}  // namespace ly::driver
