#include "device/block_cache.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>
#include <utility>

#include "base/check.hpp"
#include "device/gpu.hpp"

namespace autograd::detail {
namespace {

constexpr std::int64_t alignment = 64;
constexpr std::int64_t largest_step = 16 << 20;

double mebibytes(std::int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

void* allocate_on_host(std::int64_t bytes) {
  void* block = nullptr;
  return posix_memalign(&block, alignment, bytes) == 0 ? block : nullptr;
}

}  // namespace

BlockCache::BlockCache(Source source)
    : source_(std::move(source)), caching_(std::getenv("AUTOGRAD_NO_MEMORY_CACHING") == nullptr) {}

// Eight classes to each power of two waste at most an eighth of a block, and a large one wastes far less.
std::int64_t BlockCache::size_class(std::int64_t bytes) const {
  if (!caching_ || bytes > std::numeric_limits<std::int64_t>::max() / 2) return bytes;
  const auto step =
      std::clamp(static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(bytes) / 8), alignment, largest_step);
  return (bytes + step - 1) / step * step;
}

void* BlockCache::take(std::int64_t bytes) {
  const std::int64_t size = size_class(bytes);
  {
    const std::scoped_lock lock{mutex_};
    if (const auto found = kept_.find(size); found != kept_.end() && !found->second.empty()) {
      void* const block = found->second.back();
      found->second.pop_back();
      bytes_kept_ -= size;
      bytes_in_use_ += size;
      peak_ = std::max(peak_, bytes_in_use_);
      return block;
    }
  }
  void* block = source_.allocate(size);
  if (block == nullptr) {
    release();
    block = source_.allocate(size);
  }
  const std::scoped_lock lock{mutex_};
  require<OutOfMemory>(block != nullptr, "allocate",
                       "{} is out of memory: {:.1f} MiB were asked for, and tensors already hold {:.1f} MiB",
                       source_.device, mebibytes(size), mebibytes(bytes_in_use_));
  bytes_in_use_ += size;
  peak_ = std::max(peak_, bytes_in_use_);
  return block;
}

void BlockCache::give_back(void* block, std::int64_t bytes) noexcept {
  const std::int64_t size = size_class(bytes);
  {
    const std::scoped_lock lock{mutex_};
    bytes_in_use_ -= size;
    if (caching_ && size <= source_.cache_limit - bytes_kept_) {
      kept_[size].push_back(block);
      bytes_kept_ += size;
      return;
    }
  }
  source_.free(block);
}

void BlockCache::release() {
  decltype(kept_) kept;
  {
    const std::scoped_lock lock{mutex_};
    kept.swap(kept_);
    bytes_kept_ = 0;
  }
  for (const auto& [size, blocks] : kept) std::ranges::for_each(blocks, source_.free);
}

void BlockCache::stop_keeping() {
  {
    const std::scoped_lock lock{mutex_};
    source_.cache_limit = 0;
  }
  release();
}

void BlockCache::reset_peak() {
  const std::scoped_lock lock{mutex_};
  peak_ = bytes_in_use_;
}

BlockCache& block_cache(Device device) {
  if (device.is_cuda()) return gpu::block_cache(device);
  // The system overcommits, so no failed allocation would ever tell this cache to shrink.
  constexpr std::int64_t host_limit = std::int64_t{1} << 30;
  static auto* const host =
      new BlockCache{{device, allocate_on_host, [](void* block) { std::free(block); }, host_limit}};
  return *host;
}

}  // namespace autograd::detail
