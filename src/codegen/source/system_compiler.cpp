#include "codegen/source/system_compiler.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include "support/error.h"

namespace ly::codegen {
namespace {

namespace fs = std::filesystem;

bool is_program(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

std::string locate(const std::string& program) {
  if (program.find('/') != std::string::npos) {
    return is_program(program) ? fs::absolute(program).string() : "";
  }
  const char* folders = std::getenv("PATH");
  std::istringstream list(folders != nullptr ? folders : "");
  for (std::string folder; std::getline(list, folder, ':');) {
    const fs::path path = fs::path(folder) / program;
    if (path.is_absolute() && is_program(path)) return path;
  }
  return {};
}

std::string contents_of(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return std::move(text).str();
}

class TemporaryFolder {
 public:
  TemporaryFolder() {
    const char* parent = std::getenv("TMPDIR");
    path_ = fs::absolute(parent != nullptr && *parent != 0 ? parent : "/tmp") / "liangyi-cc-XXXXXX";
    if (mkdtemp(path_.data()) == nullptr) {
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

  std::string operator/(std::string_view name) const { return fs::path(path_) / name; }

 private:
  std::string path_;
};

/// Runs a command, with no shell, and sends its output to the file `log`. False if it failed.
bool run(std::vector<std::string> command, const std::string& log) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int problem = posix_spawn(&child, words[0], &files, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (problem != 0) {
    throw Error(ErrorKind::state,
                strf("cannot start the C compiler {}: {}", command[0], std::strerror(problem)));
  }
  // A process that ignores SIGCHLD learns no status, and the missing output then tells.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

}  // namespace

std::string find_c_compiler() {
  if (const char* chosen = std::getenv("LIANGYI_CC"); chosen != nullptr && *chosen != 0) {
    if (std::string path = locate(chosen); !path.empty()) return path;
    throw Error(ErrorKind::state, strf("LIANGYI_CC is '{}', which is not a program", chosen));
  }
  for (const char* name : {"cc", "gcc", "clang"}) {
    if (std::string path = locate(name); !path.empty()) return path;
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
  struct stat file{};
  stat(compiler.c_str(), &file);
  return strf("{} {} {}", compiler, file.st_size, file.st_mtime);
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
  std::string object = run(command, folder / "log") ? contents_of(output) : "";
  if (!object.starts_with("\177ELF")) {
    constexpr std::size_t kLongestComplaint = 2000;
    throw Error(ErrorKind::compilation,
                strf("the C compiler {} made no object file:\n{}", compiler,
                     contents_of(folder / "log").substr(0, kLongestComplaint)));
  }
  return object;
}

}  // namespace ly::codegen
