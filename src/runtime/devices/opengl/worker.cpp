#include "runtime/devices/opengl/worker.h"

#include <utility>

namespace ly::runtime::opengl {

Worker::~Worker() {
  post([this] { must_end_ = true; });
  thread_.join();
}

void Worker::post(Job job) {
  constexpr std::size_t kMostJobs = 1024;
  std::unique_lock lock(mutex_);
  if (jobs_.size() >= kMostJobs) is_idle_.wait(lock, [&] { return jobs_.empty(); });
  jobs_.push_back(std::move(job));
  lock.unlock();
  has_work_.notify_one();
}

void Worker::run(Job job) {
  post(std::move(job));
  std::unique_lock lock(mutex_);
  is_idle_.wait(lock, [&] { return jobs_.empty(); });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Worker::work() {
  std::unique_lock lock(mutex_);
  while (!must_end_) {
    has_work_.wait(lock, [&] { return !jobs_.empty(); });
    const Job job = std::move(jobs_.front());
    lock.unlock();
    std::exception_ptr thrown;
    try {
      job();
    } catch (...) {
      thrown = std::current_exception();
    }
    lock.lock();
    if (!failure_) failure_ = thrown;
    jobs_.pop_front();
    if (jobs_.empty()) is_idle_.notify_all();
  }
}

}  // namespace ly::runtime::opengl
