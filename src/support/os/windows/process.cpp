#include "support/os/process.h"

#include <filesystem>
#include <sstream>

#include "support/os/windows/system.h"
// It needs the system's header first.
#include <shellapi.h>

namespace ly {
namespace {

namespace fs = std::filesystem;

/// Only an .exe will do: the arguments of a script would pass through a shell.
std::string program_at(fs::path path) {
  if (_wcsicmp(path.extension().c_str(), L".exe") != 0) path += L".exe";
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) ? narrow(fs::absolute(path).native()) : "";
}

/// As the C library of the program will take it apart: backslashes are plain except before a quote.
std::wstring quoted(const std::wstring& word) {
  std::wstring text = L"\"";
  std::size_t backslashes = 0;
  for (const wchar_t c : word) {
    if (c == L'"') text.append(backslashes + 1, L'\\');
    backslashes = c == L'\\' ? backslashes + 1 : 0;
    text += c;
  }
  return text.append(backslashes, L'\\') + L'"';
}

ProgramOutcome failure_to_start() {
  return {{static_cast<int>(GetLastError()), std::system_category()}, true};
}

}  // namespace

// Those of `main` have lost what the user's code page cannot hold.
std::vector<std::string> program_arguments(int, char**) {
  int count = 0;
  wchar_t** const words = CommandLineToArgvW(GetCommandLineW(), &count);
  std::vector<std::string> arguments;
  for (int k = 1; k < count; ++k) arguments.push_back(narrow(words[k]));
  LocalFree(static_cast<void*>(words));
  return arguments;
}

int process_id() { return static_cast<int>(GetCurrentProcessId()); }

bool stderr_is_terminal() {
  DWORD mode = 0;
  return GetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), &mode) != 0;
}

// Such a write only ever fails.
void ignore_broken_pipes() {}

std::string find_program(const std::string& name) {
  if (name.find_first_of("/\\") != std::string::npos) return program_at(widen(name));
  std::wistringstream list(environment_variable(L"PATH"));
  for (std::wstring folder; std::getline(list, folder, L';');) {
    std::erase(folder, L'"');
    const fs::path path = fs::path(folder) / widen(name);
    if (std::string found = path.is_absolute() ? program_at(path) : ""; !found.empty())
      return found;
  }
  return {};
}

ProgramOutcome run_program(std::vector<std::string> command, const std::string& log) {
  std::wstring line;
  for (const std::string& word : command) line += (line.empty() ? L"" : L" ") + quoted(widen(word));
  SECURITY_ATTRIBUTES inherited{.nLength = sizeof inherited, .bInheritHandle = TRUE};
  HANDLE output =
      CreateFileW(widen(log).c_str(), GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_DELETE,
                  &inherited, CREATE_ALWAYS, FILE_ATTRIBUTE_NORMAL, nullptr);
  if (output == INVALID_HANDLE_VALUE) return failure_to_start();
  const OwnedHandle closer(output);

  // It inherits that file alone, and not what other threads have open for their children.
  SIZE_T bytes = 0;
  InitializeProcThreadAttributeList(nullptr, 1, 0, &bytes);
  std::vector<std::byte> attributes(bytes);
  STARTUPINFOEXW start{
      .StartupInfo = {.cb = sizeof start,
                      .dwFlags = STARTF_USESTDHANDLES,
                      .hStdOutput = output,
                      .hStdError = output},
      .lpAttributeList = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(attributes.data())};
  InitializeProcThreadAttributeList(start.lpAttributeList, 1, 0, &bytes);
  UpdateProcThreadAttribute(start.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                            static_cast<void*>(&output), sizeof output, nullptr, nullptr);
  PROCESS_INFORMATION child{};
  const bool has_started =
      CreateProcessW(widen(command.front()).c_str(), line.data(), nullptr, nullptr, TRUE,
                     EXTENDED_STARTUPINFO_PRESENT | CREATE_NO_WINDOW, nullptr, nullptr,
                     &start.StartupInfo, &child) != 0;
  const ProgramOutcome outcome = has_started ? ProgramOutcome{} : failure_to_start();
  DeleteProcThreadAttributeList(start.lpAttributeList);
  if (!has_started) return outcome;

  const OwnedHandle process(child.hProcess);
  const OwnedHandle thread(child.hThread);
  WaitForSingleObject(child.hProcess, INFINITE);
  DWORD status = 0;
  return {{}, GetExitCodeProcess(child.hProcess, &status) == 0 || status != 0};
}

}  // namespace ly
