// Whatever happens to the cache's files, a kernel gives the right answer.

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>

#include "codegen/grid.h"
#include "driver/code_cache.h"
#include "driver/encoding.h"
#include "ir/text.h"
#include "mutator.h"
#include "support/format.h"

namespace ly::driver {
namespace {

namespace fs = std::filesystem;

constexpr int kLength = 21;
constexpr int kKernels = 2;

/// Fills an array with multiples of `factor`. It has a message and remarks, for the image to hold.
ir::Kernel multiples(int factor) {
  return ir::parse(strf(R"(kernel multiples frontend slots 3
array @x i32 $2 [{0} by 1]
message fail "negative: " i32 "%d"
{{
  parallel 0:i32, {0}:i32 !4 {{ (%i: i32)
    %old = load i32 @x %i !5
    %bad = lt u1 %old, 0:i32
    if %bad {{ fail %old }} {{}}
    %new = mul i32 %i, {1}:i32
    store @x %i, %new !6
  }}
}})",
                        kLength, factor));
}

std::array<int, kLength> run(const codegen::KernelImage& image) {
  const runtime::CompiledKernel kernel = codegen::load(image);
  std::array<int, kLength> x{};
  const std::uint64_t slots[] = {0, 0, reinterpret_cast<std::uintptr_t>(x.data())};
  std::array<std::int64_t, kMeasureHeader> measured{};
  kernel.entries.at(0).measure(slots, nullptr, measured.data());
  kernel.entries.at(0).run(slots, nullptr, 0, measured[kMeasureUnits]);
  return x;
}

std::string contents_of(const fs::path& file) {
  std::ostringstream contents;
  if (std::error_code loops; fs::is_regular_file(file, loops)) {
    contents << std::ifstream(file, std::ios::binary).rdbuf();
  }
  return contents.str();
}

class CacheFuzz : public ::testing::Test {
 protected:
  ~CacheFuzz() override { fs::remove_all(parent); }

  /// Edits one of the cache's files, or puts something else in its place.
  void damage(testing::Mutator& random) const {
    std::vector<fs::path> files(fs::directory_iterator(cache.folder()), {});
    std::ranges::sort(files);
    const fs::path file = random.one_of(files);
    const fs::path other = random.one_of(files);
    std::string bytes = contents_of(random.below(8) == 0 ? other : file);
    fs::remove(file);
    switch (random.below(16)) {
      case 0: mkfifo(file.c_str(), S_IRWXU); break;
      case 1: fs::create_symlink(other.filename(), file); break;
      case 2: break;
      default:
        while (random.below(8) > 2) random.edit_bytes(bytes);
        std::ofstream(file, std::ios::binary) << bytes;
    }
  }

  const fs::path parent = fs::temp_directory_path() / ("liangyi-fuzz-" + std::to_string(getpid()));
  const runtime::DiskCache cache{parent, {}};
  const CodeCache code{cache};
  Lines lines;
};

TEST_F(CacheFuzz, DamagedFilesAreCompiledAgain) {
  std::array<codegen::KernelImage, kKernels> images;
  for (int k = 0; k < kKernels; ++k) images[k] = codegen::compile_for_cpu(multiples(k + 2), {});
  const unsigned rounds = testing::fuzz_rounds(500);
  unsigned misses = 0;
  for (unsigned seed = 0; seed < rounds; ++seed) {
    for (int k = 0; k < kKernels; ++k) {
      const std::optional<std::string> stored = code.load(std::to_string(k));
      if (!stored) {
        ++misses;
        code.store(std::to_string(k), encode(images[k], lines));
        continue;
      }
      const codegen::KernelImage found =
          decode_image(*stored, lines).value_or(codegen::KernelImage());
      ASSERT_EQ(encode(found, lines), encode(images[k], lines)) << "seed " << seed;
      ASSERT_EQ(run(found).back(), (kLength - 1) * (k + 2)) << "seed " << seed;
    }
    testing::Mutator random(seed);
    damage(random);
  }
  std::cout << strf("{} changes to files: {} kernels compiled again\n", rounds, misses);
  EXPECT_GT(misses, rounds / 4);
  EXPECT_LE(misses, rounds + kKernels);
}

// The checksum keeps damage from the decoder, so this hands it over directly.
TEST(ImageFuzz, EditedBytesAreRefusedOrReadExactly) {
  std::vector<std::string> samples;
  Lines lines;
  for (codegen::KernelImage image :
       {codegen::compile_for_cpu(multiples(2), {}),
        codegen::compile_for_grid(multiples(2), {.target = {.version = 75}})}) {
    image.object.resize(16);  // Most edits would otherwise land here.
    samples.push_back(encode(image, lines));
  }
  const unsigned rounds = testing::fuzz_rounds(10000);
  unsigned accepted = 0;
  for (unsigned seed = 0; seed < rounds; ++seed) {
    testing::Mutator random(seed);
    std::string bytes = random.one_of(samples);
    do random.edit_bytes(bytes);
    while (random.below(3) == 0);
    if (const std::optional<codegen::KernelImage> image = decode_image(bytes, lines)) {
      ++accepted;
      ASSERT_EQ(encode(*image, lines), bytes) << "seed " << seed;
    }
  }
  std::cout << strf("{} images: {} still well formed\n", rounds, accepted);
  EXPECT_GT(accepted, rounds / 20);
  EXPECT_LT(accepted, rounds / 2);
}

TEST(Encoding, AKernelIsReadBackWithTheLinesThatItIsGiven) {
  Lines lines;
  const std::string bytes = encode(multiples(2), lines);
  Lines moved;
  for (const auto& [file, line] : lines.all()) moved.number_of({file, line == 0 ? 0 : line + 10});
  const ir::Kernel read = decode_kernel(bytes, moved).value_or(ir::Kernel());
  EXPECT_EQ(ir::print(read, {.lines = false}), ir::print(multiples(2), {.lines = false}));
  EXPECT_EQ(read.where(read[read.body.body.at(0)]).line, 14);
  Lines again;
  EXPECT_EQ(encode(read, again), bytes);
}

}  // namespace
}  // namespace ly::driver
