#pragma once

// This process, and the programs that it runs.

#include <string>
#include <system_error>
#include <vector>

namespace ly {

/// Those of `main` after the first, in UTF-8.
std::vector<std::string> program_arguments(int count, char** arguments);
int process_id();
bool stderr_is_terminal();
/// Makes a write to a pipe that nobody reads fail, and not end the process.
void ignore_broken_pipes();

/// The absolute path of a program, given its path or its name on the PATH; empty if there is none.
std::string find_program(const std::string& name);

struct ProgramOutcome {
  std::error_code start_error;
  bool has_failed = false;  ///< Stays false in a process that does not learn how its children end.
};

/// Runs a command, with no shell, and sends all its output to the file `log`.
ProgramOutcome run_program(std::vector<std::string> command, const std::string& log);

}  // namespace ly
