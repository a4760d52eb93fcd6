#pragma once

/// \file
/// A spatial transformer is an affine grid followed by a grid sampler. A grid is [n, h, w, 2], row-major: for each
/// output pixel an x and a y, where -1 and 1 are the centres of the input's first and last pixels.

#include <cudnnxx/operations/plan.hpp>

namespace cudnnxx {

/// `n` grids of `h` by `w` points.
struct GridShape {
  std::int64_t n;
  std::int64_t h;
  std::int64_t w;
};

/// The grids, from their matrices.
template <class T>
struct AffineGridOperands {
  /// [n, 2, 3], row-major: the matrices that take an output pixel's (x, y, 1) to its place in the input.
  In<T> theta;
  Out<T> grid;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 2> erased() const { return {theta, grid}; }
};

/// The matrices' gradient, from that of the grids.
template <class T>
struct AffineGridBackwardOperands {
  In<T> dgrid;
  Out<T> dtheta;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 2> erased() const { return {dgrid, dtheta}; }
};

/// y, sampled from x at the points of the grid.
template <class T>
struct GridSamplerOperands {
  In<T> x;
  In<T> grid;
  Out<T> y;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 3> erased() const { return {x, grid, y}; }
};

/// The gradients of x and of the grid.
template <class T>
struct GridSamplerBackwardOperands {
  In<T> x;
  In<T> grid;
  In<T> dy;
  Out<T> dx;
  Out<T> dgrid;

 private:
  friend struct detail::Access;
  [[nodiscard]] std::array<detail::Memory, 5> erased() const { return {x, grid, dy, dx, dgrid}; }
};

namespace detail {

struct AffineGrid {
  cudnnDataType_t type;
  GridShape shape;

  void validate() const;
  [[nodiscard]] std::string to_string() const;
  [[nodiscard]] SharedPlan plan(HandleView handle, Pass pass, const Policy& policy, Blending blend) const;
};

struct GridSampler {
  Layout input;
  GridShape shape;

  [[nodiscard]] Layout output() const;
  void validate() const;
  [[nodiscard]] std::string to_string() const;
  [[nodiscard]] SharedPlan plan(HandleView handle, Pass pass, const Policy& policy, Blending blend) const;
};

}  // namespace detail

/// The grids of a batch of affine maps. Needs no GPU.
template <class T>
class AffineGridDescriptor : public detail::Described<detail::AffineGrid> {
  static_assert(rules::AffineGrid<T>, "cudnnxx: an affine grid takes half, bfloat16, float or double data");

 public:
  using ElementType = T;
  using ForwardOperands = AffineGridOperands<T>;
  using BackwardOperands = AffineGridBackwardOperands<T>;

  /// Throws `InvalidArgument` for an empty batch, and for a side below 2, which cannot reach from -1 to 1.
  explicit AffineGridDescriptor(const GridShape& shape, Location where = Location::current())
      : Described{{detail::DataTypeOf<T>::value, shape}, where} {}
};

/// Bilinear samples of 2-D images at the points of a grid, with zeros outside them. The backward pass is not
/// deterministic, so a deterministic policy refuses it. Needs no GPU.
template <class T, class F>
class GridSamplerDescriptor : public detail::Described<detail::GridSampler> {
  static_assert(rules::GridSampler<T, F>,
                "cudnnxx: a grid sampler takes half, bfloat16, float or double data of rank 4");

 public:
  using ElementType = T;
  using ForwardOperands = GridSamplerOperands<T>;
  using BackwardOperands = GridSamplerBackwardOperands<T>;

  /// `input` describes x and dx. Throws `InvalidArgument` unless there is one grid for each of its samples.
  GridSamplerDescriptor(const TensorDescriptor<T, F>& input, const GridShape& shape,
                        Location where = Location::current())
      : Described{{detail::layout_of(input), shape}, where} {}

  /// Describes y and dy.
  [[nodiscard]] TensorDescriptor<T, Packed<F>> output(Location where = Location::current()) const {
    return detail::at(where, [&] { return detail::Access::make<TensorDescriptor<T, Packed<F>>>(erased().output()); });
  }
};

}  // namespace cudnnxx
