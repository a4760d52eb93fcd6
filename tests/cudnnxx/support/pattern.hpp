#pragma once

#include <algorithm>

#include "host_tensor.hpp"

namespace testing {

/// Random values that repeat after `period` elements, for tensors too large to keep on the host. With a large prime for
/// the period, an element that is read from the wrong place has another value.
template <class T>
class Pattern {
 public:
  explicit Pattern(std::int64_t period, double bound = 1)
      : values_{random({period}, cx::data_type_of<T>, -bound, bound)} {}

  double operator[](std::size_t offset) const { return values_[offset % values_.size()]; }

  /// The first `size` elements, made by doubling copies.
  [[nodiscard]] cx::DeviceBuffer<T> on_gpu(std::size_t size) const {
    cx::DeviceBuffer<T> buffer{size, gpu().stream};
    const auto copy = [&](std::size_t offset, const T* from, std::size_t count) {
      count = std::min(count, size - offset);
      cx::check(
          cudaMemcpyAsync(buffer.data() + offset, from, count * sizeof(T), cudaMemcpyDefault, gpu().stream.native()),
          "filling a buffer");
    };
    const std::vector<T> first(values_.values.begin(), values_.values.end());
    copy(0, first.data(), first.size());
    for (std::size_t done = first.size(); done < size; done *= 2) copy(done, buffer.data(), done);
    return buffer;
  }

 private:
  HostTensor values_;
};

}  // namespace testing
