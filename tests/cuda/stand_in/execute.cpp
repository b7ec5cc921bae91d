#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

#include "ptx.h"

namespace stand_in {
namespace {

using M = Modifier;

constexpr unsigned kWarpSize = 32;
constexpr unsigned kAllocationShift = 40;
constexpr Word kRubbish = 0xCDCDCDCDCDCDCDCD;
constexpr std::size_t kDeepestCalls = 4096;

struct Frame {
  explicit Frame(const Function& function)
      : function(&function),
        registers(function.registers),
        memory(function.frame_bytes, std::byte{0xCD}) {
    for (const Variable& each : function.variables) {
      registers[static_cast<std::size_t>(each.address)] = std::bit_cast<Word>(at(each));
    }
  }

  std::byte* at(const Variable& variable) { return memory.data() + variable.offset; }
  const Instruction& last() const { return function->code[next - 1]; }
  /// An operand of the instruction that was last begun.
  Word& operand(std::size_t k) { return registers[static_cast<std::size_t>(last().operands[k])]; }

  const Function* function;
  std::vector<Word> registers;
  std::vector<std::byte> memory;
  std::size_t next = 0;
};

enum class State : std::uint8_t { running, at_barrier, with_warp, finished };

struct Thread {
  std::vector<Frame> frames;
  State state = State::running;

  Frame& frame() { return frames.back(); }
};

void copy_all(Frame& to, const std::vector<Variable>& targets, Frame& from,
              const std::vector<Variable>& sources) {
  for (std::size_t k = 0; k < targets.size(); ++k) {
    std::memcpy(to.at(targets[k]), from.at(sources.at(k)), targets[k].bytes);
  }
}

class Block {
 public:
  Block(const Function& entry, Shape shape, const std::vector<std::byte>& parameters,
        Memory& memory)
      : shape_(shape), memory_(memory), threads_(shape.threads), shared_(shape.shared_bytes) {
    for (Thread& thread : threads_) {
      std::ranges::copy(parameters, thread.frames.emplace_back(entry).memory.begin());
    }
  }

  void run(unsigned number) {
    std::ranges::fill(shared_, std::byte{0xCD});
    for (unsigned k = 0; k < shape_.threads; ++k) {
      const std::array<Word, kSpecials> specials = {k,
                                                    shape_.threads,
                                                    number,
                                                    shape_.blocks,
                                                    k % kWarpSize,
                                                    std::bit_cast<Word>(shared_.data())};
      std::ranges::copy(specials, threads_[k].frame().registers.begin());
      threads_[k].frame().next = 0;
      threads_[k].state = State::running;
    }
    while (take_turns() || pass_barrier()) {
    }
    if (std::ranges::count(threads_, State::finished, &Thread::state) != std::ssize(threads_)) {
      throw Failure(Result::launch_failed, "threads wait for each other for ever");
    }
  }

 private:
  bool take_turns() {
    bool any = false;
    for (unsigned first = 0; first < shape_.threads; first += kWarpSize) {
      const auto warp =
          std::span(threads_).subspan(first, std::min(kWarpSize, shape_.threads - first));
      bool has_run = false;
      for (Thread& thread : warp) {
        if (thread.state != State::running) continue;
        advance(thread);
        has_run = true;
      }
      any |= meet(warp, /*is_stuck=*/!has_run) || has_run;
    }
    return any;
  }

  bool pass_barrier() {
    std::vector<Thread*> waiting;
    Word count = 0;
    for (Thread& thread : threads_) {
      if (thread.state == State::finished) continue;
      if (thread.state != State::at_barrier) return false;
      waiting.push_back(&thread);
      if (thread.frame().last().has(M::red)) count += thread.frame().operand(2) & 1U;
    }
    for (Thread* thread : waiting) {
      if (thread->frame().last().has(M::red)) thread->frame().operand(0) = count;
      thread->state = State::running;
    }
    return !waiting.empty();
  }

  /// What a lane gets, from the operands that the `present` lanes have brought.
  static Word exchange(std::span<Thread> warp, std::uint32_t present, unsigned lane) {
    Frame& own = warp[lane].frame();
    const Instruction& inst = own.last();
    const auto value = [&](unsigned other) { return warp[other].frame().operand(1); };
    if (inst.op == Op::activemask) return present;
    if (inst.op == Op::shfl) {
      const unsigned source =
          (inst.has(M::bfly) ? lane ^ own.operand(2) : own.operand(2)) % kWarpSize;
      return (present >> source & 1U) != 0 ? value(source) : kRubbish;
    }
    Word lanes = 0;
    for (unsigned other = 0; other < warp.size(); ++other) {
      if ((present >> other & 1U) == 0) continue;
      const bool holds = inst.op == Op::vote ? (value(other) & 1U) != 0
                                             : extend(value(other) ^ value(lane), inst.type) == 0;
      lanes |= Word{holds} << other;
    }
    return lanes;
  }

  /// Lets one group of lanes go on whose members have all arrived. Which lanes are active is
  /// settled only when no other can come, and for the earliest instruction first.
  static bool meet(std::span<Thread> warp, bool is_stuck) {
    const auto lanes_where = [&](const auto& holds) {
      std::uint32_t lanes = 0;
      for (unsigned k = 0; k < warp.size(); ++k)
        lanes |= static_cast<unsigned>(holds(warp[k])) << k;
      return lanes;
    };
    const std::uint32_t waiting =
        lanes_where([](Thread& t) { return t.state == State::with_warp; });
    if (waiting == 0) return false;
    const std::uint32_t alive = lanes_where([](Thread& t) { return t.state != State::finished; });
    std::uint32_t group = 0;
    std::size_t earliest = SIZE_MAX;
    for (unsigned lane = 0; lane < warp.size(); ++lane) {
      if ((waiting >> lane & 1U) == 0) continue;
      Frame& frame = warp[lane].frame();
      const Instruction& inst = frame.last();
      const std::uint32_t here =
          waiting & lanes_where([&](Thread& t) { return t.frame().next == frame.next; });
      if (inst.op == Op::activemask) {
        if (is_stuck && frame.next < earliest)
          std::tie(earliest, group) = std::pair(frame.next, here);
        continue;
      }
      const Word mask = frame.operand(static_cast<std::size_t>(inst.operand_count) - 1);
      if ((mask >> lane & 1U) == 0)
        throw Failure(Result::launch_failed, "a lane is not in its own mask");
      if ((mask & alive & ~here) != 0) continue;
      group = static_cast<std::uint32_t>(mask) & here;
      break;
    }
    std::array<Word, kWarpSize> results{};
    const auto for_group = [&](const auto& action) {
      for (std::uint32_t rest = group; rest != 0; rest &= rest - 1)
        action(static_cast<unsigned>(std::countr_zero(rest)));
    };
    for_group([&](unsigned lane) { results[lane] = exchange(warp, group, lane); });
    for_group([&](unsigned lane) {
      if (warp[lane].frame().last().op != Op::bar) warp[lane].frame().operand(0) = results[lane];
      warp[lane].state = State::running;
    });
    return group != 0;
  }

  std::byte* place(const Instruction& inst, Word base, std::size_t bytes) {
    const Word address = base + static_cast<Word>(inst.offset);
    if (address % bytes != 0) throw Failure(Result::misaligned_address, "an access is misaligned");
    if (inst.has(M::global) || Memory::is_global(address)) return memory_.at(address, bytes);
    const Word within = address - std::bit_cast<Word>(shared_.data());
    if (inst.has(M::shared) && (within >= shared_.size() || bytes > shared_.size() - within)) {
      throw Failure(Result::illegal_address, "an access is outside shared memory");
    }
    if (base == 0) throw Failure(Result::illegal_address, "an access is through a null pointer");
    return std::bit_cast<std::byte*>(address);
  }

  void move(Frame& frame) {
    const Instruction& inst = frame.last();
    const std::size_t count = inst.has(M::v4) ? 4 : inst.has(M::v2) ? 2 : 1;
    const auto size = static_cast<std::size_t>(inst.type.bits) / 8;
    std::byte* at = place(inst, frame.operand(inst.op == Op::ld ? count : 0), count * size);
    for (std::size_t k = 0; k < count; ++k, at += size) {
      if (inst.op == Op::st) {
        std::memcpy(at, &frame.operand(k + 1), size);
      } else {
        std::memcpy(&frame.operand(k), at, size);
        frame.operand(k) = extend(frame.operand(k), inst.type);
      }
    }
  }

  void update(Frame& frame) {
    const Instruction& inst = frame.last();
    const std::size_t first = inst.op == Op::atom ? 1 : 0;
    const auto size = static_cast<std::size_t>(inst.type.bits) / 8;
    const std::size_t count = inst.has(M::v4) ? 4 : inst.has(M::v2) ? 2 : 1;
    std::byte* const at = place(inst, frame.operand(first), count * size);
    memory_.atomics += inst.has(M::global) ? 1 : 0;
    for (std::size_t k = 0; k < count; ++k) update_one(frame, at + k * size, first + 1 + k);
  }

  /// `amount_at` is the number of an operand.
  static void update_one(Frame& frame, std::byte* at, std::size_t amount_at) {
    const Instruction& inst = frame.last();
    const auto size = static_cast<std::size_t>(inst.type.bits) / 8;
    Word before = 0;
    std::memcpy(&before, at, size);
    const Word amount = frame.operand(amount_at);
    Instruction step{.op = inst.has(M::add)    ? Op::add
                           : inst.has(M::min)  ? Op::min
                           : inst.has(M::max)  ? Op::max
                           : inst.has(M::and_) ? Op::and_
                           : inst.has(M::or_)  ? Op::or_
                                               : Op::xor_,
                     .type = inst.type};
    if (inst.has(M::global)) step.modifiers = Word{1} << static_cast<int>(M::ftz);
    const Word after = !inst.has(M::cas)                     ? compute(step, before, amount, 0, 0)
                       : before == extend(amount, inst.type) ? frame.operand(amount_at + 1)
                                                             : before;
    std::memcpy(at, &after, size);
    if (inst.op == Op::atom) frame.operand(0) = before;
  }

  static void repack(Frame& frame) {
    const Instruction& inst = frame.last();
    const auto parts = static_cast<std::size_t>(inst.operand_count) - 1;
    const Type part{'b', inst.type.bits / static_cast<int>(parts)};
    Word whole = inst.op == Op::unpack ? frame.operand(parts) : 0;
    for (std::size_t k = 0; k < parts; ++k) {
      const auto shift = k * static_cast<std::size_t>(part.bits);
      if (inst.op == Op::unpack) frame.operand(k) = whole >> shift;
      if (inst.op == Op::pack) whole |= extend(frame.operand(k + 1), part) << shift;
    }
    if (inst.op == Op::pack) frame.operand(0) = whole;
  }

  static const Call& call_of(const Frame& frame) {
    return frame.function->calls[static_cast<std::size_t>(frame.last().offset)];
  }

  static void enter(Thread& thread) {
    if (thread.frames.size() == kDeepestCalls)
      throw Failure(Result::illegal_address, "a stack is full");
    const Call& call = call_of(thread.frame());
    Frame callee(thread.frame().function->module->functions.at(call.callee));
    std::copy_n(thread.frame().registers.begin(), kSpecials, callee.registers.begin());
    copy_all(callee, callee.function->parameters, thread.frame(), call.arguments);
    thread.frames.push_back(std::move(callee));
  }

  static void leave(Thread& thread) {
    if (thread.frames.size() == 1) {
      thread.state = State::finished;
      return;
    }
    Frame& caller = thread.frames.end()[-2];
    copy_all(caller, call_of(caller).results, thread.frame(), thread.frame().function->results);
    thread.frames.pop_back();
  }

  /// Runs a thread until it waits, or has seen memory that another might change.
  void advance(Thread& thread) {
    Frame& frame = thread.frame();
    Word* const r = frame.registers.data();
    while (true) {
      const Instruction& inst = frame.function->code[frame.next++];
      if (inst.guard >= 0 && ((r[inst.guard] & 1U) != 0) == inst.guard_is_negated) continue;
      switch (inst.op) {
        case Op::bra: frame.next = static_cast<std::size_t>(inst.offset); break;
        case Op::membar: break;
        case Op::st: move(frame); break;
        case Op::ld:
          move(frame);
          if (inst.has(M::shared) || (inst.has(M::global) && !inst.has(M::nc))) return;
          break;
        case Op::red: update(frame); break;
        case Op::atom: return update(frame);
        case Op::pack:
        case Op::unpack: repack(frame); break;
        case Op::call: return enter(thread);
        case Op::ret: return leave(thread);
        case Op::barrier:
        case Op::bar:
          thread.state = inst.has(M::warp) ? State::with_warp : State::at_barrier;
          return;
        case Op::shfl:
        case Op::vote:
        case Op::match:
        case Op::activemask: thread.state = State::with_warp; return;
        default: {
          const auto& o = inst.operands;
          r[o[0]] = compute(inst, r[o[1]], r[o[2]], r[o[3]], r[o[4]]);
        }
      }
    }
  }

  Shape shape_;
  Memory& memory_;
  std::vector<Thread> threads_;
  std::vector<std::byte> shared_;
};

}  // namespace

Word Memory::allocate(std::size_t bytes) {
  if (bytes > kCapacity - used) return 0;
  used += bytes;
  allocations_.emplace_back(bytes, std::byte{0xCD});
  return Word{1} << 62U | Word{allocations_.size() - 1} << kAllocationShift;
}

void Memory::release(Word address) {
  at(address, 1);
  std::vector<std::byte>& allocation = allocations_[address << 2U >> (kAllocationShift + 2)];
  used -= allocation.size();
  allocation = std::vector<std::byte>();
}

std::byte* Memory::at(Word address, std::size_t bytes) {
  const Word number = address << 2U >> (kAllocationShift + 2);
  const Word offset = address & ((Word{1} << kAllocationShift) - 1);
  if (!is_global(address) || number >= allocations_.size() ||
      offset + bytes > allocations_[number].size()) {
    throw Failure(Result::illegal_address, "an access is outside the device's memory");
  }
  return allocations_[number].data() + offset;
}

void execute(const Function& entry, Shape shape, const std::vector<std::byte>& parameters,
             Memory& memory) {
  Block block(entry, shape, parameters, memory);
  for (unsigned number = 0; number < shape.blocks; ++number) block.run(number);
}

}  // namespace stand_in
