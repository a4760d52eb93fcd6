#pragma once

#include <list>
#include <string>
#include <string_view>
#include <unordered_map>

namespace cudnnxx::detail {

/// A map that drops its least recently used entry when it is full.
template <class Value>
class Lru {
 public:
  explicit Lru(std::size_t capacity) : capacity_{capacity} {}
  Lru(const Lru&) = delete;
  Lru& operator=(const Lru&) = delete;

  [[nodiscard]] const Value* find(std::string_view key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.end(), entries_, found->second);
    return &found->second->second;
  }

  void put(const std::string& key, Value value) {
    if (find(key) == nullptr) {
      entries_.emplace_back(key, Value{});
      index_.emplace(entries_.back().first, std::prev(entries_.end()));
    }
    entries_.back().second = std::move(value);
    if (entries_.size() > capacity_) {
      index_.erase(entries_.front().first);
      entries_.pop_front();
    }
  }

  [[nodiscard]] std::size_t size() const noexcept { return entries_.size(); }

 private:
  using Entries = std::list<std::pair<const std::string, Value>>;

  std::size_t capacity_;
  Entries entries_;
  std::unordered_map<std::string_view, typename Entries::iterator> index_;
};

}  // namespace cudnnxx::detail
