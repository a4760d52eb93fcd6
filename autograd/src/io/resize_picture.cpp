#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "device/cpu.hpp"
#include "io/picture.hpp"

namespace autograd::detail::cpu {
namespace {

constexpr std::int64_t rgb = 3;

/// One pixel, and a fourth lane that is thrown away.
using Lanes [[gnu::vector_size(16)]] = float;
using WholeLanes [[gnu::vector_size(16)]] = std::int32_t;

/// A filter's weight at a distance `x` within its reach. The cubic is Keys's, with Pillow's slope of -1/2.
double filter_weight(PictureFilter filter, double x) {
  if (filter == PictureFilter::linear) return 1 - x;
  return x < 1 ? (((1.5 * x) - 2.5) * x * x) + 1 : -0.5 * (x - 1) * (x - 2) * (x - 2);
}

/// For each pixel of a result along one axis, the source pixels that it averages.
class Filter {
 public:
  struct Taps {
    std::int64_t first;
    std::int64_t count;
    const float* weights;
  };

  Filter(PictureFilter filter, Interval part, std::int64_t source, std::int64_t result) {
    const double scale = part.length / static_cast<double>(result);
    const double unit = std::max(scale, 1.0);
    const double reach = static_cast<int>(filter) * unit;
    const auto most = static_cast<std::int64_t>(2 * reach) + 2;
    weights_.resize(result * most);
    for (std::int64_t i = 0; i < result; ++i) {
      const double centre = part.start + ((static_cast<double>(i) + 0.5) * scale);
      const std::int64_t first = std::max<std::int64_t>(std::lround(centre - reach), 0);
      const std::int64_t count = std::min<std::int64_t>(std::lround(centre + reach), source) - first;
      float* const weights = &weights_[i * most];
      float total = 0;
      for (std::int64_t k = 0; k < count; ++k) {
        const double distance = std::abs(static_cast<double>(first + k) + 0.5 - centre);
        total += weights[k] = static_cast<float>(unit * filter_weight(filter, distance / unit));
      }
      for (std::int64_t k = 0; k < count; ++k) weights[k] /= total;
      taps_.push_back({first, count, weights});
    }
  }

  [[nodiscard]] const std::vector<Taps>& taps() const { return taps_; }

 private:
  std::vector<float> weights_;
  std::vector<Taps> taps_;
};

void average_rows(const std::uint8_t* rows, std::int64_t row_bytes, Filter::Taps taps, std::int64_t count,
                  float* __restrict sums) {
  std::fill_n(sums, count, 0.0F);
  for (std::int64_t k = 0; k < taps.count; ++k) {
    const std::uint8_t* const row = rows + ((taps.first + k) * row_bytes);
    const float weight = taps.weights[k];
    for (std::int64_t i = 0; i < count; ++i) sums[i] += weight * static_cast<float>(row[i]);
  }
}

WholeLanes average_columns(const float* row, Filter::Taps taps) {
  Lanes sum{0.5F, 0.5F, 0.5F, 0.5F};
  for (std::int64_t k = 0; k < taps.count; ++k) {
    Lanes pixel;
    std::memcpy(&pixel, row + ((taps.first + k) * rgb), sizeof(pixel));
    sum += taps.weights[k] * pixel;
  }
  constexpr Lanes black{};
  constexpr Lanes white{255, 255, 255, 255};
  sum = sum > black ? sum : black;
  return __builtin_convertvector(sum < white ? sum : white, WholeLanes);
}

/// ITU-R 601 in Pillow's fixed point. It leaves a grey pixel as it is.
std::uint8_t luma(WholeLanes pixel) {
  return static_cast<std::uint8_t>(((pixel[0] * 19595) + (pixel[1] * 38470) + (pixel[2] * 7471) + 32768) / 65536);
}

}  // namespace

// Rows come first, since that pass vectorises and leaves the other fewer rows to do.
template <>
void run(const ResizePicture& call) {
  const ImageSize source = call.source.size;
  const Filter rows{call.filter, call.box.y, source.height, call.size.height};
  const Filter columns{call.filter, call.box.x, source.width, call.size.width};
  const std::int64_t first = columns.taps().front().first * rgb;
  const std::int64_t end = (columns.taps().back().first + columns.taps().back().count) * rgb;
  const bool is_grey = call.channels == 1;
  const std::int64_t x_step = call.x_step;

  std::vector<float> row(end + 1);
  for (std::int64_t y = 0; y < call.size.height; ++y) {
    average_rows(&call.source.rgb[first], source.width * rgb, rows.taps()[y], end - first, &row[first]);
    std::uint8_t* const target = call.target + (y * call.y_step);
    std::int64_t at = 0;
    for (const Filter::Taps& taps : columns.taps()) {
      const WholeLanes pixel = average_columns(row.data(), taps);
      if (is_grey) {
        target[at] = luma(pixel);
      } else {
        for (int c = 0; c < rgb; ++c) target[at + c] = static_cast<std::uint8_t>(pixel[c]);
      }
      at += x_step;
    }
  }
}

}  // namespace autograd::detail::cpu
