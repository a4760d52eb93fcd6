#include "device/storage.hpp"

#include <atomic>

#include "device/block_cache.hpp"

namespace autograd::detail {

std::uint64_t next_serial() {
  static std::atomic<std::uint64_t> last{0};
  return ++last;
}

void Storage::allocate() {
  BlockCache& cache = block_cache(device_);
  if (bytes_ > 0) data_ = cache.take(bytes_);
  cache_ = &cache;
}

void Storage::lodge_in(std::shared_ptr<const Storage> host) {
  data_ = host->data();
  owner_ = std::move(host);
}

Storage::~Storage() {
  if (data_ != nullptr && cache_ != nullptr) cache_->give_back(data_, bytes_);
}

std::shared_ptr<Storage> allocate(std::int64_t bytes, Device device) {
  auto storage = std::make_shared<Storage>(bytes, device);
  storage->allocate();
  return storage;
}

}  // namespace autograd::detail
