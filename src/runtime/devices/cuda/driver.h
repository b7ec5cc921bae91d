#pragma once

// NVIDIA's driver, found at run time, so that neither building nor running needs the toolkit.

#include <cstddef>

struct CUctx_st;
struct CUmod_st;
struct CUfunc_st;
struct CUstream_st;
struct CUevent_st;
struct CUgraph_st;
struct CUgraphExec_st;
struct CUgraphNode_st;

namespace ly::runtime::cuda {

using Context = CUctx_st*;
using Module = CUmod_st*;
using Function = CUfunc_st*;
using Stream = CUstream_st*;
using Event = CUevent_st*;
using Graph = CUgraph_st*;
using GraphExec = CUgraphExec_st*;
using GraphNode = CUgraphNode_st*;
using Address = unsigned long long;  // NOLINT(google-runtime-int): as the driver spells it.

// NOLINTBEGIN(performance-enum-size): the driver's enumerations are ints.
enum class Result {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  invalid_context = 201,
  invalid_ptx = 218,
  not_found = 500,
  illegal_address = 700,
  hardware_stack_error = 714,
  misaligned_address = 716,
  invalid_address_space = 717,
  launch_failed = 719,
};

enum class Attribute {
  max_threads_per_block = 1,
  warp_size = 10,
  multiprocessor_count = 16,
  l2_cache_size = 38,
  max_threads_per_multiprocessor = 39,
  compute_capability_major = 75,
  compute_capability_minor = 76,
  max_shared_memory_per_block_optin = 97,
};

enum class Limit { stack_size = 0 };
enum class JitOption { error_log_buffer = 5, error_log_buffer_size_bytes = 6 };
enum class FunctionAttribute { max_dynamic_shared_size_bytes = 8 };
enum class PointerAttribute { device_ordinal = 9 };
// NOLINTEND(performance-enum-size)

constexpr unsigned kEventDisableTiming = 2;

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
struct KernelNodeParams {
  Function func = nullptr;
  unsigned gridDimX = 1;
  unsigned gridDimY = 1;
  unsigned gridDimZ = 1;
  unsigned blockDimX = 1;
  unsigned blockDimY = 1;
  unsigned blockDimZ = 1;
  unsigned sharedMemBytes = 0;
  void** kernelParams = nullptr;
  void** extra = nullptr;
  void* kern = nullptr;
  Context ctx = nullptr;
};
// NOLINTEND(readability-identifier-naming)

struct Driver {
#define LY_CUDA(name, suffix, ...) Result (*name)(__VA_ARGS__) = nullptr;  // NOLINT
#include "runtime/devices/cuda/functions.def"
#undef LY_CUDA
  bool has_graphs = true;  ///< Otherwise their functions may be null.
};

/// Loads and starts the driver on first use. `LIANGYI_CUDA_DRIVER` names another library than
/// libcuda.so.1. Throws `Error`, of kind `state`, with the reason why there is none.
const Driver& driver();

[[noreturn]] void fail(Result result, const char* action);

/// Throws unless a call succeeded. `action` completes "CUDA could not ...".
inline void check(Result result, const char* action) {
  if (result != Result::success) [[unlikely]] {
    fail(result, action);
  }
}

}  // namespace ly::runtime::cuda
