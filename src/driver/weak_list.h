#pragma once

#include <memory>
#include <vector>

namespace ly::driver {

/// A list that keeps nothing alive, and whose size follows the number of members that still are.
template <class T>
class WeakList {
 public:
  void add(const std::shared_ptr<T>& member) {
    if (members_.size() >= limit_) {
      std::erase_if(members_, [](const std::weak_ptr<T>& weak) { return weak.expired(); });
      limit_ = 2 * members_.size() + 16;
    }
    members_.push_back(member);
  }

  std::vector<std::shared_ptr<T>> living() const {
    std::vector<std::shared_ptr<T>> result;
    for (const std::weak_ptr<T>& weak : members_) {
      if (auto member = weak.lock()) result.push_back(std::move(member));
    }
    return result;
  }

  void clear() { members_.clear(); }

 private:
  std::vector<std::weak_ptr<T>> members_;
  std::size_t limit_ = 16;
};

}  // namespace ly::driver
