#pragma once

// An interpreter of the PTX that the tests meet, written from NVIDIA's description of the ISA.

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/devices/cuda/driver.h"

namespace stand_in {

using ly::runtime::cuda::Result;
using Word = std::uint64_t;

struct Failure : std::runtime_error {
  Failure(Result result, const std::string& why) : std::runtime_error(why), result(result) {}
  Result result;
};

// clang-format off
#define STAND_IN_OPS(X) \
  X(mov) X(cvta) X(cvt) X(add) X(sub) X(mul) X(mad) X(fma) X(div) X(rem) X(abs) X(neg) X(min) X(max) \
  X(shl) X(shr) X(shf) X(popc) X(clz) X(brev) X(bfe) X(bfi) X(prmt) X(setp) X(selp) X(copysign) \
  X(rcp) X(sqrt) X(rsqrt) X(sin) X(cos) X(ex2) X(lg2) X(ld) X(st) X(atom) X(red) X(bra) X(call) \
  X(ret) X(membar) X(barrier) X(bar) X(shfl) X(vote) X(match) X(activemask)

#define STAND_IN_MODIFIERS(X) \
  X(ftz) X(lo) X(hi) X(wide) X(full) X(rni) X(rzi) X(rmi) X(rpi) X(l) X(r) X(wrap) X(clamp) \
  X(eq) X(ne) X(lt) X(le) X(gt) X(ge) X(ls) X(hs) X(equ) X(neu) X(ltu) X(leu) X(gtu) X(geu) \
  X(num) X(nan) X(global) X(shared) X(nc) X(v2) X(v4) X(add) X(min) X(max) X(cas) X(warp) X(red) \
  X(idx) X(bfly) X(ballot) X(any)
// clang-format on

#define STAND_IN_NAME(name) name,
enum class Op : std::uint8_t { STAND_IN_OPS(STAND_IN_NAME) and_, or_, xor_, not_, pack, unpack };
enum class Modifier : std::uint8_t { STAND_IN_MODIFIERS(STAND_IN_NAME) and_, or_, xor_ };
#undef STAND_IN_NAME

struct Type {
  char kind = 0;  ///< 'b', 'u', 's' or 'f'. A predicate is one bit.
  int bits = 0;
};

struct Instruction {
  Op op = Op::mov;
  Type type;
  Type source;  ///< Of a conversion.
  std::uint64_t modifiers = 0;
  int guard = -1;
  bool guard_is_negated = false;
  /// Registers, in the order of the text. Constants and the addresses of symbols have one too.
  std::array<int, 6> operands{};
  int operand_count = 0;
  std::int64_t offset = 0;  ///< Of an address; or the instruction or the call that is meant.

  bool has(Modifier modifier) const { return (modifiers >> static_cast<int>(modifier) & 1U) != 0; }
};

// The first registers of every function.
enum Special : std::uint8_t { kThread, kBlockSize, kBlock, kBlockCount, kLane, kShared, kSpecials };

/// A parameter or a local array, in the memory of a call.
struct Variable {
  int address = 0;  ///< The register that holds it.
  std::size_t offset = 0;
  std::size_t bytes = 0;
};

struct Call {
  std::string callee;
  std::vector<Variable> results;
  std::vector<Variable> arguments;
};

struct Module;

struct Function {
  const Module* module = nullptr;
  std::vector<Instruction> code;
  std::vector<Word> registers = std::vector<Word>(kSpecials);  ///< As a call starts with them.
  std::vector<Variable> variables;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  std::vector<Call> calls;
  std::size_t frame_bytes = 0;
  unsigned most_threads = 1024;
  unsigned most_shared_bytes = 48 << 10;
};

struct Module {
  std::map<std::string, Function, std::less<>> functions;
};

void parse(std::string_view text, Module& module);

/// The value of an instruction that only computes, from up to four operands.
Word compute(const Instruction& inst, Word a, Word b, Word c, Word d);
/// The bits of a type, extended as a load or a conversion extends them.
Word extend(Word bits, Type type);

/// The device's memory. Its addresses are not the host's, and each access is checked.
class Memory {
 public:
  static bool is_global(Word address) { return address >> 62U == 1; }

  /// 0 when there is no room. The contents are rubbish.
  Word allocate(std::size_t bytes);
  void release(Word address);
  std::byte* at(Word address, std::size_t bytes);

  static constexpr std::size_t kCapacity = std::size_t{1} << 30U;
  std::size_t used = 0;
  std::int64_t atomics = 0;

 private:
  std::deque<std::vector<std::byte>> allocations_;
};

struct Shape {
  unsigned blocks = 0;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
};

/// Runs a block at a time. Its threads take turns at each load, so that a race is lost.
void execute(const Function& entry, Shape shape, const std::vector<std::byte>& parameters,
             Memory& memory);

}  // namespace stand_in
