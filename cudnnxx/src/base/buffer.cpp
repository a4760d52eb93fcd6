#include <cudnnxx/buffer.hpp>

#include "base/errors.hpp"
#include "base/release.hpp"

namespace cudnnxx::detail {

void check_subspan(std::size_t offset, std::size_t count, std::size_t size) {
  require(offset <= size && count <= size - offset, "{} elements from offset {} do not fit a span of {}", count, offset,
          size);
}

void StreamOrderedFree::operator()(void* data) const noexcept {
  release_on(stream.device(), [&] { cudaFreeAsync(data, stream.native()); });
}

Allocation allocate(std::size_t count, std::size_t element_size, StreamView stream) {
  std::ptrdiff_t bytes = 0;
  require(!__builtin_mul_overflow(count, element_size, &bytes),
          "a buffer of {} elements of {} bytes has more bytes than 63 bits can count", count, element_size);
  const Device device = stream.device();
  const DeviceGuard guard{device};
  void* data = nullptr;
  if (const cudaError_t status = bytes > 0 ? cudaMallocAsync(&data, bytes, stream.native()) : cudaSuccess;
      status != cudaSuccess) {
    std::size_t free = 0;
    std::size_t total = 0;
    cudaMemGetInfo(&free, &total);
    raise(status, fmt::format("allocating {} on GPU {}, which has {} free of {}", bytes_to_string(bytes),
                              device.index(), bytes_to_string(free), bytes_to_string(total)));
  }
  return Allocation{data, {StreamView{stream.native(), device}, count}};
}

void fill_zero(void* data, std::size_t bytes, StreamView stream) {
  if (bytes == 0) return;
  const DeviceGuard guard{stream.device()};
  check(cudaMemsetAsync(data, 0, bytes, stream.native()), "zeroing a buffer");
}

void copy(void* to, std::size_t to_count, const void* from, std::size_t from_count, std::size_t element_size,
          StreamView stream) {
  require(to_count == from_count, "cannot copy {} elements into a buffer of {}", from_count, to_count);
  if (to_count == 0) return;
  const DeviceGuard guard{stream.device()};
  check(cudaMemcpyAsync(to, from, to_count * element_size, cudaMemcpyDefault, stream.native()), "copying a buffer");
}

}  // namespace cudnnxx::detail
