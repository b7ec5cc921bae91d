#include "runtime/devices/cuda/driver.h"

#include <cstdlib>
#include <string>
#include <string_view>

#include "support/error.h"
#include "support/os/library.h"

namespace ly::runtime::cuda {
namespace {

#ifdef _WIN32
constexpr const char* kLibrary = "nvcuda.dll";
#else
constexpr const char* kLibrary = "libcuda.so.1";
#endif

std::string describe(const Driver& api, Result result) {
  const char* text = nullptr;
  api.GetErrorString(result, &text);
  return strf("{} (error {})", text != nullptr ? text : "unknown", static_cast<int>(result));
}

template <class Pointer>
void find(void* library, const char* symbol, Pointer& function, bool& has_graphs) {
  function = reinterpret_cast<Pointer>(find_symbol(library, symbol));
  if (function == nullptr && std::string_view(symbol).starts_with("cuGraph")) {
    has_graphs = false;
  } else if (function == nullptr) {
    throw Error(ErrorKind::state,
                strf("the NVIDIA driver lacks {}; it needs version 450 or later", symbol));
  }
}

Driver load() {
  const char* chosen = std::getenv("LIANGYI_CUDA_DRIVER");  // NOLINT(concurrency-mt-unsafe)
  const char* path = chosen != nullptr && *chosen != '\0' ? chosen : kLibrary;
  void* library = open_library(path);
  if (library == nullptr) {
    throw Error(ErrorKind::state, strf("no NVIDIA driver can be loaded ({})", library_error()));
  }
  Driver api;
#define LY_CUDA(name, suffix, ...) find(library, "cu" #name #suffix, api.name, api.has_graphs);
#include "runtime/devices/cuda/functions.def"
#undef LY_CUDA
  if (const Result result = api.Init(0); result != Result::success) {
    throw Error(ErrorKind::state, "the NVIDIA driver does not start: " + describe(api, result));
  }
  return api;
}

}  // namespace

const Driver& driver() {
  static const Driver api = load();
  return api;
}

void fail(Result result, const char* action) {
  if (result == Result::illegal_address || result == Result::misaligned_address ||
      result == Result::hardware_stack_error || result == Result::invalid_address_space ||
      result == Result::launch_failed) {
    throw Error(ErrorKind::runtime,
                strf("a kernel crashed on the GPU: {}. The likely cause is a recursion too deep "
                     "for cuda_stack_limit, or an array whose memory is gone. CUDA stays "
                     "unusable until the process is restarted.",
                     describe(driver(), result)));
  }
  throw Error(result == Result::out_of_memory ? ErrorKind::memory : ErrorKind::runtime,
              strf("CUDA could not {}: {}", action, describe(driver(), result)));
}

}  // namespace ly::runtime::cuda
