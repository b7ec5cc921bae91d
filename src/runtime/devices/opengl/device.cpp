#include "runtime/devices/opengl/device.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>

#include "runtime/devices/opengl/context.h"
#include "runtime/devices/opengl/worker.h"
#include "runtime/devices/shader_device.h"
#include "support/error.h"

namespace ly::runtime::opengl {
namespace {

/// No driver may ask more of a binding's offset, and every allocation is a multiple of it.
constexpr std::int64_t kBindingAlignment = 256;

struct Programs final : DeviceKernel {
  struct Task {
    Shader shader;
    GLuint program = 0;
    GLint words_location = -1;
    std::int64_t block_size = 0;
    std::uint32_t tag = 0;
  };

  Worker* worker = nullptr;
  std::string name;
  std::vector<Task> tasks;
  std::vector<BufferUse> buffers;

  ~Programs() override {
    for (const Task& task : tasks) {
      worker->post([program = task.program] { api().glDeleteProgram(program); });
    }
  }
};

/// Only on the worker.
GLenum bind(GLenum target, DeviceHandle buffer) {
  api().glBindBuffer(target, static_cast<GLuint>(buffer));
  return target;
}

/// Only on the worker.
GLuint link(const std::string& source) {
  const Api& gl = api();
  const char* text = source.c_str();
  const GLuint program = gl.glCreateShaderProgramv(GL_COMPUTE_SHADER, 1, &text);
  check("compiling a shader");
  GLint is_linked = 0;
  gl.glGetProgramiv(program, GL_LINK_STATUS, &is_linked);
  if (is_linked != 0) return program;
  std::array<char, 2000> log{};
  gl.glGetProgramInfoLog(program, log.size(), nullptr, log.data());
  gl.glDeleteProgram(program);
  throw Error(ErrorKind::compilation, strf("the OpenGL driver refused a shader:\n{}", log.data()));
}

class OpenGlDevice final : public Device {
 public:
  OpenGlDevice() {
    worker_.run([&] {
      adapter_ = adapters().front();
      context_.emplace(adapter_.display);
      gl_.glGenQueries(2, stamps_.data());
    });
    if (has(description().target, kLimitsLoops)) {
      alarm_word_ = {allocate(kBindingAlignment), 0, sizeof(std::uint32_t)};
      fill(alarm_word_, 0);
    }
  }

  ~OpenGlDevice() override {
    worker_.post([this] { context_.reset(); });
  }

  const DeviceDescription& description() const override { return adapter_.description; }

  DeviceHandle allocate(std::int64_t bytes) override {
    if (bytes > description().memory_bytes) return 0;
    GLuint buffer = 0;
    worker_.run([&] {
      check("running earlier commands");
      gl_.glGenBuffers(1, &buffer);
      gl_.glBufferData(bind(GL_COPY_WRITE_BUFFER, buffer), bytes, nullptr, GL_DYNAMIC_COPY);
      if (gl_.glGetError() == GL_NO_ERROR) return;
      gl_.glDeleteBuffers(1, &buffer);
      buffer = 0;
    });
    return buffer;
  }

  void release(DeviceHandle handle) override {
    worker_.post([this, buffer = static_cast<GLuint>(handle)] { gl_.glDeleteBuffers(1, &buffer); });
  }

  void upload(DeviceSpan to, const std::byte* from) override {
    constexpr std::int64_t kWorthWaiting = 64 << 10;  // Rather than copying twice.
    const auto send = [this, to](const std::byte* data) {
      gl_.glBufferSubData(bind(GL_COPY_WRITE_BUFFER, to.handle), to.offset, to.bytes, data);
    };
    if (to.bytes >= kWorthWaiting) return worker_.run([&] { send(from); });
    worker_.post([send, copy = std::vector(from, from + to.bytes)] { send(copy.data()); });
  }

  void download(std::byte* to, DeviceSpan from) override {
    worker_.run([&] {
      read(to, from);
      report_problems();
    });
  }

  void copy(DeviceSpan to, DeviceSpan from) override {
    worker_.post([this, to, from] {
      gl_.glCopyBufferSubData(bind(GL_COPY_READ_BUFFER, from.handle),
                              bind(GL_COPY_WRITE_BUFFER, to.handle), from.offset, to.offset,
                              to.bytes);
    });
  }

  void fill(DeviceSpan to, std::uint32_t word) override {
    worker_.post([this, to, word] { clear(to, word); });
  }

  std::unique_ptr<DeviceKernel> load(const KernelInfo& info, const GridInfo& grid,
                                     std::string_view code) override {
    auto kernel = std::make_unique<Programs>();
    kernel->worker = &worker_;
    kernel->name = info.name;
    kernel->buffers = grid.buffers;
    worker_.run([&] {
      for (Shader& shader : decode_shaders(code)) {
        const std::size_t task = kernel->tasks.size();
        const GLuint program = link(std::exchange(shader.code, {}));
        kernel->tasks.push_back({std::move(shader), program,
                                 gl_.glGetUniformLocation(program, "words"),
                                 grid.tasks[task].block_size, alarm_.tag_for(info, task)});
      }
    });
    return kernel;
  }

  void launch(DeviceKernel& loaded, std::size_t number, std::int64_t blocks,
              const DeviceArguments& arguments) override {
    const auto& kernel = static_cast<const Programs&>(loaded);
    const Programs::Task& task = kernel.tasks[number];
    // All are checked, so that a launch which cannot finish does not start.
    std::vector<DeviceSpan> span_of_slot(arguments.slots.size() + 1, alarm_word_);
    for (std::size_t i = 0; i < kernel.buffers.size(); ++i) {
      const int slot = kernel.buffers[i].slot;
      span_of_slot[slot] = bound_range(kernel, arguments.bindings[i].reach);
      arguments.slots[slot] = arguments.bindings[i].origin - span_of_slot[slot].offset;
    }
    std::vector<DeviceSpan> spans;
    for (const std::uint32_t slot : task.shader.bindings) spans.push_back(span_of_slot[slot]);
    std::vector<std::uint32_t> words(task.shader.words.size());
    gather_words(task.shader, arguments.slots, 0, task.tag, words.data());

    worker_.post([this, &task, blocks, spans = std::move(spans), words = std::move(words)] {
      constexpr std::int64_t kThreadsWorthStarting = 1 << 19;
      gl_.glUseProgram(task.program);
      for (GLuint point = 0; point < spans.size(); ++point) {
        const auto& [buffer, offset, bytes] = spans[point];
        gl_.glBindBufferRange(GL_SHADER_STORAGE_BUFFER, point, static_cast<GLuint>(buffer), offset,
                              bytes);
      }
      gl_.glUniform1uiv(task.words_location, static_cast<GLsizei>(words.size()), words.data());
      gl_.glDispatchCompute(static_cast<GLuint>(blocks), 1, 1);
      gl_.glMemoryBarrier(GL_SHADER_STORAGE_BARRIER_BIT | GL_BUFFER_UPDATE_BARRIER_BIT);
      if (blocks * task.block_size >= kThreadsWorthStarting) gl_.glFlush();
    });
  }

  void drain() override {
    worker_.run([&] { gl_.glFinish(); });
  }

  void synchronize() override {
    worker_.run([&] {
      gl_.glFinish();
      report_problems();
    });
  }

  Nanoseconds time(FunctionRef<void()> enqueue) override {
    // Mesa's software driver takes its timestamps in the rasteriser, which sees no compute shader.
    if (description().is_software) return Device::time(enqueue);
    worker_.post([this] { gl_.glQueryCounter(stamps_[0], GL_TIMESTAMP); });
    enqueue();
    std::array<GLuint64, 2> moments{};
    worker_.run([&] {
      gl_.glQueryCounter(stamps_[1], GL_TIMESTAMP);
      for (const int i : {0, 1})
        gl_.glGetQueryObjectui64v(stamps_[i], GL_QUERY_RESULT, &moments[i]);
      report_problems();
    });
    return Nanoseconds(static_cast<double>(moments[1] - moments[0]));
  }

 private:
  DeviceSpan bound_range(const Programs& kernel, DeviceSpan reach) const {
    const std::int64_t start = reach.offset / kBindingAlignment * kBindingAlignment;
    const std::int64_t words =
        (std::max<std::int64_t>(reach.offset + reach.bytes - start, 1) + 3) / 4;
    if (4 * words > adapter_.largest_binding) {
      throw Error(ErrorKind::runtime,
                  strf("kernel '{}' uses an array of {} bytes, but OpenGL on {} binds at most {}; "
                       "ti.vulkan has no such limit",
                       kernel.name, 4 * words, description().name, adapter_.largest_binding));
    }
    return {reach.handle, start, 4 * words};
  }

  // On the worker.

  void read(void* to, DeviceSpan from) const {
    gl_.glGetBufferSubData(bind(GL_COPY_READ_BUFFER, from.handle), from.offset, from.bytes, to);
  }

  void clear(DeviceSpan to, std::uint32_t word) const {
    gl_.glClearBufferSubData(bind(GL_COPY_WRITE_BUFFER, to.handle), GL_R32UI, to.offset, to.bytes,
                             GL_RED_INTEGER, GL_UNSIGNED_INT, &word);
  }

  void report_problems() const {
    check("running commands");
    std::uint32_t tag = 0;
    if (alarm_word_.handle != 0) read(&tag, alarm_word_);
    if (tag == 0) return;
    clear(alarm_word_, 0);
    alarm_.raise(tag);
  }

  const Api& gl_ = api();
  Adapter adapter_;
  std::optional<Context> context_;
  std::array<GLuint, 2> stamps_{};
  DeviceSpan alarm_word_;
  LoopAlarm alarm_;
  Worker worker_;  // Last, so that its jobs end while the rest exists.
};

}  // namespace

std::vector<DeviceDescription> list_devices() {
  std::vector<DeviceDescription> devices;
  Worker().run([&] {
    for (const Adapter& adapter : adapters()) devices.push_back(adapter.description);
  });
  return devices;
}

std::unique_ptr<Device> open_device() { return std::make_unique<OpenGlDevice>(); }

}  // namespace ly::runtime::opengl
