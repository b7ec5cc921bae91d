#version 450
// The kernels that gpu.h describes, for Vulkan. The build compiles this once for each.

#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require

// As kBlockThreads, kChains, kStepsInTurn and kVectorsInThread. If they differed, checks would fail.
layout(local_size_x = 256) in;
const uint kChains = 8;
const uint kStepsInTurn = 16;
const uint kVectorsInThread = 16;

layout(buffer_reference, std430, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(buffer_reference, std430, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(buffer_reference, std430, buffer_reference_align = 16) buffer WordVectors { uvec4 at[]; };
layout(buffer_reference, std430, buffer_reference_align = 16) buffer FloatVectors { vec4 at[]; };

layout(push_constant, std430) uniform Arguments {
  uvec2 a, b, c;
  uint count, first, value;
  float one;
};

#if defined(FMA_F64)
#define Real double
#else
#define Real float
#endif

void main() {
  const uint t = gl_GlobalInvocationID.x;
  if (t >= count) return;

#if defined(COUNT)
  Words(a).at[0] += 1;

#elif defined(FMA_F32) || defined(FMA_F64)
  const Real unit = Real(one);
  Real chains[kChains];
  [[unroll]] for (uint k = 0; k < kChains; ++k) chains[k] = Real(Floats(a).at[first + t]) + k;
  for (uint turn = 0; turn < value; ++turn) {
#define STEP [[unroll]] for (uint k = 0; k < kChains; ++k) chains[k] = fma(chains[k], unit, unit);
    [[unroll]] for (uint step = 0; step < kStepsInTurn; step += 4) { STEP STEP STEP STEP }
  }
  Real sum = 0;
  [[unroll]] for (uint k = 0; k < kChains; ++k) sum += chains[k];
  Floats(b).at[first + t] = float(sum);

#elif defined(MULTIPLY)
  const uint width = value / 4;
  const uint row = t / width * 4;
  const uint column = t % width;
  vec4 tile[4] = {vec4(0), vec4(0), vec4(0), vec4(0)};
  for (uint k = 0; k < width; ++k) {
    mat4 block;
    [[unroll]] for (uint j = 0; j < 4; ++j) block[j] = FloatVectors(b).at[(4 * k + j) * width + column];
    [[unroll]] for (uint i = 0; i < 4; ++i) tile[i] += block * FloatVectors(a).at[(row + i) * width + k];
  }
  [[unroll]] for (uint i = 0; i < 4; ++i) FloatVectors(c).at[(row + i) * width + column] = tile[i];

#else
  uvec4 sum = uvec4(0);
  [[unroll]] for (uint k = 0; k < kVectorsInThread; ++k) {
    const uint i = t + k * count;
#if defined(READ)
    sum += WordVectors(a).at[i];
#elif defined(WRITE)
    WordVectors(a).at[i] = uvec4(i + value);
#elif defined(COPY)
    WordVectors(b).at[i] = WordVectors(a).at[i] + value;
#elif defined(UPDATE)
    WordVectors(a).at[i] += 1;
#endif
  }
#if defined(READ)
  Words(b).at[t] = sum.x + sum.y + sum.z + sum.w;
#endif
#endif
}
