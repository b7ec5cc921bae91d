#pragma once

namespace ly::codegen {

/// Registers the processors that we compile for. Any thread may call it, any number of times.
void initialize_llvm();

}  // namespace ly::codegen
