#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "codegen/cpu/code_map.h"
#include "runtime/executor.h"

namespace ly::driver {

/// What machine code was made from.
struct CodeMap {
  std::shared_ptr<const ir::Kernel> deep;
  std::vector<codegen::CodeSpan> spans;
};

/// The executable of a variant that is compiled for a profile.
class SampledCode : public runtime::Executable {
 public:
  SampledCode(runtime::CompiledKernel kernel, bool flush_denormals, std::int64_t cache_bytes,
              CodeMap map);

  const ir::Kernel& deep() const { return *map_.deep; }
  const ir::Inst& task(std::size_t number) const { return deep()[deep().body.body[number]]; }
  /// The location to blame for a sample at this address, unless other code is there.
  std::optional<std::uint32_t> location_at(std::uintptr_t address) const;

 private:
  ir::Value instruction_at(std::uintptr_t address) const;

  CodeMap map_;
  ir::ValueMap<const ir::Block*> blocks_;
};

}  // namespace ly::driver
