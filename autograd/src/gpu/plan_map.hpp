#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>

namespace autograd::detail::gpu {

/// Keeps the `capacity` most recently used plans. They are shared, since a CUDA graph may outlive their place here.
template <class Key, class Plan>
class PlanMap {
 public:
  PlanMap() = default;
  explicit PlanMap(std::size_t capacity) : capacity_(capacity) {}

  /// The plan for `key`, from `make()` if there is none.
  template <class Make>
  std::shared_ptr<const Plan> get(const Key& key, const Make& make) {
    auto found = entries_.find(key);
    if (found == entries_.end()) {
      auto plan = std::make_shared<const Plan>(make());
      if (entries_.size() == capacity_) {
        entries_.erase(std::ranges::min_element(entries_, {}, [](const auto& entry) { return entry.second.last_use; }));
      }
      found = entries_.emplace(key, Entry{std::move(plan)}).first;
    }
    found->second.last_use = ++clock_;
    return found->second.plan;
  }

  void erase(const Key& key) { entries_.erase(key); }

  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  [[nodiscard]] bool must_evict_for(const Key& key) const { return size() == capacity_ && !entries_.contains(key); }

 private:
  struct Entry {
    std::shared_ptr<const Plan> plan;
    std::uint64_t last_use = 0;
  };

  std::size_t capacity_ = 1024;
  std::map<Key, Entry> entries_;
  std::uint64_t clock_ = 0;
};

}  // namespace autograd::detail::gpu
