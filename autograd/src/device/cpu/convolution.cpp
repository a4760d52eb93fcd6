// Convolution as matrix products. Each thread unfolds a tile of pixels at a time into patches that stay in its cache.
#include <omp.h>

#include <algorithm>
#include <vector>

#include "base/layout.hpp"
#include "device/calls.hpp"
#include "device/cpu.hpp"
#include "device/cpu/blas.hpp"
#include "device/cpu/direct_convolution.hpp"
#include "kernels/number.hpp"

namespace autograd::detail::cpu {
namespace {

using Pass = ConvolutionCall::Pass;

template <class T>
class Convolution {
 public:
  explicit Convolution(const ConvolutionCall& call)
      : p_(call.problem),
        x_(static_cast<T*>(call.x)),
        w_(static_cast<T*>(call.w)),
        y_(static_cast<T*>(call.y)),
        patch_(p_.w.count() / p_.w.n),
        filters_(p_.w.n / p_.sliding.groups),
        tile_(std::clamp<std::int64_t>(tile_bytes / (patch_ * sizeof(T)), 128, 1024)),
        threads_(p_.y.count() * patch_ > 32 * parallel_grain ? omp_get_max_threads() : 1),
        patches_(threads_ * tile_ * patch_) {
    require_blas_sizes("convolution", {patch_, p_.y.c});
  }

  void forward() {
#pragma omp parallel for schedule(static) num_threads(threads_)
    for (std::int64_t first = 0; first < p_.y.pixels(); first += tile_) {
      const std::int64_t count = std::min(tile_, p_.y.pixels() - first);
      for (std::int64_t group = 0; group < p_.sliding.groups; ++group) {
        gemm<T>(count, filters_, patch_, {unfold(group, first, count), patch_}, {weights(w_, group), patch_, true},
                outputs(group, first), p_.y.c);
      }
    }
  }

  /// Patches overlap, so each image belongs to one thread.
  void backward_data() {
    const std::int64_t pixels = p_.y.pixels() / p_.y.n;
    const std::int64_t together = std::max<std::int64_t>(1, tile_ / pixels);
    const std::int64_t image_size = p_.x.count() / p_.x.n;
#pragma omp parallel for schedule(static) num_threads(threads_)
    for (std::int64_t image = 0; image < p_.x.n; image += together) {
      const std::int64_t end = std::min(image + together, p_.x.n);
      std::fill(x_ + (image * image_size), x_ + (end * image_size), T{0});
      for (std::int64_t first = image * pixels; first < end * pixels; first += tile_) {
        const std::int64_t count = std::min(tile_, (end * pixels) - first);
        for (std::int64_t group = 0; group < p_.sliding.groups; ++group) {
          gemm<T>(count, patch_, filters_, {outputs(group, first), p_.y.c}, {weights(w_, group), patch_}, patches(),
                  patch_);
          fold(group, first, count);
        }
      }
    }
  }

  /// Each thread sums its own tiles, and the threads' sums are added in order.
  void backward_filter() {
    const std::int64_t size = p_.w.count();
    std::vector<T> sums(threads_ * size);
#pragma omp parallel for schedule(static) num_threads(threads_)
    for (std::int64_t first = 0; first < p_.y.pixels(); first += tile_) {
      const std::int64_t count = std::min(tile_, p_.y.pixels() - first);
      T* const sum = sums.data() + (omp_get_thread_num() * size);
      for (std::int64_t group = 0; group < p_.sliding.groups; ++group) {
        gemm<T>(filters_, patch_, count, {outputs(group, first), p_.y.c, true}, {unfold(group, first, count), patch_},
                weights(sum, group), patch_, true);
      }
    }
    std::copy_n(sums.data(), size, w_);
    for (int thread = 1; thread < threads_; ++thread) {
      for (std::int64_t i = 0; i < size; ++i) w_[i] += sums[(thread * size) + i];
    }
  }

 private:
  static constexpr std::int64_t tile_bytes = 256 << 10;

  T* patches() { return patches_.data() + (omp_get_thread_num() * tile_ * patch_); }
  T* weights(T* all, std::int64_t group) const { return all + (group * filters_ * patch_); }
  T* outputs(std::int64_t group, std::int64_t pixel) const { return y_ + (pixel * p_.y.c) + (group * filters_); }

  /// Calls `visit(part of a patch, the same values in x or null for padding, length)` for the patches of `count` output
  /// pixels. A whole row of a filter is one part where its values are neighbours in x.
  template <class Visit>
  void for_each_part(std::int64_t group, std::int64_t first, std::int64_t count, const Visit& visit) {
    const auto& [stride, padding, dilation, groups] = p_.sliding;
    const bool rows_are_packed = groups == 1 && dilation[2] == 1;
    T* part = patches();
    for (std::int64_t pixel = first; pixel < first + count;) {
      const std::int64_t line = pixel / p_.y.w;
      const std::int64_t plane = line / p_.y.h;
      const std::int64_t front = (plane % p_.y.d * stride[0]) - padding[0];
      const std::int64_t top = (line % p_.y.h * stride[1]) - padding[1];
      T* const image = x_ + (plane / p_.y.d * p_.x.d * p_.x.h * p_.x.w * p_.x.c) + (group * p_.w.c);
      for (const std::int64_t end = std::min((line + 1) * p_.y.w, first + count); pixel < end; ++pixel) {
        const std::int64_t left = ((pixel - (line * p_.y.w)) * stride[2]) - padding[2];
        const std::int64_t taps = rows_are_packed && left >= 0 && left + p_.w.w <= p_.x.w ? p_.w.w : 1;
        for (std::int64_t k = front; k < front + (p_.w.d * dilation[0]); k += dilation[0]) {
          for (std::int64_t i = top; i < top + (p_.w.h * dilation[1]); i += dilation[1]) {
            const bool row_inside = k >= 0 && k < p_.x.d && i >= 0 && i < p_.x.h;
            const std::int64_t row = ((k * p_.x.h) + i) * p_.x.w;
            for (std::int64_t s = 0; s < p_.w.w; s += taps, part += taps * p_.w.c) {
              const std::int64_t j = left + (s * dilation[2]);
              visit(part, row_inside && j >= 0 && j < p_.x.w ? image + ((row + j) * p_.x.c) : nullptr, taps * p_.w.c);
            }
          }
        }
      }
    }
  }

  const T* unfold(std::int64_t group, std::int64_t first, std::int64_t count) {
    for_each_part(group, first, count, [](T* part, const T* x, std::int64_t length) {
      x != nullptr ? std::copy_n(x, length, part) : std::fill_n(part, length, T{0});
    });
    return patches();
  }

  void fold(std::int64_t group, std::int64_t first, std::int64_t count) {
    for_each_part(group, first, count, [](const T* part, T* x, std::int64_t length) {
      if (x == nullptr) return;
#pragma omp simd
      for (std::int64_t i = 0; i < length; ++i) x[i] += part[i];
    });
  }

  ConvolutionCall::Problem p_;
  T* x_;
  T* w_;
  T* y_;
  std::int64_t patch_;    ///< The values under one filter.
  std::int64_t filters_;  ///< In one group.
  std::int64_t tile_;     ///< Output pixels.
  int threads_;
  std::vector<T> patches_;
};

}  // namespace

template <>
void run(const ConvolutionCall& call) {
  if (try_direct_convolution(call)) return;
  const SerialBlas serial;
  kernels::dispatch_float(kernel_type(call.problem.dtype), [&]<class T>(T) {
    Convolution<T> convolution{call};
    switch (call.problem.pass) {
      case Pass::forward: return convolution.forward();
      case Pass::backward_data: return convolution.backward_data();
      case Pass::backward_filter: return convolution.backward_filter();
    }
  });
}

}  // namespace autograd::detail::cpu
