#pragma once

// The functions of one large part, shared out so that several threads can compile it.

#include <string>
#include <string_view>
#include <vector>

#include "codegen/cpu/compile.h"

namespace ly::codegen {

struct Shard {
  int number = 0;
  int count = 1;
};

/// An object file with this shard's functions, which may call those of the others.
std::string compile_shard(const ir::Kernel& kernel, const Part& part, Shard shard,
                          const CpuOptions& options);

/// The object files of all shards as one, which `load` takes.
std::string join_objects(const std::vector<std::string>& objects);
/// The reverse. A plain object file gives itself.
std::vector<std::string_view> split_objects(std::string_view joined);

}  // namespace ly::codegen
