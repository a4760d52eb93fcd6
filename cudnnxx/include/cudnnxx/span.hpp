#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <cudnnxx/error.hpp>

namespace cudnnxx {

/// A power of two that a pointer is a multiple of.
struct Alignment {
  /// The most that any engine asks for, and what descriptors assume unless told otherwise.
  static constexpr std::size_t full = 16;

  constexpr explicit Alignment(std::size_t value = full) noexcept : bytes{value} {}
  bool operator==(const Alignment&) const = default;

  std::size_t bytes;
};

namespace detail {
void check_subspan(std::size_t offset, std::size_t count, std::size_t size);
}

/// `size` elements of device memory that someone else owns. T may be const.
template <class T>
class DeviceSpan {
 public:
  using element_type = T;

  constexpr DeviceSpan() noexcept = default;
  /// Over anybody's device pointer. `size` counts elements.
  constexpr explicit DeviceSpan(T* data, std::size_t size) noexcept : data_{data}, size_{size} {}

  /// Adds const.
  template <class U>
    requires std::same_as<const U, T> && (!std::is_const_v<U>)
  constexpr DeviceSpan(DeviceSpan<U> other) noexcept : DeviceSpan{other.data(), other.size()} {}

  [[nodiscard]] constexpr T* data() const noexcept { return data_; }
  [[nodiscard]] constexpr std::size_t size() const noexcept { return size_; }
  [[nodiscard]] constexpr std::size_t size_bytes() const noexcept { return size_ * sizeof(T); }
  [[nodiscard]] constexpr bool empty() const noexcept { return size_ == 0; }

  /// Throws `InvalidArgument` if the range passes the end.
  [[nodiscard]] DeviceSpan subspan(std::size_t offset, std::size_t count, Location where = Location::current()) const {
    detail::at(where, [&] { detail::check_subspan(offset, count, size_); });
    return DeviceSpan{data_ + offset, count};
  }
  /// From `offset` to the end.
  [[nodiscard]] DeviceSpan subspan(std::size_t offset, Location where = Location::current()) const {
    return subspan(offset, offset < size_ ? size_ - offset : 0, where);
  }

  /// The alignment to give a descriptor for this memory.
  [[nodiscard]] Alignment alignment() const noexcept {
    const auto address = reinterpret_cast<std::uintptr_t>(data_) | Alignment::full;
    return Alignment{address & (~address + 1)};
  }

 private:
  T* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace cudnnxx
