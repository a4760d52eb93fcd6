// Kernels that are one loop over a rule which kernels/ defines for both devices.
#include <algorithm>

#include "device/cpu.hpp"
#include "kernels/dropout.hpp"
#include "kernels/embedding.hpp"
#include "kernels/random.hpp"
#include "kernels/resample.hpp"
#include "kernels/transform_images.hpp"
#include "kernels/widened_convolution.hpp"

namespace autograd::detail::cpu {

template <>
void run(const kernels::Random& call) {
  kernels::dispatch(call.type, [&]<class T>(T) {
#pragma omp parallel for schedule(static) if (call.count > parallel_grain)
    for (std::int64_t i = 0; i < call.count; ++i) static_cast<T*>(call.output)[i] = call.draw<T>(i);
  });
}

template <>
void run(const kernels::Dropout& call) {
  for (std::int64_t byte = 0; call.type == kernels::Type::uint8 && byte < call.count; ++byte) call.mask(byte);
  const std::int64_t groups = kernels::ceil_div(call.count, kernels::Dropout::group);
  kernels::dispatch_real(call.type, [&]<class T>(T) {
#pragma omp parallel for schedule(static) if (call.count > parallel_grain)
    for (std::int64_t group = 0; group < groups; ++group) call.apply<T>(group);
  });
}

template <>
void run(const kernels::EmbeddingBackward& call) {
  kernels::dispatch_float(call.type, [&]<class T>(T) {
    for (std::int64_t i = 0; i < call.count; ++i) {
      if (!call.counts(call.indices[i])) continue;
      const T* const slice = static_cast<const T*>(call.slices) + (i * call.size);
      T* const row = static_cast<T*>(call.table) + (call.indices[i] * call.size);
      for (std::int64_t column = 0; column < call.size; ++column) row[column] += slice[column];
    }
  });
}

template <>
void run(const kernels::TransformImages& call) {
  kernels::dispatch_real(call.type, [&]<class T>(T) {
#pragma omp parallel for schedule(static) if (call.count * call.image_elements() > parallel_grain)
    for (std::int64_t image = 0; image < call.count; ++image) {
      // A copy, which the compiler knows that the stores leave alone.
      const kernels::TransformImages args = call;
      const auto window = args.window(image);
      T* output = static_cast<T*>(args.output) + (image * args.image_elements());
      for (int y = 0; y < args.rule.height; ++y) {
        for (int x = 0; x < args.rule.width; ++x) {
          const std::uint8_t* const pixel = args.pixel(window, y, x);
          for (int c = 0; c < args.channels; ++c) *output++ = kernels::convert<T>(args.value(pixel, c));
        }
      }
    }
  });
}

// Only tests widen convolutions on the CPU, so this is the plain definition.
template <>
void run(const kernels::SpaceToDepth& call) {
  kernels::dispatch_real(call.y_type, [&]<class T>(T) {
    kernels::dispatch_real(call.x_type, [&]<class From>(From) {
      const auto& [images, channels, rows, columns] = call.y_sizes;
      T* y = static_cast<T*>(call.y);
      for (std::int64_t image = 0; image < images; ++image) {
        for (int row = 0; row < rows; ++row) {
          for (int column = 0; column < columns; ++column) {
            for (int channel = 0; channel < channels; ++channel)
              *y++ = kernels::convert<T>(call.read<From>(call.source(image, column, channel), row));
          }
        }
      }
    });
  });
}

template <>
void run(const kernels::MendConvolution& call) {
  kernels::dispatch_real(call.filters.y_type, [&]<class T>(T) {
    for (std::int64_t pixel = 0; pixel < call.pixels(); ++pixel) {
      if (!call.is_suspect<T>(pixel)) continue;
      for (std::int64_t k = 0; k < call.y_sizes[1]; ++k) call.mend<T>(pixel, k);
    }
  });
}

template <>
void run(const kernels::Resample& call) {
  kernels::dispatch_float(call.how.shape.type, [&]<class T>(T) {
    const kernels::Resampling& how = call.how;
    const std::int64_t channels = how.shape.channels;
    const std::int64_t sources = how.source().count();
    const std::int64_t targets = how.target().count();
#pragma omp parallel for schedule(static) if (how.shape.batch * (sources + targets) * channels > parallel_grain)
    for (std::int64_t pixel = 0; pixel < how.shape.batch * targets; ++pixel) {
      const T* const image = static_cast<const T*>(call.source) + (pixel / targets * sources * channels);
      T* const sum = static_cast<T*>(call.target) + (pixel * channels);
      std::fill_n(sum, channels, how.empty_sum<T>());
      kernels::for_each_term<T>(how, how.target().pixel(pixel % targets), [&](std::int64_t from, T weight) {
        const T* const x = image + (from * channels);
#pragma omp simd
        for (std::int64_t c = 0; c < channels; ++c) sum[c] += weight * x[c];
      });
    }
  });
}

}  // namespace autograd::detail::cpu
