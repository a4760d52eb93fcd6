#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <utility>

namespace cudnnxx::detail {

/// A map that drops its least recently used entry when it is full.
template <class Key, class Value>
class Lru {
 public:
  explicit Lru(std::size_t capacity) : capacity_{capacity} {}
  Lru(const Lru&) = delete;
  Lru& operator=(const Lru&) = delete;

  [[nodiscard]] const Value* find(const Key& key) {
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    order_.splice(order_.end(), order_, found->second.place);
    return &found->second.value;
  }

  void put(const Key& key, Value value) {
    if (find(key) == nullptr) {
      const auto added = entries_.try_emplace(key).first;
      added->second.place = order_.insert(order_.end(), &added->first);
    }
    entries_.at(key).value = std::move(value);
    if (entries_.size() > capacity_) {
      entries_.erase(entries_.find(*order_.front()));
      order_.pop_front();
    }
  }

  [[nodiscard]] std::size_t size() const noexcept { return entries_.size(); }
  [[nodiscard]] bool is_full() const noexcept { return size() == capacity_; }

 private:
  struct Entry {
    Value value;
    typename std::list<const Key*>::iterator place;
  };

  std::size_t capacity_;
  std::map<Key, Entry> entries_;
  std::list<const Key*> order_;  ///< The least recently used first.
};

}  // namespace cudnnxx::detail
