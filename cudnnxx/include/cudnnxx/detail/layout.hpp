#pragma once

#include <cudnn.h>

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include <cudnnxx/format.hpp>
#include <cudnnxx/shape.hpp>
#include <cudnnxx/span.hpp>

namespace cudnnxx::detail {

using Ints = std::span<const std::int64_t>;

[[nodiscard]] std::size_t size_of(cudnnDataType_t type) noexcept;
[[nodiscard]] std::string_view name_of(cudnnDataType_t type) noexcept;

/// What a typed descriptor says, as run-time values: the form in which the compiled core works. Always valid:
/// dimensions and strides are positive, and the byte count fits 63 bits.
class Layout {
 public:
  Layout(cudnnDataType_t type, Order order, Ints dims, Alignment alignment);
  Layout(cudnnDataType_t type, Ints dims, Ints strides, Alignment alignment);

  [[nodiscard]] cudnnDataType_t type() const noexcept { return type_; }
  [[nodiscard]] Order order() const noexcept { return order_; }
  [[nodiscard]] int rank() const noexcept { return rank_; }
  [[nodiscard]] Ints dims() const noexcept { return Ints{dims_}.first(rank_); }
  [[nodiscard]] Ints strides() const noexcept { return Ints{strides_}.first(rank_); }
  [[nodiscard]] std::int64_t dim(int axis) const noexcept { return dims_[axis]; }
  [[nodiscard]] Alignment alignment() const noexcept { return alignment_; }

  /// How many elements the tensor has.
  [[nodiscard]] std::size_t count() const noexcept { return count_; }
  /// How many elements lie from the first to the last, gaps included.
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] std::size_t size_bytes() const noexcept { return size_ * size_of(type_); }

  /// Whether the memory is that of a packed tensor in this order. Strides of size-1 dimensions do not count.
  [[nodiscard]] bool is_packed_as(Order order) const;
  /// False only if no two elements share an address.
  [[nodiscard]] bool may_overlap_itself() const;

  /// Such as "half NHWC [256, 64, 56, 56]". Layouts that differ print differently.
  [[nodiscard]] std::string to_string() const;
  bool operator==(const Layout&) const = default;

 private:
  void measure();

  cudnnDataType_t type_;
  Order order_;
  int rank_;
  std::array<std::int64_t, CUDNN_DIM_MAX> dims_{};
  std::array<std::int64_t, CUDNN_DIM_MAX> strides_{};
  Alignment alignment_;
  std::size_t count_ = 0;
  std::size_t size_ = 0;
};

template <int Rank>
Dims<Rank> to_dims(Ints values) {
  Dims<Rank> dims = Dims<Rank>::filled(0);
  for (int axis = 0; axis < Rank; ++axis) dims[axis] = values[axis];
  return dims;
}

/// How the library's templates get between a typed descriptor and its run-time form. Users have no need to.
struct Access {
  template <class Descriptor>
  static const Layout& layout(const Descriptor& descriptor) noexcept {
    return descriptor.layout_;
  }

  /// The run-time form of an operation's descriptor.
  template <class Descriptor>
  static const auto& erased(const Descriptor& descriptor) noexcept {
    return descriptor.erased_;
  }

  /// A set of named operands as a list, in the order of the operation's slots.
  template <class Operands>
  static auto memory(const Operands& operands) {
    return operands.erased();
  }

  template <class Descriptor>
  static Descriptor make(const Layout& layout) {
    return Descriptor(layout);
  }
};

template <class Descriptor>
const Layout& layout_of(const Descriptor& descriptor) noexcept {
  return Access::layout(descriptor);
}

}  // namespace cudnnxx::detail
