#pragma once

#include <algorithm>

#include <cudnnxx/cudnnxx.hpp>

#include "reference_batch_norm.hpp"
#include "support/test.hpp"

namespace testing {

/// One batch norm with random operands, whose passes are checked against the reference.
template <class T, class F, cx::BatchNormFusion Fusion = cx::BatchNormFusion::none>
struct BatchNormCase {
  using P = cx::Scalar<T>;
  static constexpr bool fused = Fusion != cx::BatchNormFusion::none;
  static constexpr bool adds = Fusion == cx::BatchNormFusion::add_relu;

  cx::TensorDescriptor<T, F> data;
  cx::BatchNormOptions options;
  cx::BatchNormDescriptor<T, F, Fusion> norm{data, options};
  HostTensor x = random(data, -1, 3);
  HostTensor z = random(data);
  HostTensor dy = random(data);
  HostTensor scale = random(norm.parameters(), 0.5, 2);
  HostTensor bias = random(norm.parameters());
  HostTensor old_mean = random(norm.parameters());
  HostTensor old_variance = random(norm.parameters(), 0.5, 2);
  double tolerance = testing::tolerance<T>();
  double parameter_tolerance = testing::tolerance<P>();

  /// The memory, for an operand that this fusion has.
  template <bool Present, class Memory>
  static decltype(auto) operand(Memory& memory) {
    if constexpr (Present) {
      return memory;
    } else {
      return cx::NoOperand{};
    }
  }

  [[nodiscard]] cx::DeviceBuffer<T> up(const HostTensor& values) const { return gpu().upload(data, values); }
  [[nodiscard]] cx::DeviceBuffer<P> up_parameter(const HostTensor& values) const {
    return gpu().upload(norm.parameters(), values);
  }
  [[nodiscard]] double error(const cx::DeviceBuffer<T>& actual, const HostTensor& expected) const {
    return relative_error(gpu().download(data, actual), expected);
  }
  [[nodiscard]] double parameter_error(const cx::DeviceBuffer<P>& actual, const HostTensor& expected) const {
    return relative_error(gpu().download(norm.parameters(), actual), expected);
  }

  [[nodiscard]] HostTensor forward(const HostTensor& mean, const HostTensor& variance) const {
    HostTensor y = normalise(x, mean, variance, scale, bias, options.epsilon);
    for (std::size_t i = 0; fused && i < y.size(); ++i) y[i] = std::max(y[i] + (adds ? z[i] : 0), 0.0);
    return y;
  }

  /// dy where the fusion lets it through.
  [[nodiscard]] HostTensor through_fusion(const HostTensor& y) const {
    HostTensor masked = dy;
    for (std::size_t i = 0; fused && i < y.size(); ++i) masked[i] = y[i] > 0 ? dy[i] : 0;
    return masked;
  }

  void check(const cx::BatchNormTrainingPlan<T, Fusion>& plan, cx::Blend<T> blend = {}) const {
    INFO(fmt::format("training {} by {}", norm, plan));
    const Moments m = moments(x, scale.dims, options.epsilon);
    const HostTensor expected = blended(forward(m.mean, m.variance), dy, blend.alpha, blend.beta);
    const auto xs = up(x), zs = up(z);
    const auto scales = up_parameter(scale), biases = up_parameter(bias);
    for (const int statistics : {0, 1, 2, 3}) {
      auto y = blend.beta == 0 ? gpu().poisoned(data) : up(dy);
      auto running_mean = up_parameter(old_mean), running_variance = up_parameter(old_variance);
      auto mean = gpu().poisoned(norm.parameters()), inv_std = gpu().poisoned(norm.parameters());
      cx::BatchNormTrainingOperands<T, Fusion> operands{
          .x = xs, .z = operand<adds>(zs), .y = y, .scale = scales, .bias = biases, .averaging_factor = 0.25};
      if ((statistics & 1) != 0) operands.running = {{.mean = running_mean, .variance = running_variance}};
      if ((statistics & 2) != 0) operands.saved = {{.mean = mean, .inv_std = inv_std}};
      gpu().run(plan, operands);

      CHECK(error(y, expected) <= tolerance);
      if (operands.running) {
        CHECK(parameter_error(running_mean, blended(m.mean, old_mean, 0.25, 0.75)) <= parameter_tolerance);
        CHECK(parameter_error(running_variance, blended(m.unbiased_variance, old_variance, 0.25, 0.75)) <=
              parameter_tolerance);
      }
      if (operands.saved) {
        CHECK(parameter_error(mean, m.mean) <= parameter_tolerance);
        CHECK(parameter_error(inv_std, m.inv_std) <= parameter_tolerance);
      }
    }
  }

  void check(const cx::BatchNormInferencePlan<T, Fusion>& plan, cx::Blend<T> blend = {}) const {
    INFO(fmt::format("inference {} by {}", norm, plan));
    const auto xs = up(x), zs = up(z);
    const auto scales = up_parameter(scale), biases = up_parameter(bias);
    const auto mean = up_parameter(old_mean), variance = up_parameter(old_variance);
    auto y = blend.beta == 0 ? gpu().poisoned(data) : up(dy);
    gpu().run(plan, {.x = xs,
                     .z = operand<adds>(zs),
                     .y = y,
                     .scale = scales,
                     .bias = biases,
                     .running = {.mean = mean, .variance = variance}});
    CHECK(error(y, blended(forward(old_mean, old_variance), dy, blend.alpha, blend.beta)) <= tolerance);
  }

  void check(const cx::BatchNormBackwardPlan<T, Fusion>& plan, cx::BatchNormBackwardBlend<T> blend = {}) const {
    INFO(fmt::format("backward {} by {}", norm, plan));
    const Moments m = moments(x, scale.dims, options.epsilon);
    const HostTensor y = forward(m.mean, m.variance);
    const HostTensor masked = through_fusion(y);
    const NormGradients d = norm_gradients(x, masked, scale, options.epsilon);
    const auto [alpha, beta] = blend.data;
    const auto [parameter_alpha, parameter_beta] = blend.parameters;

    const auto xs = up(x), ys = up(y), dys = up(dy);
    const auto scales = up_parameter(scale), biases = up_parameter(bias);
    const auto mean = up_parameter(m.mean), inv_std = up_parameter(m.inv_std);
    for (const bool saved : {true, false}) {
      CAPTURE(saved);
      auto dx = beta == 0 ? gpu().poisoned(data) : up(z);
      auto dz = beta == 0 ? gpu().poisoned(data) : up(x);
      auto dscale = parameter_beta == 0 ? gpu().poisoned(norm.parameters()) : up_parameter(old_mean);
      auto dbias = parameter_beta == 0 ? gpu().poisoned(norm.parameters()) : up_parameter(old_variance);
      cx::BatchNormBackwardOperands<T, Fusion> operands{.x = xs,
                                                        .y = operand<fused>(ys),
                                                        .dy = dys,
                                                        .dx = dx,
                                                        .dz = operand<adds>(dz),
                                                        .scale = scales,
                                                        .bias = operand<fused>(biases),
                                                        .dscale = dscale,
                                                        .dbias = dbias};
      if (saved) operands.saved = {{.mean = mean, .inv_std = inv_std}};
      gpu().run(plan, operands);

      CHECK(error(dx, blended(d.dx, z, alpha, beta)) <= tolerance);
      if (adds) CHECK(error(dz, blended(masked, x, alpha, beta)) <= tolerance);
      CHECK(parameter_error(dscale, blended(d.dscale, old_mean, parameter_alpha, parameter_beta)) <=
            parameter_tolerance);
      CHECK(parameter_error(dbias, blended(d.dbias, old_variance, parameter_alpha, parameter_beta)) <=
            parameter_tolerance);
    }
  }

  void check_all_passes(const cx::Policy& policy = {}, cx::BatchNormBackwardBlend<T> blend = {}) const {
    check(cx::plan_training(gpu().handle, norm, policy, blend.data), blend.data);
    check(cx::plan_inference(gpu().handle, norm, policy, blend.data), blend.data);
    check(cx::plan_backward(gpu().handle, norm, policy, blend), blend);
  }
};

}  // namespace testing
