#include <algorithm>
#include <cmath>
#include <vector>

#include "base/layout.hpp"
#include "device/calls.hpp"
#include "device/cpu.hpp"
#include "kernels/folds.hpp"
#include "kernels/number.hpp"

namespace autograd::detail::cpu {
namespace {

/// Those of each column of a packed, nonempty (rows, channels) array, in one pass and whatever the number of threads.
/// Each short stretch is summed about its own first row, so that neither a mean far from zero nor an outlier costs
/// digits.
template <class T>
std::vector<kernels::Moments> channel_moments(const T* x, std::int64_t rows, std::int64_t channels) {
  constexpr std::int64_t stretch = 128;
  const std::int64_t parts = std::clamp<std::int64_t>(std::min(rows * channels / parallel_grain, rows), 1, 64);
  std::vector<kernels::Moments> moments(parts * channels);
  std::vector<double> scratch(parts * 3 * channels);
#pragma omp parallel for schedule(static) if (parts > 1)
  for (std::int64_t part = 0; part < parts; ++part) {
    double* const origins = &scratch[part * 3 * channels];
    double* const sums = origins + channels;
    double* const squares = sums + channels;
    const std::int64_t end = rows * (part + 1) / parts;
    for (std::int64_t first = rows * part / parts; first < end; first += stretch) {
      const std::int64_t length = std::min(stretch, end - first);
      std::fill_n(std::copy_n(x + (first * channels), channels, origins), 2 * channels, 0);
      for (std::int64_t row = first + 1; row < first + length; ++row) {
#pragma omp simd
        for (std::int64_t c = 0; c < channels; ++c) {
          const double offset = x[(row * channels) + c] - origins[c];
          sums[c] += offset;
          squares[c] += offset * offset;
        }
      }
      const auto count = static_cast<double>(length);
      for (std::int64_t c = 0; c < channels; ++c) {
        const double drift = sums[c] / count;
        moments[(part * channels) + c].merge({count, origins[c] + drift, 0, squares[c] - (sums[c] * drift)});
      }
    }
  }
  for (std::int64_t i = channels; i < parts * channels; ++i) moments[i % channels].merge(moments[i]);
  moments.resize(channels);
  return moments;
}

struct Sums {
  std::vector<double> first;
  std::vector<double> second;
};

/// For each channel, the sums of dy and of dy * (x - mean) over all pixels. The pixels are cut into a fixed number of
/// parts, so the result does not depend on the number of threads.
template <class T>
Sums gradient_sums(const Images& images, const T* dy, const T* x, const T* mean) {
  const std::int64_t channels = images.c;
  const std::int64_t parts = std::clamp<std::int64_t>(images.count() / parallel_grain, 1, 64);
  std::vector<Sums> partial(parts, {std::vector<double>(channels), std::vector<double>(channels)});
#pragma omp parallel for schedule(static) if (parts > 1)
  for (std::int64_t part = 0; part < parts; ++part) {
    double* const first = partial[part].first.data();
    double* const second = partial[part].second.data();
    const std::int64_t end = images.pixels() * (part + 1) / parts * channels;
    for (std::int64_t at = images.pixels() * part / parts * channels; at < end; at += channels) {
#pragma omp simd
      for (std::int64_t c = 0; c < channels; ++c) {
        const double u = dy[at + c];
        first[c] += u;
        second[c] += u * (x[at + c] - mean[c]);
      }
    }
  }
  for (std::int64_t part = 1; part < parts; ++part) {
    for (std::int64_t c = 0; c < channels; ++c) {
      partial[0].first[c] += partial[part].first[c];
      partial[0].second[c] += partial[part].second[c];
    }
  }
  return std::move(partial[0]);
}

/// y = (x - mean) * scale + shift, for each channel.
template <class T>
void normalize(const Images& images, const T* x, const T* mean, const T* scale, const T* shift, T* y) {
  const std::int64_t channels = images.c;
#pragma omp parallel for schedule(static) if (images.count() > parallel_grain)
  for (std::int64_t at = 0; at < images.count(); at += channels) {
#pragma omp simd
    for (std::int64_t c = 0; c < channels; ++c) y[at + c] = ((x[at + c] - mean[c]) * scale[c]) + shift[c];
  }
}

}  // namespace

template <>
void run(const BatchNormTrainingCall& call) {
  kernels::dispatch_float(kernel_type(call.problem.dtype), [&]<class T>(T) {
    const Images& images = call.problem.images;
    const auto count = static_cast<double>(images.pixels());
    const T* const x = static_cast<const T*>(call.x);
    const std::vector<kernels::Moments> moments = channel_moments(x, images.pixels(), images.c);
    std::vector<T> scale(images.c);
    for (std::int64_t c = 0; c < images.c; ++c) {
      const double mean = moments[c].mean();
      const double variance = moments[c].variance();
      const double inverse_std = 1 / std::sqrt(variance + call.problem.eps);
      static_cast<T*>(call.mean)[c] = static_cast<T>(mean);
      static_cast<T*>(call.inverse_std)[c] = static_cast<T>(inverse_std);
      scale[c] = static_cast<T>(inverse_std * static_cast<const T*>(call.weight)[c]);
      if (call.running_mean == nullptr) continue;
      const auto blend = [&](void* running, double value) {
        T& old = static_cast<T*>(running)[c];
        old = static_cast<T>(((1 - call.momentum) * old) + (call.momentum * value));
      };
      blend(call.running_mean, mean);
      blend(call.running_var, variance * count / (count - 1));
    }
    normalize(images, x, static_cast<const T*>(call.mean), scale.data(), static_cast<const T*>(call.bias),
              static_cast<T*>(call.y));
  });
}

template <>
void run(const BatchNormInferenceCall& call) {
  kernels::dispatch_float(kernel_type(call.problem.dtype), [&]<class T>(T) {
    std::vector<T> scale(call.problem.images.c);
    for (std::size_t c = 0; c < scale.size(); ++c) {
      const double variance = static_cast<const T*>(call.running_var)[c];
      scale[c] = static_cast<T>(static_cast<const T*>(call.weight)[c] / std::sqrt(variance + call.problem.eps));
    }
    normalize(call.problem.images, static_cast<const T*>(call.x), static_cast<const T*>(call.running_mean),
              scale.data(), static_cast<const T*>(call.bias), static_cast<T*>(call.y));
  });
}

template <>
void run(const BatchNormBackwardCall& call) {
  kernels::dispatch_float(kernel_type(call.problem.dtype), [&]<class T>(T) {
    const Images& images = call.problem.images;
    const std::int64_t channels = images.c;
    const auto count = static_cast<double>(images.pixels());
    const T* const dy = static_cast<const T*>(call.dy);
    const T* const x = static_cast<const T*>(call.x);
    const T* const mean = static_cast<const T*>(call.mean);
    const Sums sums = gradient_sums(images, dy, x, mean);

    std::vector<T> mean_dy(channels);
    std::vector<T> slope(channels);
    std::vector<T> scale(channels);
    for (std::int64_t c = 0; c < channels; ++c) {
      const double inverse_std = static_cast<const T*>(call.inverse_std)[c];
      static_cast<T*>(call.dbias)[c] = static_cast<T>(sums.first[c]);
      static_cast<T*>(call.dweight)[c] = static_cast<T>(sums.second[c] * inverse_std);
      mean_dy[c] = static_cast<T>(sums.first[c] / count);
      slope[c] = static_cast<T>(sums.second[c] * inverse_std * inverse_std / count);
      scale[c] = static_cast<T>(inverse_std * static_cast<const T*>(call.weight)[c]);
    }
    T* const dx = static_cast<T*>(call.dx);
#pragma omp parallel for schedule(static) if (images.count() > parallel_grain)
    for (std::int64_t at = 0; at < images.count(); at += channels) {
#pragma omp simd
      for (std::int64_t c = 0; c < channels; ++c) {
        dx[at + c] = (dy[at + c] - mean_dy[c] - ((x[at + c] - mean[c]) * slope[c])) * scale[c];
      }
    }
  });
}

}  // namespace autograd::detail::cpu
