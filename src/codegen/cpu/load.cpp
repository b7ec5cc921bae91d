#include <algorithm>
#include <bit>
#include <map>
#include <memory>

#include "codegen/cpu/announce.h"
#include "codegen/cpu/compile.h"
#include "codegen/cpu/link.h"
#include "codegen/cpu/shards.h"
#include "codegen/llvm/symbols.h"
#include "support/error.h"
#include "support/os/code_pages.h"
#include "support/os/library.h"
#include "support/os/pages.h"

namespace ly::codegen {
namespace {

// LLVM passes a half in the low bits of a float's register. Not every C++ compiler does.
float extend_half(float half) {
  return static_cast<float>(real_value(Scalar::f16, std::bit_cast<std::uint32_t>(half) & 0xffffU));
}

float truncate_double(double x) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits_of_real(Scalar::f16, x)));
}

float truncate_float(float x) { return truncate_double(x); }

/// Older x86 processors call the C library for rounding, and these for half floats.
std::uint64_t find_function(const std::string& name) {
#ifndef __APPLE__  // Its system library has them, with another convention.
  if (name == "__extendhfsf2") return reinterpret_cast<std::uintptr_t>(&extend_half);
  if (name == "__truncsfhf2") return reinterpret_cast<std::uintptr_t>(&truncate_float);
  if (name == "__truncdfhf2") return reinterpret_cast<std::uintptr_t>(&truncate_double);
#endif
  // MinGW's name for a function that Windows itself has.
  if (name == "___chkstk_ms") return find_function("__chkstk");
  return reinterpret_cast<std::uintptr_t>(find_symbol_in_process(name.c_str()));
}

/// Such as `step::run1_line12`, since the symbols of all kernels are alike.
std::vector<LinkedFunction> with_public_names(std::vector<LinkedFunction> functions,
                                              const KernelInfo& info) {
  std::map<std::string, int> lines;
  for (std::size_t task = 0; task < info.tasks.size(); ++task) {
    lines[run_symbol(task)] = lines[measure_symbol(task)] = info.tasks[task].where.line;
  }
  std::string kernel = info.name;
  std::ranges::replace_if(kernel, [](unsigned char c) { return c <= ' '; }, '_');
  for (LinkedFunction& function : functions) {
    const int line = lines[function.name];
    function.name = strf("{}::{}{}", kernel, function.name, line > 0 ? strf("_line{}", line) : "");
  }
  return functions;
}

}  // namespace

runtime::CompiledKernel load(const KernelImage& image) {
  runtime::CompiledKernel kernel =
      load(image.object, {.end_task = image.info.tasks.size()}, image.info);
  kernel.info = image.info;
  return kernel;
}

runtime::CompiledKernel load(const std::string& file, const Part& part, const KernelInfo& info) {
  std::shared_ptr<std::byte> pages;
  const auto place = [&](std::size_t bytes) -> std::uint64_t {
    std::byte* const start = map_code_pages(bytes);
    if (start == nullptr) {
      throw Error(ErrorKind::memory, "there is no memory left for a kernel's code");
    }
    pages.reset(start, [bytes](std::byte* mapped) { unmap_pages(mapped, bytes); });
    return reinterpret_cast<std::uintptr_t>(start);
  };
  const LinkedCode code =
      link(split_objects(file), place, [](const std::string& name) { return find_function(name); });
  if (!publish_code(pages.get(), code.bytes)) {
    throw Error(ErrorKind::state, "the system does not let this process run generated code");
  }

  runtime::CompiledKernel kernel{.info = {}, .entries = {}, .code = pages};
  if (should_announce()) kernel.code = announce(with_public_names(code.functions, info), pages);
  for (std::size_t task = part.first_task; task < part.end_task; ++task) {
    const std::uint64_t run = code.address_of(run_symbol(task));
    LY_ASSERT(run != 0);
    kernel.entries.push_back(
        {reinterpret_cast<RunFunction>(run),
         reinterpret_cast<MeasureFunction>(code.address_of(measure_symbol(task)))});
  }
  return kernel;
}

}  // namespace ly::codegen
