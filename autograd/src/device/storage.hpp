#pragma once

#include <cstdint>
#include <memory>

#include "autograd/device.hpp"

namespace autograd::detail {

class BlockCache;

/// A number that no other storage, tensor or node has, and that is larger than all earlier ones.
std::uint64_t next_serial();

/// The memory that a tensor shares with its views. One made while recording is pending: it has a size but no memory
/// yet.
class Storage {
 public:
  Storage(std::int64_t bytes, Device device) : bytes_(bytes), device_(device) {}
  /// Borrows memory, and holds its `owner`, which may be null.
  Storage(void* data, std::int64_t bytes, Device device, std::shared_ptr<const void> owner)
      : bytes_(bytes), device_(device), data_(data), borrowed_(true), owner_(std::move(owner)) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  void allocate();
  /// Gives a pending storage the memory of `host`, which it then holds.
  void lodge_in(std::shared_ptr<const Storage> host);
  /// Makes a storage that borrows its memory borrow other memory.
  void point_at(void* data) { data_ = data; }

  [[nodiscard]] bool is_pending() const { return cache_ == nullptr && !borrowed_ && owner_ == nullptr; }
  /// Whether its memory lasts only as long as it does.
  [[nodiscard]] bool is_sole_owner() const { return !borrowed_ && owner_.use_count() <= 1; }
  [[nodiscard]] bool is_borrowed() const { return borrowed_; }
  [[nodiscard]] void* data() const { return data_; }
  [[nodiscard]] std::int64_t bytes() const { return bytes_; }
  [[nodiscard]] Device device() const { return device_; }

  const std::uint64_t serial = next_serial();
  std::uint64_t version = 0;   ///< Counts changes in place.
  std::uint64_t rewrites = 0;  ///< Counts those that were recorded for backward.
  bool is_exposed = false;     ///< Whether a user has its address, and may change it unseen.
  std::size_t buffer = 0;      ///< While it is pending, its number in the record that makes it.

 private:
  std::int64_t bytes_;
  Device device_;
  BlockCache* cache_ = nullptr;
  void* data_ = nullptr;
  bool borrowed_ = false;
  std::shared_ptr<const void> owner_;
};

std::shared_ptr<Storage> allocate(std::int64_t bytes, Device device);

}  // namespace autograd::detail
