#include "probe/device/ptx.h"

#include <string_view>

#include "support/format.h"

namespace ly::probe {
namespace {

// Every body starts with %rd1 to %rd3 = a, b and c; %r1 to %r3 = count, first and value; %f0 = one;
// and %r0 = t, which is below count.
constexpr std::string_view kEntry = R"(
.visible .entry {0}(.param .u64 {0}_a, .param .u64 {0}_b, .param .u64 {0}_c,
    .param .u32 {0}_count, .param .u32 {0}_first, .param .u32 {0}_value, .param .f32 {0}_one)
{{
  .reg .pred %p<2>;
  .reg .b32 %r<16>;
  .reg .b64 %rd<12>;
  .reg .f32 %f<48>;
  .reg .f64 %fd<16>;
  ld.param.u64 %rd1, [{0}_a];
  ld.param.u64 %rd2, [{0}_b];
  ld.param.u64 %rd3, [{0}_c];
  cvta.to.global.u64 %rd1, %rd1;
  cvta.to.global.u64 %rd2, %rd2;
  cvta.to.global.u64 %rd3, %rd3;
  ld.param.u32 %r1, [{0}_count];
  ld.param.u32 %r2, [{0}_first];
  ld.param.u32 %r3, [{0}_value];
  ld.param.f32 %f0, [{0}_one];
  mov.u32 %r4, %ctaid.x;
  mov.u32 %r5, %ntid.x;
  mov.u32 %r6, %tid.x;
  mad.lo.u32 %r0, %r4, %r5, %r6;
  setp.ge.u32 %p0, %r0, %r1;
  @%p0 bra $done;
{1}$done:
  ret;
}}
)";

class Body {
 public:
  template <class... Arguments>
  void add(std::string_view instruction, const Arguments&... arguments) {
    text += "  " + strf(instruction, arguments...) + ";\n";
  }

  /// Makes `%rd<to>` the address of an element of the buffer in `%rd<buffer>`.
  void address(int to, int buffer, std::string_view index, int element_bytes) {
    add("mul.wide.u32 %rd{}, {}, {}", to, index, element_bytes);
    add("add.u64 %rd{0}, %rd{1}, %rd{0}", to, buffer);
  }

  /// Runs `emit`'s instructions as often as `counter` says, which is at least once.
  void repeat(std::string_view counter, FunctionRef<void()> emit) {
    text += "$again:\n";
    emit();
    add("sub.u32 {0}, {0}, 1", counter);
    add("setp.ne.u32 %p1, {}, 0", counter);
    add("@%p1 bra $again");
  }

  std::string text;
};

/// Four registers in a row, as the operand of a vector access.
std::string four(std::string_view bank, int first) {
  return strf("{{{0}{1}, {0}{2}, {0}{3}, {0}{4}}}", bank, first, first + 1, first + 2, first + 3);
}

void write_count(Body& body) {
  body.add("ld.global.u32 %r4, [%rd1]");
  body.add("add.u32 %r4, %r4, 1");
  body.add("st.global.u32 [%rd1], %r4");
}

void write_fma(Body& body, bool is_f64) {
  const std::string_view type = is_f64 ? "f64" : "f32";
  const std::string_view bank = is_f64 ? "%fd" : "%f";  // Register 0 is one; then the chains.
  body.add("add.u32 %r4, %r0, %r2");
  body.address(4, 1, "%r4", 4);
  body.address(5, 2, "%r4", 4);
  body.add("ld.global.f32 %f1, [%rd4]");
  if (is_f64) {
    for (const int k : {0, 1}) body.add("cvt.f64.f32 %fd{0}, %f{0}", k);
  }
  for (int k = 1; k < kChains; ++k) body.add("add.{0} {1}{2}, {1}{3}, {1}0", type, bank, k + 1, k);
  body.repeat("%r3", [&] {
    for (int step = 0; step < kStepsInTurn * kChains; ++step) {
      body.add("fma.rn.{0} {1}{2}, {1}{2}, {1}0, {1}0", type, bank, 1 + step % kChains);
    }
  });
  for (int k = 2; k <= kChains; ++k) body.add("add.{0} {1}1, {1}1, {1}{2}", type, bank, k);
  if (is_f64) body.add("cvt.rn.f32.f64 %f1, %fd1");
  body.add("st.global.f32 [%rd5], %f1");
}

void write_stream(Body& body, Shader shader) {
  const std::string vector = four("%r", 8);
  body.add("mov.u32 %r4, %r0");  // i
  body.add("mov.u32 %r5, 0");    // The sum.
  for (int k = 0; k < kVectorsInThread; ++k) {
    body.address(4, 1, "%r4", 16);
    if (shader != Shader::write) body.add("ld.global.v4.u32 {}, [%rd4]", vector);
    for (int r = 8; r < 12; ++r) {
      body.add(shader == Shader::read    ? "add.u32 %r5, %r5, %r{0}"
               : shader == Shader::write ? "add.u32 %r{0}, %r4, %r3"
               : shader == Shader::copy  ? "add.u32 %r{0}, %r{0}, %r3"
                                         : "add.u32 %r{0}, %r{0}, 1",
               r);
    }
    if (shader == Shader::copy) body.address(4, 2, "%r4", 16);
    if (shader != Shader::read) body.add("st.global.v4.u32 [%rd4], {}", vector);
    body.add("add.u32 %r4, %r4, %r1");
  }
  if (shader != Shader::read) return;
  body.address(4, 2, "%r0", 4);
  body.add("st.global.u32 [%rd4], %r5");
}

void write_multiply(Body& body) {
  constexpr int kTile = 8;
  constexpr int kBlockOfB = 24;
  constexpr int kRowOfA = 40;
  body.add("shr.u32 %r4, %r3, 2");        // Tiles in a row.
  body.add("div.u32 %r5, %r0, %r4");      // The tile's row.
  body.add("rem.u32 %r6, %r0, %r4");      // Its column.
  body.add("mul.lo.u32 %r5, %r5, %r3");   // In vectors, where its first row starts.
  body.add("mul.wide.u32 %rd7, %r3, 4");  // The bytes of a row.
  body.address(4, 1, "%r5", 16);
  body.address(5, 2, "%r6", 16);
  body.add("add.u32 %r5, %r5, %r6");
  body.address(6, 3, "%r5", 16);
  for (int k = 0; k < 16; ++k) body.add("mov.f32 %f{}, 0f00000000", kTile + k);
  body.repeat("%r4", [&] {
    for (int j = 0; j < 4; ++j) {
      body.add("ld.global.v4.f32 {}, [%rd5]", four("%f", kBlockOfB + 4 * j));
      body.add("add.u64 %rd5, %rd5, %rd7");
    }
    body.add("mov.u64 %rd8, %rd4");
    for (int i = 0; i < 4; ++i) {
      body.add("ld.global.v4.f32 {}, [%rd8]", four("%f", kRowOfA));
      body.add("add.u64 %rd8, %rd8, %rd7");
      for (int k = 0; k < 16; ++k) {
        body.add("fma.rn.f32 %f{0}, %f{1}, %f{2}, %f{0}", kTile + 4 * i + k % 4, kRowOfA + k / 4,
                 kBlockOfB + k);
      }
    }
    body.add("add.u64 %rd4, %rd4, 16");
  });
  for (int i = 0; i < 4; ++i) {
    body.add("st.global.v4.f32 [%rd6], {}", four("%f", kTile + 4 * i));
    body.add("add.u64 %rd6, %rd6, %rd7");
  }
}

}  // namespace

std::string probe_ptx() {
  std::string text = ".version 6.0\n.target sm_50\n.address_size 64\n";
  for (std::size_t k = 0; k < kShaderCount; ++k) {
    Body body;
    switch (const auto shader = static_cast<Shader>(k)) {
      case Shader::count: write_count(body); break;
      case Shader::fma_f32: write_fma(body, /*is_f64=*/false); break;
      case Shader::fma_f64: write_fma(body, /*is_f64=*/true); break;
      case Shader::multiply: write_multiply(body); break;
      default: write_stream(body, shader);
    }
    text += strf(kEntry, kPtxEntries[k], body.text);
  }
  return text;
}

}  // namespace ly::probe
