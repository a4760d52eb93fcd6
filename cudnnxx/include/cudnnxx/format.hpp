#pragma once

#include <concepts>

namespace cudnnxx {

/// How a tensor's dimensions are ordered in memory. Shapes are always given in the order N, C, then space.
enum class Order { channels_first, channels_last, strided };

/// The base of every format. For a filter, read N as the output channels: NCHW is KCRS, and NHWC is KRSC.
template <int Rank, Order MemoryOrder>
struct FormatOf {
  static constexpr int rank = Rank;
  static constexpr Order order = MemoryOrder;
};

/// 1-D, channels first.
struct NCW : FormatOf<3, Order::channels_first> {};
/// 1-D, channels last.
struct NWC : FormatOf<3, Order::channels_last> {};
/// 2-D, channels first.
struct NCHW : FormatOf<4, Order::channels_first> {};
/// 2-D, channels last.
struct NHWC : FormatOf<4, Order::channels_last> {};
/// 3-D, channels first.
struct NCDHW : FormatOf<5, Order::channels_first> {};
/// 3-D, channels last.
struct NDHWC : FormatOf<5, Order::channels_last> {};

/// Any positive strides, given at run time.
template <int Rank>
struct Strided : FormatOf<Rank, Order::strided> {
  static_assert(Rank >= 1 && Rank <= 8, "cudnnxx: a tensor has 1 to 8 dimensions");
};

/// One of the packed formats, or `Strided`.
template <class F>
concept Format = std::derived_from<F, FormatOf<F::rank, F::order>>;

/// A format with no gaps, whose strides follow from the shape.
template <class F>
concept PackedFormat = Format<F> && F::order != Order::strided;

/// The packed format of the same rank as F: F itself if it is packed, else channels first.
template <class F>
using Packed = std::conditional_t<PackedFormat<F>, F,
                                  std::conditional_t<F::rank == 3, NCW, std::conditional_t<F::rank == 4, NCHW, NCDHW>>>;

}  // namespace cudnnxx
