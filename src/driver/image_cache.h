#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "driver/options.h"
#include "runtime/disk_cache.h"

namespace ly::driver {

/// An image as bytes that only this build of the compiler can read.
std::string encode(const codegen::KernelImage& image);
/// Nothing, unless the bytes have that form. It cannot tell whether the machine code is intact.
std::optional<codegen::KernelImage> decode(std::string_view bytes);

/// Makes a program look for compiled kernels in `cache`, and store new ones there.
void use_disk_cache(Hooks& hooks, runtime::DiskCache cache);

}  // namespace ly::driver
