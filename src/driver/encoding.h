#pragma once

// Kernels and images as bytes that only this build of the compiler can read. The bytes name a line
// of the program by its number in a table that is kept apart, so they stay the same when it moves.

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "codegen/cpu/compile.h"

namespace ly::driver {

/// Lines of the program, in the order of their first mention. Number 0 is the unknown one.
class Lines {
 public:
  using Line = std::pair<std::string, int>;  ///< With its file.

  Lines() { number_of({}); }

  /// Adds the line if it is new.
  std::size_t number_of(Line line);
  const std::vector<Line>& all() const { return all_; }

 private:
  std::vector<Line> all_;
  std::map<Line, std::size_t> numbers_;
};

std::string encode(const ir::Kernel& kernel, Lines& lines);
std::string encode(const codegen::KernelImage& image, Lines& lines);

// Nothing, unless the bytes have that form. They cannot tell whether the code is intact.
std::optional<ir::Kernel> decode_kernel(std::string_view bytes, const Lines& lines);
std::optional<codegen::KernelImage> decode_image(std::string_view bytes, const Lines& lines);

/// 32 hexadecimal digits.
std::string digest_of(std::string_view bytes);

}  // namespace ly::driver
