#include "codegen/source/system_compiler.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/BinaryFormat/Magic.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include "support/error.h"
#include "support/os/file.h"
#include "support/os/process.h"

namespace ly::codegen {
namespace {

namespace fs = std::filesystem;

std::string contents_of(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return std::move(text).str();
}

class TemporaryFolder {
 public:
  TemporaryFolder() : path_((fs::absolute(temporary_folder()) / "liangyi-cc-").string()) {
    if (!make_unique_folder(path_)) {
      throw Error(ErrorKind::state,
                  strf("cannot make a folder in {} for the C compiler: {}",
                       fs::path(path_).parent_path().string(), std::strerror(errno)));
    }
  }
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  std::string operator/(std::string_view name) const { return (fs::path(path_) / name).string(); }

 private:
  std::string path_;
};

}  // namespace

std::string find_c_compiler() {
  if (const char* chosen = std::getenv("LIANGYI_CC"); chosen != nullptr && *chosen != 0) {
    if (std::string path = find_program(chosen); !path.empty()) return path;
    throw Error(ErrorKind::state, strf("LIANGYI_CC is '{}', which is not a program", chosen));
  }
  for (const char* name : {"cc", "gcc", "clang"}) {
    if (std::string path = find_program(name); !path.empty()) return path;
  }
  throw Error(ErrorKind::state,
              "none of cc, gcc and clang is on the PATH; install one, or name it in LIANGYI_CC");
}

std::string c_compiler_problem() {
  try {
    find_c_compiler();
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

std::string describe_c_compiler(const std::string& compiler) {
  std::error_code ignored;
  return strf("{} {} {}", compiler, fs::file_size(compiler, ignored),
              fs::last_write_time(compiler, ignored).time_since_epoch().count());
}

std::string compile_c(const std::string& compiler, const std::string& source) {
  const TemporaryFolder folder;
  const std::string input = folder / "kernel.c";
  const std::string output = folder / "kernel.o";
  if (!(std::ofstream(input) << source << std::flush)) {
    throw Error(ErrorKind::state, strf("cannot write {}: {}", input, std::strerror(errno)));
  }
  std::vector<std::string> command = {
      compiler, "-std=c99", "-O3", "-ffp-contract=off", "-fno-math-errno",
      // Arguments of different types may overlap, and running out of stack must fault at its end.
      "-fno-strict-aliasing", "-fstack-clash-protection",
      // The object is loaded on its own, without the compiler's support library.
      "-fPIC", "-fno-stack-protector", "-fno-asynchronous-unwind-tables", "-w", "-c", input, "-o",
      output};
#ifdef __aarch64__
  command.insert(command.end(), {"-mcpu=native", "-mno-outline-atomics"});
#else
  command.emplace_back("-march=native");
#endif
  const ProgramOutcome outcome = run_program(std::move(command), folder / "log");
  if (outcome.start_error) {
    throw Error(ErrorKind::state, strf("cannot start the C compiler {}: {}", compiler,
                                       outcome.start_error.message()));
  }
  std::string object = outcome.has_failed ? "" : contents_of(output);
  const llvm::file_magic kind = llvm::identify_magic(object);
  if (kind != llvm::file_magic::elf_relocatable && kind != llvm::file_magic::macho_object &&
      kind != llvm::file_magic::coff_object) {
    constexpr std::size_t kLongestComplaint = 2000;
    throw Error(ErrorKind::compilation,
                strf("the C compiler {} made no object file:\n{}", compiler,
                     contents_of(folder / "log").substr(0, kLongestComplaint)));
  }
  return object;
}

}  // namespace ly::codegen
