#include "kernels/optimizer.hpp"

#include <algorithm>
#include <vector>

#include "device/cpu.hpp"
#include "kernels/gradients.hpp"

namespace autograd::detail::cpu {
namespace {

using kernels::convert;
using kernels::Update;

template <class T, class Gradient>
void update(const kernels::Step<kernels::Wide<T>> step, const Update::Arrays arrays) {
  using W = kernels::Wide<T>;
  T* const weights = static_cast<T*>(arrays.weight);
#pragma omp parallel for schedule(static) if (arrays.count > parallel_grain)
  for (std::int64_t i = 0; i < arrays.count; ++i) {
    W weight = convert<W>(weights[i]);
    std::array<W, kernels::moment_count> moments{};
    for (int k = 0; k < kernels::moment_count; ++k) {
      if (arrays.moments[k] != nullptr) moments[k] = static_cast<W*>(arrays.moments[k])[i];
    }
    step.apply(weight, convert<W>(static_cast<const Gradient*>(arrays.gradient)[i]), moments[0], moments[1],
               moments[2]);
    weights[i] = convert<T>(weight);
    for (int k = 0; k < kernels::moment_count; ++k) {
      if (arrays.moments[k] != nullptr) static_cast<W*>(arrays.moments[k])[i] = moments[k];
    }
  }
}

template <class To>
void copy_weight(const Update::Arrays& arrays) {
  const auto* const weights = static_cast<const float*>(arrays.weight);
  std::transform(weights, weights + arrays.count, static_cast<To*>(arrays.copy), convert<To, float>);
}

}  // namespace

template <>
void run(const Update& call) {
  kernels::dispatch_real(call.type, [&]<class T>(T) {
    for (std::size_t i = 0; i < call.arrays.size(); ++i) {
      const auto step = call.control.begin<kernels::Wide<T>>(call.settings[i]);
      if (step.skipped) return;
      const Update::Arrays& arrays = call.arrays[i];
      kernels::dispatch_real(arrays.gradient_type, [&]<class G>(G) {
        if constexpr (std::is_same_v<T, G> || (std::is_same_v<T, float> && kernels::Narrow<G>)) {
          update<T, G>(step, arrays);
        }
      });
      if (arrays.copy == nullptr) continue;
      arrays.copy_type == kernels::Type::float16 ? copy_weight<kernels::Half>(arrays)
                                                 : copy_weight<kernels::BFloat16>(arrays);
    }
  });
}

template <>
void run(const kernels::GradientNorm& call) {
  const kernels::GradientNorm::Rule rule = call.rule;
  double total = 0;
  for (const kernels::Gradient& gradient : call.gradients) {
    // Fixed pieces give the same bits with any number of threads.
    std::vector<double> partials(kernels::ceil_div(gradient.count, parallel_grain));
    kernels::dispatch_real(gradient.type, [&]<class T>(T) {
#pragma omp parallel for schedule(static) if (partials.size() > 1)
      for (std::int64_t piece = 0; piece < std::ssize(partials); ++piece) {
        double partial = 0;
        const std::int64_t end = std::min(gradient.count, (piece + 1) * parallel_grain);
        for (std::int64_t i = piece * parallel_grain; i < end; ++i) {
          partial = rule.combine(partial, rule.term(convert<double>(static_cast<const T*>(gradient.data)[i])));
        }
        partials[piece] = partial;
      }
    });
    for (const double partial : partials) total = rule.combine(total, partial);
  }
  rule.finish(total);
}

template <>
void run(const kernels::Rescale& call) {
  if (call.rule.is_idle()) return;
  for (const kernels::Gradient& gradient : call.gradients) {
    kernels::dispatch_real(gradient.type, [&]<class T>(T) {
      using W = kernels::Wide<T>;
      const auto multiplier = static_cast<W>(call.rule.multiplier());
      const auto limit = static_cast<W>(call.rule.limit);
      T* const data = static_cast<T*>(gradient.data);
#pragma omp parallel for schedule(static) if (gradient.count > parallel_grain)
      for (std::int64_t i = 0; i < gradient.count; ++i) {
        data[i] = convert<T>(kernels::Rescale::apply(convert<W>(data[i]), multiplier, limit));
      }
    });
  }
}

template <>
void run(const kernels::CopyMany& call) {
  for (const kernels::CopyMany::Array& array : call.arrays) {
    const std::int64_t run = array.gap > 0 ? array.run : array.count;
    for (std::int64_t at = 0; at < array.count; at += run) {
      const std::int64_t copied = std::clamp<std::int64_t>(array.copied - at, 0, run);
      std::fill(std::copy_n(array.source + at, copied, array.place(at)), array.place(at) + run, std::byte{});
    }
  }
}

}  // namespace autograd::detail::cpu
