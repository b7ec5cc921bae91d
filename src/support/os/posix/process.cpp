#include "support/os/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#ifdef __APPLE__
#include <crt_externs.h>
#define environ (*_NSGetEnviron())  // A shared library cannot name the variable.
#endif

namespace ly {
namespace {

namespace fs = std::filesystem;

bool is_program(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

}  // namespace

std::vector<std::string> program_arguments(int count, char** arguments) {
  return {arguments + 1, arguments + count};
}

int process_id() { return getpid(); }

bool stderr_is_terminal() { return isatty(STDERR_FILENO) != 0; }

void ignore_broken_pipes() { std::signal(SIGPIPE, SIG_IGN); }

std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos)
    return is_program(name) ? fs::absolute(name).string() : "";
  const char* folders = std::getenv("PATH");
  std::istringstream list(folders != nullptr ? folders : "");
  for (std::string folder; std::getline(list, folder, ':');) {
    const fs::path path = fs::path(folder) / name;
    if (path.is_absolute() && is_program(path)) return path;
  }
  return {};
}

ProgramOutcome run_program(std::vector<std::string> command, const std::string& log) {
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
  if (problem != 0) return {{problem, std::generic_category()}, true};
  int status = 0;  // Stays so if SIGCHLD is ignored.
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return {{}, status != 0};
}

}  // namespace ly
