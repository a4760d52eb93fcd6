#pragma once

// Layouts derived from other layouts.

#include <optional>
#include <vector>

#include <cudnnxx/detail/layout.hpp>

namespace cudnnxx::detail {

/// The type that arithmetic on this data is done in.
[[nodiscard]] constexpr cudnnDataType_t compute_type(cudnnDataType_t data) noexcept {
  return data == CUDNN_DATA_DOUBLE ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
}

/// A packed layout for memory that the library owns, and so knows to be aligned.
[[nodiscard]] Layout packed(cudnnDataType_t type, Order order, const std::vector<std::int64_t>& dims,
                            Alignment alignment = Alignment{});

[[nodiscard]] std::vector<std::int64_t> dims_of(const Layout& layout);

/// The same memory with at least four dimensions, which is the fewest that most of cuDNN takes. Rank 3 gains a
/// height of 1; smaller ranks gain trailing dimensions.
[[nodiscard]] Layout at_least_4d(const Layout& layout);

/// Nothing if it has one channel or one pixel, and so lies in either.
[[nodiscard]] std::optional<Order> evident_order(const Layout& layout);

/// The same memory, packed in `order` if it is so. The stride of a dimension of 1 is the caller's whim, but cuDNN reads
/// a tensor's order and the alignment of its rows from it. Here it follows from the others, and from `order` if they
/// leave that open.
[[nodiscard]] Layout settled(const Layout& layout, Order order);

/// `size` samples, starting at any sample whose offset is as aligned as that of sample `size` is.
[[nodiscard]] Layout batch_slice(const Layout& layout, std::int64_t size);

/// Whether tensors at these addresses have a byte in common. It allocates nothing, and says no if the strides are so
/// unlike that a short search cannot tell.
[[nodiscard]] bool share_memory(const Layout& a, std::uintptr_t a_address, const Layout& b, std::uintptr_t b_address);

}  // namespace cudnnxx::detail
