#include "codegen/llvm/machines.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/IR/DiagnosticHandler.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>

#include <algorithm>
#include <mutex>
#include <vector>

#include "codegen/llvm/targets.h"
#include "support/error.h"
#include "support/os/fork.h"

namespace ly::codegen {
namespace {

constexpr std::size_t kMostIdle = 64;

struct IdleMachines {
  ForkSafeMutex mutex;
  std::vector<std::unique_ptr<llvm::TargetMachine>> all;  // The latest last.
};

IdleMachines& idle() {
  static IdleMachines& machines = *new IdleMachines;  // A thread may compile during the exit.
  return machines;
}

std::unique_ptr<llvm::TargetMachine> take_idle(const Cpu& cpu) {
  const std::lock_guard lock(idle().mutex);
  auto& all = idle().all;
  const auto found = std::find_if(all.rbegin(), all.rend(), [&](const auto& machine) {
    return machine->getTargetTriple().str() == cpu.triple && machine->getTargetCPU() == cpu.name &&
           machine->getTargetFeatureString() == cpu.features;
  });
  if (found == all.rend()) return nullptr;
  std::unique_ptr<llvm::TargetMachine> machine = std::move(*found);
  all.erase(std::next(found).base());
  return machine;
}

/// LLVM takes each function through all of its passes in turn, and cannot be told to stop. This
/// comes last, and empties the remaining functions. They stay defined, since written code may refer
/// to them by local labels.
class Canceller final : public llvm::FunctionPass {
 public:
  explicit Canceller(const std::function<bool()>& is_cancelled)
      : FunctionPass(id_), is_cancelled_(is_cancelled) {}

  void getAnalysisUsage(llvm::AnalysisUsage& usage) const override { usage.setPreservesAll(); }

  bool runOnFunction(llvm::Function& done) override {
    if (has_emptied_ || !is_cancelled_()) return false;
    has_emptied_ = true;
    for (auto later = std::next(done.getIterator()); later != done.getParent()->end(); ++later) {
      if (later->isDeclaration()) continue;
      later->dropAllReferences();
      llvm::IRBuilder<>(llvm::BasicBlock::Create(done.getContext(), "", &*later))
          .CreateUnreachable();
    }
    return false;
  }

 private:
  static inline char id_ = 0;
  const std::function<bool()>& is_cancelled_;
  bool has_emptied_ = false;
};

/// Keeps LLVM's first error, on which it would otherwise end the process.
struct FirstError final : llvm::DiagnosticHandler {
  bool handleDiagnostics(const llvm::DiagnosticInfo& info) override {
    if (info.getSeverity() != llvm::DS_Error) return false;
    if (!text.empty()) return true;
    llvm::raw_string_ostream stream(text);
    llvm::DiagnosticPrinterRawOStream printer(stream);
    info.print(printer);
    return true;
  }

  std::string text;
};

}  // namespace

BorrowedMachine::BorrowedMachine(const Cpu& cpu) : machine_(take_idle(cpu)) {
  if (machine_) return;
  initialize_llvm();
#if LLVM_VERSION_MAJOR >= 21
  const llvm::Triple triple(cpu.triple);
#else
  const std::string& triple = cpu.triple;
#endif
  std::string problem;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (target == nullptr) {
    throw Error(ErrorKind::value, strf("cannot compile for '{}': {}", cpu.triple, problem));
  }
  machine_.reset(target->createTargetMachine(triple, cpu.name, cpu.features, {}, llvm::Reloc::PIC_,
                                             llvm::CodeModel::Small, llvm::CodeGenOptLevel::Less));
}

BorrowedMachine::~BorrowedMachine() {
  const std::lock_guard lock(idle().mutex);
  auto& all = idle().all;
  if (all.size() == kMostIdle) all.erase(all.begin());
  all.push_back(std::move(machine_));
}

void run_cancellably(llvm::legacy::PassManager& passes, llvm::Module& module,
                     const std::function<bool()>& is_cancelled) {
  if (is_cancelled) {
    if (is_cancelled()) throw Cancelled();
    passes.add(new Canceller(is_cancelled));
  }
  auto handler = std::make_unique<FirstError>();
  const std::string& error = handler->text;
  module.getContext().setDiagnosticHandler(std::move(handler));
  passes.run(module);
  if (!error.empty()) LY_BUG("LLVM reports: {}", error);
  if (is_cancelled && is_cancelled()) throw Cancelled();
}

}  // namespace ly::codegen
