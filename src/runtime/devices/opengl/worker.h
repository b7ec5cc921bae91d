#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace ly::runtime::opengl {

/// A thread that runs jobs in order. An OpenGL context belongs to one thread, and the caller's may
/// have the program's own.
class Worker {
 public:
  using Job = std::function<void()>;

  Worker() = default;
  /// Finishes the jobs first.
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  /// Waits only when the thread is far behind.
  void post(Job job);
  /// Waits for this job and all before it, and throws the first exception that any of them threw.
  void run(Job job);

 private:
  void work();

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable is_idle_;
  std::deque<Job> jobs_;  // The first is running.
  std::exception_ptr failure_;
  bool must_end_ = false;
  std::thread thread_{&Worker::work, this};
};

}  // namespace ly::runtime::opengl
