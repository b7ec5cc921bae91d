#include "codegen/cpu/link.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/JITLink/COFF_x86_64.h>
#include <llvm/ExecutionEngine/JITLink/ELF_aarch64.h>
#include <llvm/ExecutionEngine/JITLink/ELF_x86_64.h>
#include <llvm/ExecutionEngine/JITLink/MachO_arm64.h>
#include <llvm/ExecutionEngine/JITLink/MachO_x86_64.h>
#include <llvm/ExecutionEngine/JITLink/x86_64.h>
#include <llvm/Object/ObjectFile.h>

#include <algorithm>
#include <map>
#include <memory>

#include "support/error.h"

namespace ly::codegen {
namespace {

namespace jit = llvm::jitlink;
using llvm::orc::ExecutorAddr;

/// UBSan reads the bytes before a function that is called by pointer.
constexpr std::size_t kLeadingBytes = 16;

/// JITLink's own dispatch would bring in the linkers of a dozen other processors.
struct Format {
  llvm::Triple::ObjectFormatType container;
  llvm::Triple::ArchType processor;
  decltype(&jit::createLinkGraphFromELFObject_x86_64) read;
  decltype(&jit::link_ELF_x86_64) link;
};

constexpr Format kFormats[] = {{llvm::Triple::ELF, llvm::Triple::x86_64,
                                jit::createLinkGraphFromELFObject_x86_64, jit::link_ELF_x86_64},
                               {llvm::Triple::ELF, llvm::Triple::aarch64,
                                jit::createLinkGraphFromELFObject_aarch64, jit::link_ELF_aarch64},
                               {llvm::Triple::MachO, llvm::Triple::x86_64,
                                jit::createLinkGraphFromMachOObject_x86_64, jit::link_MachO_x86_64},
                               {llvm::Triple::MachO, llvm::Triple::aarch64,
                                jit::createLinkGraphFromMachOObject_arm64, jit::link_MachO_arm64},
                               {llvm::Triple::COFF, llvm::Triple::x86_64,
                                jit::createLinkGraphFromCOFFObject_x86_64, jit::link_COFF_x86_64}};

template <class T>
T read_or_fail(llvm::Expected<T> read) {
  if (!read) LY_BUG("a kernel's object file is damaged: {}", toString(read.takeError()));
  return std::move(*read);
}

const Format& format_of(llvm::MemoryBufferRef bytes) {
  const auto object = read_or_fail(llvm::object::ObjectFile::createObjectFile(bytes));
  const auto container = object->isMachO()  ? llvm::Triple::MachO
                         : object->isCOFF() ? llvm::Triple::COFF
                                            : llvm::Triple::ELF;
  for (const Format& format : kFormats) {
    if (format.container == container && format.processor == object->getArch()) return format;
  }
  throw Error(ErrorKind::state,
              strf("code in the format {} cannot be loaded", object->getFileFormatName().str()));
}

#if LLVM_VERSION_MAJOR >= 20
llvm::StringRef text_of(const llvm::orc::SymbolStringPtr& name) { return *name; }

std::unique_ptr<jit::LinkGraph> read_graph(const Format& format, llvm::MemoryBufferRef bytes) {
  return read_or_fail(format.read(bytes, std::make_shared<llvm::orc::SymbolStringPool>()));
}
#else
llvm::StringRef text_of(llvm::StringRef name) { return name; }

std::unique_ptr<jit::LinkGraph> read_graph(const Format& format, llvm::MemoryBufferRef bytes) {
  return read_or_fail(format.read(bytes));
}
#endif

/// A call reaches 2 GB. For the other formats JITLink adds the jumps that reach further.
llvm::Error add_far_jumps_to_coff(jit::LinkGraph& graph) {
  std::vector<jit::Edge*> calls;
  for (jit::Block* block : graph.blocks()) {
    for (jit::Edge& edge : block->edges()) {
      if (edge.getTarget().isExternal()) calls.push_back(&edge);
    }
  }
  jit::Section& section = graph.createSection("far_jumps", llvm::orc::MemProt::Read);
  std::map<jit::Symbol*, jit::Symbol*> jumps;
  for (jit::Edge* call : calls) {
    jit::Symbol*& jump = jumps[&call->getTarget()];
    if (jump == nullptr) {
      jump = &jit::x86_64::createAnonymousPointerJumpStub(
          graph, section, jit::x86_64::createAnonymousPointer(graph, section, &call->getTarget()));
    }
    call->setTarget(*jump);
  }
  return llvm::Error::success();
}

/// The block is copied to its pages as a whole, so nothing is left to do for one object.
struct NothingToFinalize final : jit::JITLinkMemoryManager::InFlightAlloc {
  void abandon(OnAbandonedFunction done) override { done(llvm::Error::success()); }
  void finalize(OnFinalizedFunction done) override {
    done(jit::JITLinkMemoryManager::FinalizedAlloc());
  }
};

/// Holds up each object's link where it asks for memory, until all have asked. The size of the
/// block is then known, and so is the address of each function before any object looks for it.
class Linker final : public jit::JITLinkMemoryManager {
 public:
  explicit Linker(FunctionRef<std::uint64_t(const std::string&)> find) : find_(find) {}

  void begin(std::string_view object);
  LinkedCode finish(FunctionRef<std::uint64_t(std::size_t)> place);

  void allocate(const jit::JITLinkDylib*, jit::LinkGraph& graph,
                OnAllocatedFunction resume) override {
    waiting_.push_back({jit::BasicLayout(graph), std::move(resume)});
  }

  void deallocate(std::vector<FinalizedAlloc>, OnDeallocatedFunction done) override {
    done(llvm::Error::success());
  }

 private:
  class Context;

  struct Waiting {
    jit::BasicLayout layout;
    OnAllocatedFunction resume;
  };

  std::string name_in_c(llvm::StringRef symbol) const {
    if (format_->container == llvm::Triple::MachO) symbol.consume_front("_");
    return symbol.str();
  }

  std::uint64_t address_of(const std::string& name) const {
    if (name == "__ImageBase") return start_;  // COFF's tables for unwinding count from it.
    const std::uint64_t own = code_.address_of(name);
    return own != 0 ? own : find_(name);
  }

  /// Calls `visit` with each segment and its offset, and gives the size of the block.
  std::size_t lay_out(FunctionRef<void(jit::BasicLayout::Segment&, std::size_t)> visit);
  void note_functions(jit::LinkGraph& graph);

  // No exception may pass through LLVM.
  void note(llvm::Error failure) { failures_ += toString(std::move(failure)); }
  void check() const {
    if (!failures_.empty()) LY_BUG("a kernel cannot be linked: {}", failures_);
  }

  FunctionRef<std::uint64_t(const std::string&)> find_;
  const Format* format_ = nullptr;
  std::uint64_t start_ = 0;
  LinkedCode code_;
  std::vector<Waiting> waiting_;
  std::string failures_;
};

class Linker::Context final : public jit::JITLinkContext {
 public:
  explicit Context(Linker& linker) : JITLinkContext(nullptr), linker_(linker) {}

  jit::JITLinkMemoryManager& getMemoryManager() override { return linker_; }
  void notifyFailed(llvm::Error failure) override { linker_.note(std::move(failure)); }
  llvm::Error notifyResolved(jit::LinkGraph&) override { return llvm::Error::success(); }
  void notifyFinalized(FinalizedAlloc) override {}

  llvm::Error modifyPassConfig(jit::LinkGraph&, jit::PassConfiguration& passes) override {
    if (linker_.format_->container == llvm::Triple::COFF) {
      passes.PostPrunePasses.emplace_back(add_far_jumps_to_coff);
    }
    return llvm::Error::success();
  }

  void lookup(const LookupMap& wanted,
              std::unique_ptr<jit::JITLinkAsyncLookupContinuation> then) override {
    jit::AsyncLookupResult found;
    for (const auto& entry : wanted) {
      const std::string name = linker_.name_in_c(text_of(entry.first));
      const std::uint64_t address = linker_.address_of(name);
      if (address == 0) {
        return then->run(
            llvm::make_error<jit::JITLinkError>(strf("it calls '{}', which does not exist", name)));
      }
      found[entry.first] = {ExecutorAddr(address), llvm::JITSymbolFlags::Exported};
    }
    then->run(std::move(found));
  }

 private:
  Linker& linker_;
};

void Linker::begin(std::string_view object) {
  const llvm::MemoryBufferRef bytes(object, "kernel");
  format_ = &format_of(bytes);
  format_->link(read_graph(*format_, bytes), std::make_unique<Context>(*this));
  check();
}

std::size_t Linker::lay_out(FunctionRef<void(jit::BasicLayout::Segment&, std::size_t)> visit) {
  std::size_t used = kLeadingBytes;
  for (Waiting& object : waiting_) {
    for (auto& [group, segment] : object.layout.segments()) {
      used = llvm::alignTo(used, segment.Alignment);
      visit(segment, used);
      used += segment.ContentSize + segment.ZeroFillSize;
    }
  }
  return used;
}

void Linker::note_functions(jit::LinkGraph& graph) {
  for (const jit::Symbol* symbol : graph.defined_symbols()) {
    if (!symbol->hasName() || !symbol->isCallable()) continue;
    code_.functions.push_back({name_in_c(text_of(symbol->getName())),
                               symbol->getAddress().getValue(), symbol->getSize()});
  }
}

LinkedCode Linker::finish(FunctionRef<std::uint64_t(std::size_t)> place) {
  code_.bytes.resize(lay_out([](jit::BasicLayout::Segment&, std::size_t) {}));
  start_ = place(code_.bytes.size());
  lay_out([&](jit::BasicLayout::Segment& segment, std::size_t offset) {
    segment.Addr = ExecutorAddr(start_ + offset);
    segment.WorkingMem = code_.bytes.data() + offset;
  });
  for (Waiting& object : waiting_) {
    note(object.layout.apply());
    note_functions(object.layout.getGraph());
  }
  check();
  std::ranges::sort(code_.functions, {}, &LinkedFunction::name);
  for (Waiting& object : waiting_) object.resume(std::make_unique<NothingToFinalize>());
  check();
  return std::move(code_);
}

}  // namespace

std::uint64_t LinkedCode::address_of(std::string_view name) const {
  const auto found = std::ranges::lower_bound(functions, name, {}, &LinkedFunction::name);
  return found != functions.end() && found->name == name ? found->address : 0;
}

LinkedCode link(const std::vector<std::string_view>& objects,
                FunctionRef<std::uint64_t(std::size_t bytes)> place,
                FunctionRef<std::uint64_t(const std::string& name)> find) {
  Linker linker(find);
  for (const std::string_view object : objects) linker.begin(object);
  return linker.finish(place);
}

}  // namespace ly::codegen
