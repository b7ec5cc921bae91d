#pragma once

#include <string>

namespace ly::codegen {

/// The path of the C compiler: `LIANGYI_CC` if that is set, and otherwise the first of `cc`, `gcc`
/// and `clang` on the `PATH`. Throws `Error`, of kind `state`, if there is none.
std::string find_c_compiler();

/// Why `find_c_compiler` would throw; empty if it would not.
std::string c_compiler_problem();

/// Tells one compiler from another, and from itself after an upgrade.
std::string describe_c_compiler(const std::string& compiler);

/// Builds the output of `write_c` into a relocatable object file for this processor. Throws `Error`
/// with the compiler's own complaint.
std::string compile_c(const std::string& compiler, const std::string& source);

}  // namespace ly::codegen
