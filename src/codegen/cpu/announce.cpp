#include "codegen/cpu/announce.h"

#include <llvm/BinaryFormat/ELF.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "support/error.h"
#include "support/os/file.h"
#include "support/os/fork.h"
#include "support/os/process.h"

// GDB's "JIT compilation interface", which LLDB has too. A debugger finds these two by name, stops
// at each call of the function, and reads the object file that the descriptor then points to.
extern "C" {

struct JitCodeEntry {
  JitCodeEntry* next;
  JitCodeEntry* previous;
  const char* file;
  std::uint64_t file_bytes;
};

struct JitDescriptor {
  enum Action : std::uint32_t { kNone, kAdded, kRemoved };

  std::uint32_t version;
  Action action;
  JitCodeEntry* relevant;
  JitCodeEntry* first;
};

// Visible, so that they outlast stripping, but never confused with those of another JIT compiler.
#ifdef __ELF__
#define LY_FOR_DEBUGGERS gnu::visibility("protected"), gnu::used
#else
#define LY_FOR_DEBUGGERS gnu::used
#endif

[[LY_FOR_DEBUGGERS]] JitDescriptor __jit_debug_descriptor{1, JitDescriptor::kNone, nullptr,
                                                          nullptr};
[[LY_FOR_DEBUGGERS, gnu::noinline]] void __jit_debug_register_code() {
  asm volatile("" ::: "memory");
}
}

namespace ly::codegen {
namespace {

namespace elf = llvm::ELF;

constexpr const char* kPerfVariable = "LIANGYI_PERF";
constexpr const char* kGdbVariable = "LIANGYI_GDB";

constinit ForkSafeMutex mutex;

bool is_on(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != 0 && std::string_view(value) != "0";
}

/// A map has no notion of time, so what it names is never freed: its addresses would be used again.
struct PerfMap {
  std::string text;
  std::vector<std::shared_ptr<void>> code;

  static PerfMap& get() {
    static auto* const map = [] {
      on_fork(nullptr, nullptr, [] { append(get().text); });
      return new PerfMap;
    }();
    return *map;
  }

  static std::string path() { return strf("/tmp/perf-{}.map", process_id()); }

  /// Python and other JIT compilers append to the same file.
  static bool append(std::string_view lines) {
    const File file(
        path(), File::kAppend | File::kCreate | File::kPrivate | File::kNoLinks | File::kNoWait);
    if (file.is_open() && !file.size_if_trusted()) {
      errno = EPERM;
      return false;
    }
    return file.write_all(lines);
  }
};

void tell_perf(const std::vector<LinkedFunction>& functions, const std::shared_ptr<void>& code) {
  std::string lines;
  for (const auto& [name, address, bytes] : functions) {
    lines += strf("{:x} {:x} {}\n", address, bytes, name);
  }
  const std::lock_guard lock(mutex);
  if (!PerfMap::append(lines)) {
    throw Error(ErrorKind::state, strf("{} is set, but {} cannot be written: {}", kPerfVariable,
                                       PerfMap::path(), std::strerror(errno)));
  }
  PerfMap::get().text += lines;
  PerfMap::get().code.push_back(code);
}

/// An ELF file with only the names of functions that are in memory already.
std::string symbol_file(const std::vector<LinkedFunction>& functions) {
  enum Section : std::uint8_t { kNull, kText, kSymbols, kNames, kSections };
  std::string names(1, '\0');
  const auto add_name = [&](std::string_view name) {
    const auto offset = static_cast<elf::Elf64_Word>(names.size());
    names.append(name).push_back('\0');
    return offset;
  };

  const std::uint64_t start = std::ranges::min(functions, {}, &LinkedFunction::address).address;
  std::uint64_t end = start;
  std::vector<elf::Elf64_Sym> symbols(1);
  for (const auto& [name, address, bytes] : functions) {
    symbols.push_back({add_name(name), 0, elf::STV_DEFAULT, kText, address - start, bytes});
    symbols.back().setBindingAndType(elf::STB_GLOBAL, elf::STT_FUNC);
    end = std::max(end, address + bytes);
  }

  struct {
    elf::Elf64_Ehdr file;
    elf::Elf64_Shdr sections[kSections];
  } headers{};
  const std::size_t symbol_bytes = symbols.size() * sizeof(elf::Elf64_Sym);
  headers.sections[kText] = {.sh_name = add_name(".text"),
                             .sh_type = elf::SHT_NOBITS,
                             .sh_flags = elf::SHF_ALLOC | elf::SHF_EXECINSTR,
                             .sh_addr = start,
                             .sh_size = end - start};
  headers.sections[kSymbols] = {.sh_name = add_name(".symtab"),
                                .sh_type = elf::SHT_SYMTAB,
                                .sh_offset = sizeof headers,
                                .sh_size = symbol_bytes,
                                .sh_link = kNames,
                                .sh_info = 1,  // The first symbol that is global.
                                .sh_entsize = sizeof(elf::Elf64_Sym)};
  headers.sections[kNames] = {.sh_name = add_name(".strtab"),
                              .sh_type = elf::SHT_STRTAB,
                              .sh_offset = sizeof headers + symbol_bytes,
                              .sh_size = names.size()};
  headers.file = {
      .e_ident = {0x7f, 'E', 'L', 'F', elf::ELFCLASS64, elf::ELFDATA2LSB, elf::EV_CURRENT},
      .e_type = elf::ET_REL,
#ifdef __aarch64__
      .e_machine = elf::EM_AARCH64,
#else
      .e_machine = elf::EM_X86_64,
#endif
      .e_version = elf::EV_CURRENT,
      .e_shoff = sizeof headers.file,
      .e_ehsize = sizeof headers.file,
      .e_shentsize = sizeof(elf::Elf64_Shdr),
      .e_shnum = kSections,
      .e_shstrndx = kNames};
  return std::string(reinterpret_cast<const char*>(&headers), sizeof headers)
      .append(reinterpret_cast<const char*>(symbols.data()), symbol_bytes)
      .append(names);
}

/// Keeps code known to a debugger for as long as it lives.
class DebuggerEntry {
 public:
  DebuggerEntry(std::string file, std::shared_ptr<void> code)
      : file_(std::move(file)), code_(std::move(code)) {
    const std::lock_guard lock(mutex);
    entry_ = {__jit_debug_descriptor.first, nullptr, file_.data(), file_.size()};
    if (entry_.next != nullptr) entry_.next->previous = &entry_;
    __jit_debug_descriptor.first = &entry_;
    notify(JitDescriptor::kAdded);
  }

  ~DebuggerEntry() {
    const std::lock_guard lock(mutex);
    (entry_.previous != nullptr ? entry_.previous->next : __jit_debug_descriptor.first) =
        entry_.next;
    if (entry_.next != nullptr) entry_.next->previous = entry_.previous;
    notify(JitDescriptor::kRemoved);
  }

  DebuggerEntry(const DebuggerEntry&) = delete;
  DebuggerEntry& operator=(const DebuggerEntry&) = delete;

 private:
  void notify(JitDescriptor::Action action) {
    __jit_debug_descriptor.action = action;
    __jit_debug_descriptor.relevant = &entry_;
    __jit_debug_register_code();
  }

  std::string file_;
  std::shared_ptr<void> code_;
  JitCodeEntry entry_{};
};

}  // namespace

bool should_announce() { return is_on(kPerfVariable) || is_on(kGdbVariable); }

std::shared_ptr<void> announce(const std::vector<LinkedFunction>& functions,
                               std::shared_ptr<void> code) {
  if (is_on(kPerfVariable)) tell_perf(functions, code);
  if (!is_on(kGdbVariable) || functions.empty()) return code;
  return std::make_shared<DebuggerEntry>(symbol_file(functions), std::move(code));
}

}  // namespace ly::codegen
