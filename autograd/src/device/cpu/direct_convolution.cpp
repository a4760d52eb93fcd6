// With few channels, unfolding patches and BLAS's own packing cost half as much again as the arithmetic. Here the
// matrix of patches is never built: its element (pixel, tap) is read from a padded image at the sum of two offsets.
#include "device/cpu/direct_convolution.hpp"
#include "kernels/number.hpp"

#ifdef __x86_64__

#include <immintrin.h>
#include <omp.h>

#include <algorithm>
#include <array>
#include <span>
#include <vector>

namespace autograd::detail::cpu {
namespace {

using Pass = ConvolutionCall::Pass;
using Problem = ConvolutionCall::Problem;
using Offsets = std::span<const std::int32_t>;

// Six rows of two vectors fill twelve of the sixteen registers, and leave room for the operands.
constexpr std::size_t block_rows = 6;
constexpr std::int64_t lanes = 8;
constexpr std::int64_t panel = 2 * lanes;

/// c[i][0, panel) = the sum over j of a[rows[i] + columns[j]] * b[j][0, panel), or c += that. `b` is packed.
[[gnu::target("avx2,fma")]] void multiply(const float* a, Offsets rows, Offsets columns, const float* b, float* c,
                                          std::int64_t c_leading, bool accumulate) {
  for (std::size_t first = 0; first < rows.size(); first += block_rows) {
    std::array<const float*, block_rows> row{};
    __m256 sums[block_rows][2];
#pragma GCC unroll 6
    for (std::size_t i = 0; i < block_rows; ++i) {
      row[i] = a + rows[std::min(first + i, rows.size() - 1)];
      sums[i][0] = sums[i][1] = _mm256_setzero_ps();
    }
    const float* weights = b;
    for (const std::int32_t column : columns) {
      const __m256 low = _mm256_loadu_ps(weights);
      const __m256 high = _mm256_loadu_ps(weights + lanes);
      weights += panel;
#pragma GCC unroll 6
      for (std::size_t i = 0; i < block_rows; ++i) {
        const __m256 value = _mm256_set1_ps(row[i][column]);
        sums[i][0] = _mm256_fmadd_ps(value, low, sums[i][0]);
        sums[i][1] = _mm256_fmadd_ps(value, high, sums[i][1]);
      }
    }
#pragma GCC unroll 6
    for (std::size_t i = 0; i < block_rows; ++i) {
      if (first + i >= rows.size()) break;
      float* const out = c + (static_cast<std::int64_t>(first + i) * c_leading);
      _mm256_storeu_ps(out, accumulate ? sums[i][0] + _mm256_loadu_ps(out) : sums[i][0]);
      _mm256_storeu_ps(out + lanes, accumulate ? sums[i][1] + _mm256_loadu_ps(out + lanes) : sums[i][1]);
    }
  }
}

/// Where each output pixel's window starts in a padded image, and where each of a filter's values lies from there.
class Patches {
 public:
  explicit Patches(const Problem& p) : p_(p), line_(padded(p, 2) * p.x.c) {
    const auto& [stride, padding, dilation, groups] = p.sliding;
    for (std::int64_t i = 0; i < p.y.h * p.y.w; ++i) {
      pixels.push_back((i / p.y.w * stride[1] * line_) + (i % p.y.w * stride[2] * p.x.c));
    }
    for (std::int64_t i = 0; i < p.w.h * p.w.w; ++i) {
      const std::int64_t tap = (i / p.w.w * dilation[1] * line_) + (i % p.w.w * dilation[2] * p.x.c);
      for (std::int64_t c = 0; c < p.x.c; ++c) taps.push_back(tap + c);
    }
  }

  static std::int64_t padded(const Problem& p, int axis) {
    return (axis == 1 ? p.x.h : p.x.w) + (2 * p.sliding.padding[axis]);
  }
  [[nodiscard]] std::int64_t image_size() const { return padded(p_, 1) * line_; }

  /// Copies one image into the middle of `buffer`, whose border is zero.
  void pad(const float* x, std::int64_t image, float* buffer) const {
    const std::int64_t length = p_.x.w * p_.x.c;
    float* const corner = buffer + (p_.sliding.padding[1] * line_) + (p_.sliding.padding[2] * p_.x.c);
    for (std::int64_t row = 0; row < p_.x.h; ++row)
      std::copy_n(x + (((image * p_.x.h) + row) * length), length, corner + (row * line_));
  }

  std::vector<std::int32_t> pixels;
  std::vector<std::int32_t> taps;

 private:
  Problem p_;
  std::int64_t line_;
};

/// `weight(filter, tap)` gives the filters' values.
template <class Weight>
void forward(const Problem& p, const float* x, const Weight& weight, float* y) {
  const Patches patches{p};
  const std::int64_t taps = std::ssize(patches.taps);
  std::vector<float> panels(p.w.count());
  std::vector<float> images(omp_get_max_threads() * patches.image_size());
#pragma omp parallel
  {
#pragma omp for schedule(static)
    for (std::int64_t first = 0; first < p.y.c; first += panel) {
      for (std::int64_t i = 0; i < taps * panel; ++i)
        panels[(first * taps) + i] = weight(first + (i % panel), i / panel);
    }
    float* const padded = images.data() + (omp_get_thread_num() * patches.image_size());
#pragma omp for schedule(dynamic)
    for (std::int64_t image = 0; image < p.x.n; ++image) {
      patches.pad(x, image, padded);
      for (std::int64_t first = 0; first < p.y.c; first += panel) {
        multiply(padded, patches.pixels, patches.taps, &panels[first * taps],
                 y + (image * p.y.h * p.y.w * p.y.c) + first, p.y.c, false);
      }
    }
  }
}

/// The same product with the two offsets swapped. Each thread sums its own images, and the sums are added in order.
void backward_filter(const Problem& p, const float* x, const float* dy, float* dw) {
  constexpr std::int64_t strip = 256;
  const Patches patches{p};
  const std::int64_t taps = std::ssize(patches.taps);
  const std::int64_t pixels = std::ssize(patches.pixels);
  const int threads = omp_get_max_threads();
  std::vector<float> images(threads * patches.image_size());
  std::vector<float> sums(threads * p.w.count());
#pragma omp parallel for schedule(static)
  for (std::int64_t image = 0; image < p.x.n; ++image) {
    float* const padded = images.data() + (omp_get_thread_num() * patches.image_size());
    float* const sum = sums.data() + (omp_get_thread_num() * p.w.count());
    patches.pad(x, image, padded);
    alignas(64) std::array<float, strip * panel> gradients;
    for (std::int64_t start = 0; start < pixels; start += strip) {
      const std::int64_t count = std::min(strip, pixels - start);
      for (std::int64_t first = 0; first < p.y.c; first += panel) {
        for (std::int64_t i = 0; i < count; ++i) {
          std::copy_n(dy + (((image * pixels) + start + i) * p.y.c) + first, panel, &gradients[i * panel]);
        }
        multiply(padded, patches.taps, Offsets{patches.pixels}.subspan(start, count), gradients.data(),
                 sum + (first * taps), panel, true);
      }
    }
  }
#pragma omp parallel for schedule(static)
  for (std::int64_t filter = 0; filter < p.y.c; ++filter) {
    const float* const lane = &sums[(filter / panel * panel * taps) + (filter % panel)];
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      float total = 0;
      for (int thread = 0; thread < threads; ++thread) total += lane[(thread * p.w.count()) + (tap * panel)];
      dw[(filter * taps) + tap] = total;
    }
  }
}

/// With stride 1, the data gradient is a forward pass over dy with the filters mirrored and their channels swapped.
Problem mirrored(const Problem& p) {
  Problem result{Pass::forward, p.dtype, p.y, {p.w.c, p.w.n, 1, p.w.h, p.w.w}, p.x, p.sliding};
  result.sliding.padding = {0, ((p.w.h - 1) * p.sliding.dilation[1]) - p.sliding.padding[1],
                            ((p.w.w - 1) * p.sliding.dilation[2]) - p.sliding.padding[2]};
  return result;
}

bool suits(const Problem& p) {
  constexpr std::int64_t largest_image = 1 << 24;
  const auto& padding = p.sliding.padding;
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && p.dtype == float32 &&
         p.sliding.groups == 1 && p.y.c % panel == 0 && p.x.n >= omp_get_max_threads() && padding[1] >= 0 &&
         padding[2] >= 0 && Patches::padded(p, 1) <= largest_image / Patches::padded(p, 2) / p.x.c;
}

}  // namespace

bool try_direct_convolution(const ConvolutionCall& call) {
  const Problem& p = call.problem;
  if (!p.is_planar()) return false;
  auto* const x = static_cast<float*>(call.x);
  auto* const w = static_cast<float*>(call.w);
  auto* const y = static_cast<float*>(call.y);
  const std::int64_t places = p.w.h * p.w.w;

  if (p.pass == Pass::backward_data) {
    if (p.sliding.stride != Sliding{}.stride || !suits(mirrored(p))) return false;
    const auto weight = [&](std::int64_t channel, std::int64_t tap) {
      return w[(((tap % p.w.n * places) + (places - 1 - (tap / p.w.n))) * p.w.c) + channel];
    };
    forward(mirrored(p), y, weight, x);
    return true;
  }
  if (!suits(p)) return false;
  if (p.pass == Pass::forward) {
    forward(p, x, [&](std::int64_t filter, std::int64_t tap) { return w[(filter * places * p.w.c) + tap]; }, y);
  } else {
    backward_filter(p, x, y, w);
  }
  return true;
}

}  // namespace autograd::detail::cpu

#else

bool autograd::detail::cpu::try_direct_convolution(const ConvolutionCall& /*call*/) { return false; }

#endif
