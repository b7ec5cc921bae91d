#pragma once

// Object files to one block of code, through LLVM's JITLink. It takes ELF and Mach-O for x86-64 and
// AArch64, and COFF for x86-64, whatever the host is.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/function_ref.h"

namespace ly::codegen {

struct LinkedFunction {
  std::string name;  ///< As in C, with no prefix of the format's.
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
};

/// Generated code changes no data of its own, so its constants share its pages.
struct LinkedCode {
  std::string bytes;
  std::vector<LinkedFunction> functions;  ///< Sorted by name.

  /// 0 if there is no such function.
  std::uint64_t address_of(std::string_view name) const;
};

/// The objects may call each other. `place` says once at which page so many bytes will run.
/// `find` gives the address of any other function, however far away, or 0.
LinkedCode link(const std::vector<std::string_view>& objects,
                FunctionRef<std::uint64_t(std::size_t bytes)> place,
                FunctionRef<std::uint64_t(const std::string& name)> find);

}  // namespace ly::codegen
