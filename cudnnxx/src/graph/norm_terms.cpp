#include "graph/norm_terms.hpp"

namespace cudnnxx::detail::builder {

namespace {

Term total(const Term& x, const generator::Extents& dims) { return generator::reduce(generator::Fold::sum, x, dims); }

double values_in_each(const Term& x, const generator::Extents& dims) {
  return static_cast<double>(generator::volume(x->dims)) / static_cast<double>(generator::volume(dims));
}

Term average(const Term& x, const generator::Extents& dims) { return total(x, dims) / values_in_each(x, dims); }

Term inverse_deviation(const Term& variance, const Term& epsilon) {
  return arithmetic("rsqrtf(a + b)", Terms{variance, epsilon});
}

/// Appends the running statistics, if the inputs after epsilon are there.
Terms with_running(Terms results, std::span<const Term> inputs, const Term& mean, const Term& variance, double count) {
  if (inputs.empty()) return results;
  const auto blended = [&](const Term& old, const Term& batch) {
    return old * (generator::constant(1) - inputs[0]) + batch * inputs[0];
  };
  results.insert(results.end(), {blended(inputs[1], mean), blended(inputs[2], variance * (count / (count - 1)))});
  return results;
}

}  // namespace

Terms norm_terms(Norm norm, const generator::Extents& statistics, const Terms& inputs) {
  const Term& x = inputs[0];
  const bool has_bias = inputs.size() > 3;
  const Term mean = average(x, statistics);
  const Term centred = norm == Norm::rms ? x : x - mean;
  const Term variance = average(centred * centred, statistics);
  const Term inv_std = inverse_deviation(variance, inputs[has_bias ? 3 : 2]);
  const Term scaled = centred * inv_std * inputs[1];
  return with_running({has_bias ? scaled + inputs[2] : scaled, mean, inv_std},
                      std::span{inputs}.subspan(has_bias ? 4 : 3), mean, variance, values_in_each(x, statistics));
}

Terms norm_gradient_terms(Norm norm, const Terms& inputs) {
  const Term &x = inputs[0], &dy = inputs[1], &scale = inputs[2], &inv_std = inputs.back();
  const Term standard = (norm == Norm::rms ? x : x - inputs[3]) * inv_std;
  const Term scaled = dy * scale;
  Term dx = scaled - standard * average(scaled * standard, inv_std->dims);
  if (norm != Norm::rms) dx = dx - average(scaled, inv_std->dims);
  return {dx * inv_std, total(dy * standard, scale->dims), total(dy, scale->dims)};
}

Terms finalize_terms(std::int64_t count, const Terms& inputs) {
  const auto n = static_cast<double>(count);
  const Term mean = inputs[0] / n;
  const Term variance = arithmetic("a < 0 ? 0 : a", Terms{inputs[1] / n - mean * mean}, generator::exact);
  const Term inv_std = inverse_deviation(variance, inputs[4]);
  const Term scale = inputs[2] * inv_std;
  return with_running({scale, inputs[3] - mean * scale, mean, inv_std}, std::span{inputs}.subspan(5), mean, variance,
                      n);
}

Terms weight_gradient_terms(const Terms& inputs) {
  const Term &scale = inputs[2], &mean = inputs[3], &inv_std = inputs[4];
  const Terms gradients = norm_gradient_terms(Norm::batch, inputs);
  const Term &dscale = gradients[1], &dbias = gradients[2];
  const double n = values_in_each(inputs[0], scale->dims);
  const Term dy_factor = scale * inv_std;
  const Term x_factor = dy_factor * inv_std * dscale / -n;
  return {dscale, dbias, dy_factor, x_factor, dy_factor * dbias / -n - x_factor * mean};
}

}  // namespace cudnnxx::detail::builder
