#include "reference_convolution.hpp"

#include <array>

namespace testing {

namespace {

using Point = std::array<std::int64_t, 3>;

/// The spatial dimensions, with trailing ones to make three.
Point space_of(const HostTensor& tensor) {
  Point space{1, 1, 1};
  std::copy(tensor.dims.begin() + 2, tensor.dims.end(), space.begin());
  return space;
}

std::int64_t volume(const Point& space) { return space[0] * space[1] * space[2]; }

Point point_at(std::int64_t index, const Point& space) {
  return {index / (space[1] * space[2]), index / space[2] % space[1], index % space[2]};
}

/// Which input pixel a filter tap reads for an output pixel; -1 in the padding.
std::int64_t pixel_under(const cx::detail::Convolution& convolution, const Point& output, const Point& tap,
                         const Point& filter_space, const Point& input_space) {
  std::int64_t pixel = 0;
  for (int axis = 0; axis < convolution.rank; ++axis) {
    const bool flipped = convolution.mode == cx::ConvolutionMode::convolution;
    const std::int64_t step = flipped ? filter_space[axis] - 1 - tap[axis] : tap[axis];
    const std::int64_t at =
        output[axis] * convolution.stride[axis] + step * convolution.dilation[axis] - convolution.padding[axis];
    if (at < 0 || at >= input_space[axis]) return -1;
    pixel = pixel * input_space[axis] + at;
  }
  return pixel;
}

}  // namespace

HostTensor convolve(cx::Direction direction, const cx::detail::Convolution& convolution, const HostTensor& x,
                    const HostTensor& w, const HostTensor& y) {
  using enum cx::Direction;
  HostTensor result{(direction == forward ? y : direction == backward_data ? x : w).dims};
  const Point xs = space_of(x), ws = space_of(w), ys = space_of(y);
  const std::int64_t filters = w.dims[0], channels = w.dims[1];

  for (std::int64_t p = 0; p < volume(ys); ++p) {
    for (std::int64_t t = 0; t < volume(ws); ++t) {
      const std::int64_t pixel = pixel_under(convolution, point_at(p, ys), point_at(t, ws), ws, xs);
      if (pixel < 0) continue;
      for (std::int64_t n = 0; n < x.dims[0]; ++n) {
        for (std::int64_t k = 0; k < filters; ++k) {
          const std::int64_t first_channel = k / (filters / convolution.groups) * channels;
          const std::int64_t yi = (n * filters + k) * volume(ys) + p;
          for (std::int64_t c = 0; c < channels; ++c) {
            const std::int64_t xi = (n * x.dims[1] + first_channel + c) * volume(xs) + pixel;
            const std::int64_t wi = (k * channels + c) * volume(ws) + t;
            if (direction == forward) result[yi] += x[xi] * w[wi];
            if (direction == backward_data) result[xi] += y[yi] * w[wi];
            if (direction == backward_filter) result[wi] += x[xi] * y[yi];
          }
        }
      }
    }
  }
  return result;
}

}  // namespace testing
