#include "runtime/devices/cuda/launch_batch.h"

#include <utility>

namespace ly::runtime::cuda {
namespace {

constexpr std::size_t kFewestInGraph = 4;
constexpr std::size_t kMostWaiting = 128;
constexpr std::size_t kMostSequences = 64;

KernelNodeParams node_for(const LaunchBatch::Shape& shape, void** parameters) {
  return {.func = shape.entry,
          .gridDimX = shape.blocks,
          .blockDimX = shape.threads,
          .sharedMemBytes = shape.shared_bytes,
          .kernelParams = parameters};
}

}  // namespace

void LaunchBatch::add(Shape shape, std::span<const std::uint64_t> parameter) {
  shapes_.push_back(shape);
  parameters_.emplace_back(parameter.begin(), parameter.end());
  if (shapes_.size() == kMostWaiting) submit();
}

void LaunchBatch::submit() {
  if (shapes_.empty()) return;
  const Driver& api = driver();
  const std::vector<Shape> shapes = std::exchange(shapes_, {});
  Parameters parameters = std::exchange(parameters_, {});

  const bool may_be_graph = shapes.size() >= kFewestInGraph && api.has_graphs;
  const auto known = may_be_graph ? seen_.find(shapes) : seen_.end();
  if (known == seen_.end()) {
    for (std::size_t k = 0; k < shapes.size(); ++k) {
      void* parameter = parameters[k].data();
      check(api.LaunchKernel(shapes[k].entry, shapes[k].blocks, 1, 1, shapes[k].threads, 1, 1,
                             shapes[k].shared_bytes, nullptr, &parameter, nullptr),
            "launch a kernel");
    }
    if (!may_be_graph) return;
    if (seen_.size() == kMostSequences) forget_graphs();
    seen_.try_emplace(shapes);
    return;
  }

  Recorded& recorded = known->second;
  if (recorded.runnable == nullptr) record(recorded, shapes, parameters);
  for (std::size_t k = 0; k < shapes.size(); ++k) {
    if (parameters[k] == recorded.parameters[k]) continue;
    void* parameter = parameters[k].data();
    const KernelNodeParams node = node_for(shapes[k], &parameter);
    check(api.GraphExecKernelNodeSetParams(recorded.runnable, recorded.nodes[k], &node),
          "change a graph");
    recorded.parameters[k] = std::move(parameters[k]);
  }
  check(api.GraphLaunch(recorded.runnable, nullptr), "launch a graph");
}

void LaunchBatch::record(Recorded& recorded, const std::vector<Shape>& shapes,
                         Parameters& parameters) {
  const Driver& api = driver();
  if (recorded.graph != nullptr) api.GraphDestroy(recorded.graph);  // An attempt has failed.
  recorded = {.parameters = parameters};
  check(api.GraphCreate(&recorded.graph, 0), "make a graph");
  for (std::size_t k = 0; k < shapes.size(); ++k) {
    void* parameter = parameters[k].data();
    const KernelNodeParams node = node_for(shapes[k], &parameter);
    GraphNode added = nullptr;
    check(api.GraphAddKernelNode(&added, recorded.graph, k == 0 ? nullptr : &recorded.nodes.back(),
                                 k == 0 ? 0 : 1, &node),
          "add to a graph");
    recorded.nodes.push_back(added);
  }
  check(api.GraphInstantiateWithFlags(&recorded.runnable, recorded.graph, 0), "finish a graph");
}

// The driver keeps a graph that is still running until it has finished.
void LaunchBatch::forget_graphs() {
  for (const auto& entry : std::exchange(seen_, {})) {
    if (entry.second.runnable != nullptr) driver().GraphExecDestroy(entry.second.runnable);
    if (entry.second.graph != nullptr) driver().GraphDestroy(entry.second.graph);
  }
}

}  // namespace ly::runtime::cuda
