// The driver's functions. Commands run as late as they may, when something waits for them, so that
// a missing wait gives a wrong answer. A non-blocking stream has a queue of its own, and all others
// share the default stream's. STAND_IN_CAPABILITY, such as 90, sets the device's architecture.

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <mutex>
#include <type_traits>
#include <utility>

#include "ptx.h"

using namespace ly::runtime::cuda;
using stand_in::Failure;

struct CUctx_st {};
struct CUstream_st {
  std::deque<std::function<void()>> commands;
  std::int64_t finished = 0;

  std::int64_t queued() const { return finished + std::ssize(commands); }
};
struct CUgraphNode_st {
  std::size_t position = 0;
  Function function = nullptr;
};
struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
  std::vector<std::function<void()>> commands;
};
struct CUgraphExec_st {
  std::vector<std::function<void()>> commands;
};
struct CUmod_st : stand_in::Module {};
struct CUevent_st {
  Stream queue = nullptr;
  std::int64_t position = 0;  ///< It has happened once so many of that queue's commands have.
  std::chrono::steady_clock::time_point time;
};

namespace {

constexpr std::size_t kLongestQueue = 1024;
constexpr int kSharedBytes = 64 << 10;
constexpr int kThreadsOfMultiprocessor = 512;
constexpr int kBlocksOfMultiprocessor = 32;

struct State {
  std::mutex mutex;
  CUctx_st context;
  stand_in::Memory memory;
  std::map<const std::byte*, std::vector<std::byte>, std::greater<>> pinned;
  std::deque<CUstream_st> queues = std::deque<CUstream_st>(1);  ///< The default stream's is first.
  std::string calls;  ///< Those on streams, a line each, that no test has taken.
  std::size_t stack_bytes = 1024;
  Result crash = Result::success;  ///< Every later call fails with it.
  std::string last_error;
  std::map<std::string, std::int64_t, std::less<>> counters;
  std::deque<std::string> modules;  ///< Those that no test has taken.
};

State& state = *new State;  // Outlives every caller.
thread_local Context current = nullptr;

void require(bool holds, const char* what) {
  if (!holds) throw Failure(Result::invalid_value, what);
}

Stream queue_of(Stream stream) {
  constexpr std::uintptr_t kLastBuiltIn = 2;  // Null, the legacy stream and the thread's own.
  if (reinterpret_cast<std::uintptr_t>(stream) <= kLastBuiltIn) return &state.queues.front();
  const auto is_it = [&](const CUstream_st& queue) { return &queue == stream; };
  require(std::ranges::any_of(state.queues, is_it), "no such stream");
  return stream;
}

void note_call(const char* name, Stream queue) {
  constexpr std::size_t kLongestRecord = 1 << 16;
  if (state.calls.size() > kLongestRecord) state.calls.clear();
  std::size_t number = 0;
  while (&state.queues[number] != queue) ++number;
  state.calls += std::string(name) + ' ' + std::to_string(number) + '\n';
}

void run_until(Stream queue, std::int64_t position) {
  try {
    while (queue->finished < position) {
      ++queue->finished;
      const std::function<void()> command = std::move(queue->commands.front());
      queue->commands.pop_front();
      command();
    }
  } catch (const Failure& failure) {
    state.crash = failure.result;
    throw;
  }
}

void run_all() {
  for (CUstream_st& queue : state.queues) run_until(&queue, queue.queued());
}

void enqueue(const char* name, Stream stream, std::function<void()> command) {
  Stream queue = queue_of(stream);
  note_call(name, queue);
  if (queue->commands.size() == kLongestQueue) run_until(queue, queue->finished + 1);
  queue->commands.push_back(std::move(command));
}

void wait_until(Stream queue, std::int64_t position) {
  ++state.counters["waits"];
  note_call("synchronize", queue);
  run_until(queue, position);
}

void wait_for(Stream stream) { wait_until(queue_of(stream), queue_of(stream)->queued()); }

bool is_pinned(const void* address, std::size_t bytes) {
  const auto* first = static_cast<const std::byte*>(address);
  const auto found = state.pinned.lower_bound(first);
  return found != state.pinned.end() && first + bytes <= found->first + found->second.size();
}

std::byte* checked(Address address, std::size_t bytes) {
  try {
    return state.memory.at(address, bytes);
  } catch (const Failure& failure) {
    throw Failure(Result::invalid_value, failure.what());
  }
}

template <class Action>
Result anywhere(const Action& action) {
  const std::lock_guard lock(state.mutex);
  try {
    action();
    return Result::success;
  } catch (const Failure& failure) {
    state.last_error = failure.what();
    return failure.result;
  }
}

template <class Action>
Result in_context(const Action& action) {
  return anywhere([&] {
    if (current == nullptr) throw Failure(Result::invalid_context, "no context is current");
    if (state.crash != Result::success) throw Failure(state.crash, state.last_error);
    action();
  });
}

int capability() {
  const char* text = std::getenv("STAND_IN_CAPABILITY");  // NOLINT(concurrency-mt-unsafe)
  return text != nullptr ? std::stoi(text) : 75;
}

stand_in::Function& function_of(Function handle) {
  return *reinterpret_cast<stand_in::Function*>(handle);
}

/// It has a copy of the parameters.
std::function<void()> command_for(const KernelNodeParams& launch) {
  const stand_in::Function& entry = function_of(launch.func);
  const stand_in::Shape shape{launch.gridDimX, launch.blockDimX, launch.sharedMemBytes};
  require(launch.gridDimY * launch.gridDimZ * launch.blockDimY * launch.blockDimZ == 1 &&
              launch.extra == nullptr,
          "the stand-in has one axis");
  require(shape.blocks > 0 && shape.threads > 0 && shape.threads <= entry.most_threads,
          "a grid has a bad size");
  require(shape.shared_bytes <= entry.most_shared_bytes, "too much shared memory");
  std::vector<std::byte> values;
  for (void** given = launch.kernelParams; const stand_in::Variable& parameter : entry.parameters) {
    values.resize(parameter.offset + parameter.bytes);
    std::memcpy(&values[parameter.offset], *given++, parameter.bytes);
  }
  require(values.size() <= 4096, "the parameters are too long");
  return [=, &entry] { execute(entry, shape, values, state.memory); };
}

}  // namespace

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
extern "C" {

// For the tests.

std::int64_t stand_in_counter(const char* name) {
  const std::lock_guard lock(state.mutex);
  state.counters["atomics"] = state.memory.atomics;
  state.counters["stack bytes"] = static_cast<std::int64_t>(state.stack_bytes);
  state.counters["bytes"] = static_cast<std::int64_t>(state.memory.used);
  return state.counters[name];
}

/// Runs what is queued, and returns any crash and forgets it, so that it fails only one test.
Result stand_in_recover() {
  anywhere([] {
    if (state.crash == Result::success) run_all();
  });
  const std::lock_guard lock(state.mutex);
  for (CUstream_st& queue : state.queues) {
    queue.finished = queue.queued();
    queue.commands.clear();
  }
  return std::exchange(state.crash, Result::success);
}

/// The text of a module that has been loaded, each once; then null.
const char* stand_in_take_module() {
  const std::lock_guard lock(state.mutex);
  static std::string taken;
  if (state.modules.empty()) return nullptr;
  taken = std::move(state.modules.front());
  state.modules.pop_front();
  return taken.c_str();
}

/// The calls on streams since the last time, as lines of a name and the number of a queue.
const char* stand_in_take_calls() {
  const std::lock_guard lock(state.mutex);
  static std::string taken;
  taken = std::exchange(state.calls, {});
  return taken.c_str();
}

// Devices and contexts.

Result cuInit(unsigned flags) {
  return anywhere([&] { require(flags == 0, "flags"); });
}
Result cuDriverGetVersion(int* version) {
  return anywhere([&] { *version = 12010; });
}
Result cuGetErrorString(Result, const char** text) {
  return anywhere([&] { *text = state.last_error.c_str(); });
}
Result cuDeviceGetCount(int* count) {
  return anywhere([&] { *count = 1; });
}
Result cuDeviceGet(int* device, int ordinal) {
  return anywhere([&] { require((*device = ordinal) == 0, "no such device"); });
}
Result cuDeviceGetName(char* name, int room, int) {
  return anywhere([&] { std::strncpy(name, "PTX interpreter", static_cast<std::size_t>(room)); });
}
Result cuDeviceGetAttribute(int* value, Attribute attribute, int) {
  const std::map<Attribute, int> values = {
      {Attribute::max_threads_per_block, 1024},
      {Attribute::warp_size, 32},
      {Attribute::multiprocessor_count, 2},
      {Attribute::l2_cache_size, 1 << 16},
      {Attribute::max_threads_per_multiprocessor, kThreadsOfMultiprocessor},
      {Attribute::compute_capability_major, capability() / 10},
      {Attribute::compute_capability_minor, capability() % 10},
      {Attribute::max_shared_memory_per_block_optin, kSharedBytes},
  };
  return anywhere([&] {
    require(values.contains(attribute), "no such attribute");
    *value = values.at(attribute);
  });
}
Result cuDeviceTotalMem_v2(std::size_t* bytes, int) {
  return anywhere([&] { *bytes = stand_in::Memory::kCapacity; });
}
Result cuDevicePrimaryCtxRetain(Context* context, int) {
  return anywhere([&] { *context = &state.context; });
}
Result cuDevicePrimaryCtxRelease_v2(int device) {
  return anywhere([&] { require(device == 0, "no such device"); });
}
Result cuCtxGetCurrent(Context* context) {
  return anywhere([&] { *context = current; });
}
Result cuCtxSetCurrent(Context context) {
  return anywhere([&] { current = context; });
}
Result cuCtxSynchronize() {
  return in_context([] {
    for (CUstream_st& queue : state.queues) wait_for(&queue);
  });
}
Result cuCtxGetLimit(std::size_t* bytes, Limit) {
  return in_context([&] { *bytes = state.stack_bytes; });
}
Result cuCtxSetLimit(Limit, std::size_t bytes) {
  return in_context([&] { state.stack_bytes = bytes; });
}

// Memory.

Result cuMemGetInfo_v2(std::size_t* unused, std::size_t* total) {
  return in_context([&] { *unused = (*total = stand_in::Memory::kCapacity) - state.memory.used; });
}
Result cuMemAlloc_v2(Address* address, std::size_t bytes) {
  return in_context([&] {
    require(bytes != 0, "an allocation is empty");
    ++state.counters["allocations"];
    *address = state.memory.allocate(bytes);
    if (*address == 0) throw Failure(Result::out_of_memory, "out of memory");
  });
}
Result cuMemFree_v2(Address address) {
  return in_context([&] {
    run_all();
    state.memory.release(address);
  });
}
Result cuMemHostAlloc(void** address, std::size_t bytes, unsigned) {
  return in_context([&] {
    std::vector<std::byte> memory(bytes);
    std::byte* const data = memory.data();
    state.pinned[data] = std::move(memory);
    *address = data;
  });
}
Result cuMemFreeHost(void* address) {
  return in_context([&] {
    run_all();
    require(state.pinned.erase(static_cast<std::byte*>(address)) == 1, "it is not pinned");
  });
}
Result cuPointerGetAttribute(void* ordinal, PointerAttribute, Address address) {
  return in_context([&] {
    checked(address, 1);
    *static_cast<int*>(ordinal) = 0;
  });
}
// A copy of memory that is not pinned has finished when the call returns.
Result cuMemcpyHtoDAsync_v2(Address to, const void* from, std::size_t bytes, Stream stream) {
  return in_context([&] {
    enqueue("upload", stream,
            [=, target = checked(to, bytes)] { std::memcpy(target, from, bytes); });
    if (!is_pinned(from, bytes)) wait_for(stream);
  });
}
Result cuMemcpyDtoHAsync_v2(void* to, Address from, std::size_t bytes, Stream stream) {
  return in_context([&] {
    enqueue("download", stream,
            [=, source = checked(from, bytes)] { std::memcpy(to, source, bytes); });
    if (!is_pinned(to, bytes)) wait_for(stream);
  });
}
Result cuMemcpyDtoDAsync_v2(Address to, Address from, std::size_t bytes, Stream stream) {
  return in_context([&] {
    require(to + bytes <= from || from + bytes <= to, "a copy overlaps its source");
    enqueue("copy", stream, [bytes, target = checked(to, bytes), source = checked(from, bytes)] {
      std::memcpy(target, source, bytes);
    });
  });
}
Result cuMemsetD32Async(Address to, unsigned word, std::size_t count, Stream stream) {
  return in_context([&] {
    require(to % sizeof word == 0, "a fill is misaligned");
    auto* target = reinterpret_cast<unsigned*>(checked(to, count * sizeof word));
    enqueue("fill", stream, [=] { std::fill_n(target, count, word); });
  });
}

// Kernels.

Result cuModuleLoadData(Module* module, const void* text) {
  return in_context([&] {
    CUmod_st* made = *module = new CUmod_st;
    if (state.modules.size() == kLongestQueue) state.modules.pop_front();
    stand_in::parse(state.modules.emplace_back(static_cast<const char*>(text)), *made);
  });
}
Result cuModuleLoadDataEx(Module* module, const void* text, unsigned count, JitOption* options,
                          void** values) {
  const Result result = cuModuleLoadData(module, text);
  if (result != Result::success && count == 2 && options[0] == JitOption::error_log_buffer) {
    state.last_error.copy(static_cast<char*>(values[0]), reinterpret_cast<std::size_t>(values[1]));
  }
  return result;
}
Result cuModuleGetFunction(Function* function, Module module, const char* name) {
  return in_context([&] {
    const auto found = module->functions.find(name);
    if (found == module->functions.end()) throw Failure(Result::not_found, name);
    *function = reinterpret_cast<Function>(&found->second);
  });
}
Result cuModuleUnload(Module module) {
  return in_context([&] {
    run_all();
    delete module;
  });
}
Result cuFuncSetAttribute(Function function, FunctionAttribute, int bytes) {
  return in_context([&] {
    require(bytes <= kSharedBytes, "too much shared memory");
    function_of(function).most_shared_bytes = static_cast<unsigned>(bytes);
  });
}
Result cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Function, int threads,
                                                   std::size_t shared_bytes) {
  return in_context([&] {
    require(threads > 0, "a block is empty");
    const int by_memory = kSharedBytes / std::max(static_cast<int>(shared_bytes), 1);
    *blocks = std::min({kBlocksOfMultiprocessor, kThreadsOfMultiprocessor / threads, by_memory});
  });
}
Result cuLaunchKernel(Function function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                      unsigned threads, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                      Stream stream, void** parameters, void** extra) {
  return in_context([&] {
    enqueue("launch", stream,
            command_for({function, blocks, grid_y, grid_z, threads, block_y, block_z, shared_bytes,
                         parameters, extra}));
    ++state.counters["launches"];
    state.counters["last blocks"] = blocks;
    state.counters["last threads"] = threads;
  });
}

// Graphs, which must be chains.

Result cuGraphCreate(Graph* graph, unsigned) {
  return in_context([&] { *graph = new CUgraph_st; });
}
Result cuGraphDestroy(Graph graph) {
  return in_context([&] { delete graph; });
}
Result cuGraphAddKernelNode_v2(GraphNode* node, Graph graph, const GraphNode* earlier,
                               std::size_t count, const KernelNodeParams* launch) {
  return in_context([&] {
    require(graph->nodes.empty() ? count == 0 : count == 1 && earlier[0] == &graph->nodes.back(),
            "a node does not follow the last");
    *node = &graph->nodes.emplace_back(CUgraphNode_st{graph->commands.size(), launch->func});
    graph->commands.push_back(command_for(*launch));
  });
}
Result cuGraphInstantiateWithFlags(GraphExec* runnable, Graph graph, Address) {
  return in_context([&] { *runnable = new CUgraphExec_st{graph->commands}; });
}
Result cuGraphExecKernelNodeSetParams_v2(GraphExec runnable, GraphNode node,
                                         const KernelNodeParams* launch) {
  return in_context([&] {
    require(launch->func == node->function, "a node's function has changed");
    ++state.counters["graph updates"];
    runnable->commands.at(node->position) = command_for(*launch);
  });
}
Result cuGraphExecDestroy(GraphExec runnable) {
  return in_context([&] { delete runnable; });
}
Result cuGraphLaunch(GraphExec runnable, Stream stream) {
  return in_context([&] {
    enqueue("graph", stream, [commands = runnable->commands] {
      for (const std::function<void()>& command : commands) command();
    });
  });
}

// Streams and events.

Result cuStreamCreate(Stream* stream, unsigned flags) {
  const bool is_non_blocking = (flags & 1U) != 0;
  return in_context(
      [&] { *stream = is_non_blocking ? &state.queues.emplace_back() : queue_of({}); });
}
Result cuStreamDestroy_v2(Stream stream) {
  return in_context([&] { run_until(queue_of(stream), stream->queued()); });
}
Result cuStreamSynchronize(Stream stream) {
  return in_context([&] { wait_for(stream); });
}
Result cuStreamWaitEvent(Stream stream, Event event, unsigned) {
  return in_context([&] {
    require(event != nullptr, "no event");
    enqueue("wait", stream, [last = *event] { run_until(last.queue, last.position); });
  });
}
Result cuEventCreate(Event* event, unsigned) {
  return in_context([&] { *event = new CUevent_st{.queue = queue_of({}), .time = {}}; });
}
Result cuEventDestroy_v2(Event event) {
  return in_context([&] {
    run_all();
    delete event;
  });
}
Result cuEventRecord(Event event, Stream stream) {
  return in_context([&] {
    enqueue("record", stream, [=] { event->time = std::chrono::steady_clock::now(); });
    event->queue = queue_of(stream);
    event->position = event->queue->queued();
  });
}
Result cuEventSynchronize(Event event) {
  return in_context([&] { wait_until(event->queue, event->position); });
}
Result cuEventElapsedTime(float* milliseconds, Event start, Event end) {
  return in_context([&] {
    require(start->position <= start->queue->finished && end->position <= end->queue->finished,
            "an event has yet to happen");
    *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
#pragma GCC visibility pop

#define LY_CUDA(name, suffix, ...) \
  static_assert(std::is_same_v<decltype(&cu##name##suffix), decltype(Driver::name)>);
#include "runtime/devices/cuda/functions.def"
#undef LY_CUDA
