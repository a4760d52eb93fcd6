// Arithmetic on shapes and strides. The stride of a dimension of size 1 never decides anything.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>

#include "autograd/tensor.hpp"
#include "kernels/number.hpp"

namespace autograd::detail {

/// Everything about a tensor but its memory and its history.
struct Layout {
  Shape shape;
  Shape strides;
  std::int64_t offset = 0;
  DType dtype{};
  Device device{};

  [[nodiscard]] std::int64_t numel() const;
  /// Whether the elements fill one block of memory, in whatever order.
  [[nodiscard]] bool is_dense() const;
  /// Whether they do so with the last dimension innermost and the first outermost.
  [[nodiscard]] bool is_row_major() const;
  /// Whether a stride of 0 makes several elements share an address.
  [[nodiscard]] bool is_expanded() const;
  /// Whether `other_strides` would put every element in the same place.
  [[nodiscard]] bool has_strides(const Shape& other_strides) const;
  /// The dimensions, from the outermost in memory to the innermost.
  [[nodiscard]] Shape order() const;

  friend bool operator==(const Layout&, const Layout&) = default;
};

/// The order of the dimensions in `format`, the outermost first.
Shape order_of(MemoryFormat format, std::size_t rank);

/// A dense layout with its dimensions in `order`. Throws for a negative size or a byte count beyond 63 bits.
Layout dense(Shape shape, const Shape& order, DType dtype, Device device);
Layout dense(Shape shape, DType dtype, Device device, MemoryFormat format = MemoryFormat::contiguous);

/// A dense layout in the same order as `other`, or row-major if that is expanded.
Layout dense_like(const Layout& other);

/// The strides that show `from`'s elements in `shape` without moving them, if there are any.
std::optional<Shape> view_strides(const Layout& from, const Shape& shape);

/// The shape that both broadcast to.
Shape broadcast(std::string_view op, const Shape& a, const Shape& b);

/// A dimension in [0, rank), counting a negative one from the end. A 0-D tensor takes 0 and -1.
std::int64_t wrap_dim(std::string_view op, std::int64_t dim, std::int64_t rank);

/// For each dimension, whether `dims` names it. Throws if one is named twice.
std::vector<bool> dim_mask(std::string_view op, const Shape& dims, std::int64_t rank);

/// The permutation that undoes `order`.
Shape inverse(const Shape& order);

/// The product of the sizes in [first, last).
std::int64_t product(const Shape& shape, std::int64_t first, std::int64_t last);

constexpr bool is_half(DType dtype) { return dtype == float16 || dtype == bfloat16; }

/// The type in which arithmetic on `dtype` is done: float32, float64 or int64.
constexpr DType compute_type(DType dtype) {
  if (!is_floating_point(dtype)) return int64;
  return dtype == float64 ? float64 : float32;
}

/// `number` as a kernel that computes in `compute` is given it: the bits of an int64 or of a float64.
constexpr std::int64_t bits_of(Scalar number, DType compute) {
  return compute == int64 ? number.integer() : std::bit_cast<std::int64_t>(number.real());
}

constexpr kernels::Type kernel_type(DType dtype) { return static_cast<kernels::Type>(dtype); }
static_assert(kernel_type(boolean) == kernels::Type::boolean && kernel_type(uint8) == kernels::Type::uint8 &&
              kernel_type(int32) == kernels::Type::int32 && kernel_type(int64) == kernels::Type::int64 &&
              kernel_type(float16) == kernels::Type::float16 && kernel_type(bfloat16) == kernels::Type::bfloat16 &&
              kernel_type(float32) == kernels::Type::float32 && kernel_type(float64) == kernels::Type::float64);

}  // namespace autograd::detail
