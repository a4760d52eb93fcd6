#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include <cudnnxx/span.hpp>
#include <cudnnxx/stream.hpp>

namespace cudnnxx {

namespace detail {

struct StreamOrderedFree {
  StreamView stream;
  std::size_t count;
  void operator()(void* data) const noexcept;
};

using Allocation = std::unique_ptr<void, StreamOrderedFree>;

Allocation allocate(std::size_t count, std::size_t element_size, StreamView stream);
void fill_zero(void* data, std::size_t bytes, StreamView stream);
void copy(void* to, std::size_t to_count, const void* from, std::size_t from_count, std::size_t element_size,
          StreamView stream);

}  // namespace detail

/// Owns device memory. Allocation, copies and release are ordered on its stream, which must outlive it. Before
/// another stream uses it, and again before it is destroyed, make the one stream wait for the other.
template <class T>
class DeviceBuffer {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_const_v<T>,
                "cudnnxx: a buffer's element type must be trivially copyable and not const");

 public:
  /// `size` elements, not initialised. Throws `OutOfMemory`.
  DeviceBuffer(std::size_t size, StreamView stream, Location where = Location::current())
      : memory_{detail::at(where, [&] { return detail::allocate(size, sizeof(T), stream); })} {}

  /// `size` elements whose bytes are all 0.
  [[nodiscard]] static DeviceBuffer zeros(std::size_t size, StreamView stream, Location where = Location::current()) {
    DeviceBuffer buffer{size, stream, where};
    detail::at(where, [&] { detail::fill_zero(buffer.data(), buffer.size_bytes(), stream); });
    return buffer;
  }

  /// A copy of `values`; see `copy_from_host`.
  [[nodiscard]] static DeviceBuffer from_host(std::span<const T> values, StreamView stream,
                                              Location where = Location::current()) {
    DeviceBuffer buffer{values.size(), stream, where};
    buffer.copy_from_host(values, where);
    return buffer;
  }

  /// The sizes must be equal. Only pinned `values` have to stay alive until the stream has copied them.
  void copy_from_host(std::span<const T> values, Location where = Location::current()) {
    detail::at(where, [&] { detail::copy(data(), size(), values.data(), values.size(), sizeof(T), stream()); });
  }

  /// A copy of every element. Waits for the stream.
  [[nodiscard]] std::vector<T> to_host(Location where = Location::current()) const {
    std::vector<T> values(size());
    detail::at(where, [&] { detail::copy(values.data(), values.size(), data(), size(), sizeof(T), stream()); });
    stream().synchronize(where);
    return values;
  }

  [[nodiscard]] T* data() noexcept { return static_cast<T*>(memory_.get()); }
  [[nodiscard]] const T* data() const noexcept { return static_cast<const T*>(memory_.get()); }
  [[nodiscard]] std::size_t size() const noexcept { return memory_ ? memory_.get_deleter().count : 0; }
  [[nodiscard]] std::size_t size_bytes() const noexcept { return size() * sizeof(T); }
  [[nodiscard]] bool empty() const noexcept { return size() == 0; }
  [[nodiscard]] StreamView stream() const noexcept { return memory_.get_deleter().stream; }

  /// All of the buffer, which also converts to this by itself. A temporary has no span, since that would dangle.
  [[nodiscard]] DeviceSpan<T> span() & noexcept { return DeviceSpan<T>{data(), size()}; }
  [[nodiscard]] DeviceSpan<const T> span() const& noexcept { return DeviceSpan<const T>{data(), size()}; }
  void span() const&& = delete;

  operator DeviceSpan<T>() & noexcept { return span(); }
  operator DeviceSpan<const T>() const& noexcept { return span(); }
  operator DeviceSpan<const T>() const&& = delete;

 private:
  detail::Allocation memory_;
};

/// Scratch memory for plans. One can serve every plan that runs on its stream: size it for the largest.
using Workspace = DeviceBuffer<std::byte>;

}  // namespace cudnnxx
