
#include <llvm/ExecutionEngine/RTDyldMemoryManager.h>
#include <llvm/ExecutionEngine/RuntimeDyld.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/Memory.h>

#include <memory>
#include <vector>

#include "codegen/cpu/compile.h"
#include "codegen/cpu/shards.h"
#include "codegen/llvm/symbols.h"
#include "support/error.h"
#include "support/os/library.h"

namespace ly::codegen {
namespace {

float extend_half(_Float16 x) { return static_cast<float>(x); }
_Float16 truncate_float(float x) { return static_cast<_Float16>(x); }
_Float16 truncate_double(double x) { return static_cast<_Float16>(x); }

/// Keeps a kernel's sections in one mapping, so that they stay within reach of each other.
class CodeMemory : public llvm::RTDyldMemoryManager {
 public:
  /// Sections take no more than their files, and a stub no more than its relocation. The rest is
  /// for alignment, and costs nothing until it is touched.
  explicit CodeMemory(std::size_t file_bytes) {
    constexpr std::size_t kSlack = 1024;
    std::error_code failure;
    block_ = llvm::sys::OwningMemoryBlock(llvm::sys::Memory::allocateMappedMemory(
        2 * file_bytes + kSlack, nullptr, llvm::sys::Memory::MF_READ | llvm::sys::Memory::MF_WRITE,
        failure));
    if (failure) throw Error(ErrorKind::memory, "there is no memory left for a kernel's code");
  }

  std::uint8_t* allocateCodeSection(uintptr_t size, unsigned alignment, unsigned,
                                    llvm::StringRef) override {
    const std::size_t start = llvm::alignTo(used_, std::max(alignment, 16U));
    used_ = start + size;
    LY_ASSERT(used_ <= block_.allocatedSize());
    return static_cast<std::uint8_t*>(block_.base()) + start;
  }

  // Generated code has constants, and no data that it changes.
  std::uint8_t* allocateDataSection(uintptr_t size, unsigned alignment, unsigned number,
                                    llvm::StringRef name, bool) override {
    return allocateCodeSection(size, alignment, number, name);
  }

  bool finalizeMemory(std::string*) override {
    return static_cast<bool>(llvm::sys::Memory::protectMappedMemory(
        block_.getMemoryBlock(), llvm::sys::Memory::MF_READ | llvm::sys::Memory::MF_EXEC));
  }

  void registerEHFrames(std::uint8_t*, std::uint64_t, std::size_t) override {}

  // Older processors call the C library for rounding, and these for half floats.
  std::uint64_t getSymbolAddress(const std::string& name) override {
    if (name == "__extendhfsf2") return reinterpret_cast<std::uintptr_t>(&extend_half);
    if (name == "__truncsfhf2") return reinterpret_cast<std::uintptr_t>(&truncate_float);
    if (name == "__truncdfhf2") return reinterpret_cast<std::uintptr_t>(&truncate_double);
    void* address = find_symbol_in_process(name.c_str());
    if (address == nullptr) LY_BUG("generated code calls '{}', which does not exist", name);
    return reinterpret_cast<std::uintptr_t>(address);
  }

 private:
  llvm::sys::OwningMemoryBlock block_;
  std::size_t used_ = 16;  // UBSan reads the bytes before a function that is called by pointer.
};

}  // namespace

runtime::CompiledKernel load(const KernelImage& image) {
  runtime::CompiledKernel kernel = load(image.object, {.end_task = image.info.tasks.size()});
  kernel.info = image.info;
  return kernel;
}

runtime::CompiledKernel load(const std::string& file, const Part& part) {
  auto memory = std::make_shared<CodeMemory>(file.size());
  llvm::RuntimeDyld linker(*memory, *memory);
  std::vector<std::unique_ptr<llvm::object::ObjectFile>> objects;
  for (const std::string_view bytes : split_objects(file)) {
    auto object = llvm::object::ObjectFile::createObjectFile({bytes, "kernel"});
    if (!object) LY_BUG("a kernel's object file is damaged: {}", toString(object.takeError()));
    linker.loadObject(*objects.emplace_back(std::move(*object)));
  }
  if (!linker.hasError()) linker.resolveRelocations();
  if (linker.hasError()) LY_BUG("a kernel cannot be linked: {}", linker.getErrorString().str());
  if (memory->finalizeMemory(nullptr)) {
    throw Error(ErrorKind::state, "the system does not let this process run generated code");
  }

  runtime::CompiledKernel kernel{.info = {}, .entries = {}, .code = memory};
  for (std::size_t task = part.first_task; task < part.end_task; ++task) {
    void* run = linker.getSymbolLocalAddress(run_symbol(task));
    void* measure = linker.getSymbolLocalAddress(measure_symbol(task));
    LY_ASSERT(run != nullptr);
    kernel.entries.push_back(
        {reinterpret_cast<RunFunction>(run), reinterpret_cast<MeasureFunction>(measure)});
  }
  return kernel;
}

}  // namespace ly::codegen
