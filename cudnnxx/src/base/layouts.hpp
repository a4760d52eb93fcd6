#pragma once

// Layouts derived from other layouts.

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

/// The same memory as a packed layout in `order` if it is one, so that the arbitrary strides of size-1 dimensions do
/// not mislead cuDNN. Otherwise, the layout unchanged.
[[nodiscard]] Layout prefer_packed(const Layout& layout, Order order);

/// `size` samples, starting at any sample whose offset is as aligned as that of sample `size` is.
[[nodiscard]] Layout batch_slice(const Layout& layout, std::int64_t size);

/// Whether tensors at these addresses have a byte in common. It allocates nothing, and says no if the strides are so
/// unlike that a short search cannot tell.
[[nodiscard]] bool share_memory(const Layout& a, std::uintptr_t a_address, const Layout& b, std::uintptr_t b_address);

}  // namespace cudnnxx::detail
