// A launch that `debug::Interpreter` runs.

#include <algorithm>
#include <bit>
#include <cstring>

#include "debug/interpreter.h"
#include "driver/engine.h"
#include "driver/invocation.h"
#include "driver/waiter.h"

namespace ly::driver {
namespace {

/// A kernel that the interpreter has made, as the compiler runs it.
class CompiledErrand final : private runtime::Caller {
 public:
  CompiledErrand(ir::Kernel kernel, Engine& engine, std::span<const std::uint64_t> slots)
      : kernel_(std::move(kernel)),
        engine_(engine),
        own_(compiled({})),
        slots_(slots.begin(), slots.end()),
        given_(slots.size()) {
    const KernelInfo& info = own_->info();
    slots_.resize(static_cast<std::size_t>(info.slot_count));
    scratch_.resize(static_cast<std::size_t>(info.scratch_bytes) / sizeof(Bits) + 1);
    slots_[kScratchSlot] = std::bit_cast<Bits>(scratch_.data());
  }

  void run(std::span<const Bits> more, std::span<Bits> results) {
    std::ranges::copy(more, slots_.begin() + static_cast<std::ptrdiff_t>(given_));
    engine_.executor().launch(*own_, slots_.data(), *this);
    for (std::size_t k = 0; k < results.size(); ++k) {
      results[k] = scratch_[k] & ~Bits{0} >> (64 - bit_width(kernel_.results[k]));
    }
  }

 private:
  runtime::Executable* compiled(Fallbacks fallbacks) {
    Waiter waiter(*this, engine_.options().hooks);
    return variants_
        .emplace_back(engine_.executable_for(kernel_, fallbacks, waiter, /*is_watched=*/false))
        .get();
  }

  void print(std::string_view) override {}
  const runtime::CompiledKernel& variant_with(Fallbacks fallbacks) override {
    return compiled(fallbacks)->kernel();
  }

  ir::Kernel kernel_;
  Engine& engine_;
  std::vector<std::shared_ptr<runtime::Executable>> variants_;
  runtime::Executable* own_;
  std::vector<std::uint64_t> slots_;
  std::size_t given_;
  std::vector<Bits> scratch_;
};

}  // namespace

// A derivative has the notes of its kernel, but no probes.
bool Invocation::is_interpreted() const {
  const debug::Notes* notes = kernel_.debugging();
  return notes != nullptr && notes->conduct && kernel_.frontend().stage == ir::Stage::frontend;
}

void Invocation::run_interpreted(std::optional<std::uint64_t> seed) {
  Engine& engine = kernel_.engine();
  choose_variant(kernel_.signature(), slots_.data(), memory_);  // It refuses some arrays.
  set_scalar(kSeedSlot, seed ? *seed : engine.next_seed());
  claim_->end_sparse_work();  // At a pause the structures are whole, and a debugger may read them.
  const auto slots = std::span(slots_).first(static_cast<std::size_t>(kernel_.info().slot_count));
  const auto compile = [&](ir::Kernel kernel) -> debug::Errand {
    const auto errand = std::make_shared<CompiledErrand>(std::move(kernel), engine, slots);
    return [errand](std::span<const Bits> more, std::span<Bits> results) {
      errand->run(more, results);
    };
  };
  debug::Interpreter interpreter(kernel_.frontend(), *kernel_.debugging(),
                                 {slots, engine.options().fast_math, *this, compile});
  kernel_.debugging()->conduct(interpreter);

  const std::span<const Bits> results = interpreter.results();
  auto* scratch = static_cast<Bits*>(memory_.allocate(results.size_bytes() + sizeof(Bits)));
  std::ranges::copy(results, scratch);
  scratch_ = reinterpret_cast<const std::byte*>(scratch);
}

}  // namespace ly::driver
