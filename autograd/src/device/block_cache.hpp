#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "autograd/device.hpp"

namespace autograd::detail {

/// Keeps freed blocks for the next request of the same size class. That spares a GPU the wait in cudaFree, and the CPU
/// a page fault for every page of every large tensor. A GPU has one stream, so a block can be reused at once.
///
/// With AUTOGRAD_NO_MEMORY_CACHING set, blocks have their exact size and are never kept, so that memory checkers see
/// every overrun.
class BlockCache {
 public:
  struct Source {
    Device device;
    std::function<void*(std::int64_t)> allocate;  ///< Returns null when memory is short.
    std::function<void(void*)> free;
    std::int64_t cache_limit;  ///< The most bytes to keep.
  };

  explicit BlockCache(Source source);

  /// Throws OutOfMemory if the source has no memory even after `release`.
  void* take(std::int64_t bytes);
  void give_back(void* block, std::int64_t bytes) noexcept;
  /// Frees every kept block.
  void release();
  /// Does so, and from now on frees each block that is given back.
  void stop_keeping();

  [[nodiscard]] std::int64_t bytes_in_use() { return read(bytes_in_use_); }
  [[nodiscard]] std::int64_t bytes_kept() { return read(bytes_kept_); }
  /// The most bytes in use since `reset_peak`.
  [[nodiscard]] std::int64_t peak() { return read(peak_); }
  void reset_peak();

 private:
  [[nodiscard]] std::int64_t size_class(std::int64_t bytes) const;
  std::int64_t read(const std::int64_t& counter) {
    const std::scoped_lock lock{mutex_};
    return counter;
  }

  Source source_;
  bool caching_;
  std::mutex mutex_;
  std::unordered_map<std::int64_t, std::vector<void*>> kept_;
  std::int64_t bytes_in_use_ = 0;
  std::int64_t bytes_kept_ = 0;
  std::int64_t peak_ = 0;
};

/// The cache of `device`. It is never destroyed, so that static tensors can be freed at exit.
BlockCache& block_cache(Device device);

}  // namespace autograd::detail
