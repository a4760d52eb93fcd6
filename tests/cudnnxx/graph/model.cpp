// The model's operands, products and normalisations.

#include "model.hpp"

#include <algorithm>
#include <cmath>

#include "reference_convolution.hpp"

namespace testing {

namespace {

constexpr double epsilon = 0x1p-10;

Shape dims_of(const builder::Edge& edge) {
  const Layout layout = edge.layout();
  return {layout.dims().begin(), layout.dims().end()};
}

Shape channels_of(const Shape& images) {
  Shape dims(images.size(), 1);
  dims[1] = images[1];
  return dims;
}

double share(const Bounded& x, const Shape& dims) {
  return static_cast<double>(HostTensor{dims}.size()) / static_cast<double>(x.value.size());
}

/// Engines differ in whether infinite statistics are NaN.
Bounded total(const Bounded& x, const Shape& dims) {
  Bounded result = linear([&](const HostTensor& values) { return sum(values, dims); }, x);
  const HostTensor infinities = sum(each(x.value, [](double value) { return std::isinf(value); }), dims);
  result.radius = each(infinities, result.radius, [](double count, double r) { return count > 0 ? INFINITY : r; });
  return result;
}

Bounded average(const Bounded& x, const Shape& dims) { return total(x, dims) * share(x, dims); }

Bounded inverse_deviation(const Bounded& variance) {
  return apply([](double value) { return 1 / std::sqrt(value + epsilon); }, variance);
}

template <std::size_t N>
std::vector<Modelled> paired(const std::array<builder::Edge, N>& edges, const std::array<Bounded, N>& values) {
  std::vector<Modelled> results;
  results.reserve(N);
  for (std::size_t i = 0; i < N; ++i) results.push_back({values[i], edges[i]});
  return results;
}

builder::NormInputs inputs_of(const model::NormBackward& given) {
  return {.x = given.x.edge,
          .scale = given.scale.edge,
          .dy = &given.dy.edge,
          .mean = given.mean != nullptr ? &given.mean->edge : nullptr,
          .inv_std = &given.inv_std.edge};
}

/// With the error of an engine that scales x and the mean apart.
Bounded standardised(const Bounded& x, const Bounded* mean, const Bounded& inv_std) {
  return mean != nullptr ? (x * 1 - *mean * 1) * inv_std : x * inv_std;
}

}  // namespace

std::string Model::next_name(std::string_view prefix) { return fmt::format("{}{}", prefix, fields_++); }

Modelled Model::input(const Layout& layout, const HostTensor& values) {
  const auto& [name, kept] = *given.emplace(next_name("x"), values).first;
  return {Bounded::exactly(kept), graph.input({name.c_str()}, layout)};
}

Modelled Model::number(double value, std::size_t rank, bool is_constant) {
  const Bounded values = Bounded::exactly(HostTensor{Shape(rank, 1), value});
  if (is_constant) return {values, builder::Edge{value}};
  return {values, graph.number({given.emplace(next_name("n"), HostTensor{{1}, value}).first->first.c_str()})};
}

Modelled Model::output(const Modelled& x, cudnnDataType_t type, const Layout* layout) {
  const auto& [name, values] = *expected.emplace(next_name("y"), model::converted(type, x)).first;
  return {values, graph.output({name.c_str()}, x.edge, type, layout)};
}

Modelled Model::convolve(cx::Direction direction, const cx::detail::Convolution& convolution, const Modelled& a,
                         const Modelled& b, const Layout& result) const {
  using enum cx::Direction;
  const builder::Edge edge = direction == forward ? builder::convolve(convolution, a.edge, b.edge)
                             : direction == backward_data
                                 ? builder::convolve_backward_data(convolution, b.edge, a.edge, result)
                                 : builder::convolve_backward_filter(convolution, a.edge, b.edge, result);
  const HostTensor shape{dims_of(edge)};
  const auto product = [&](const HostTensor& p, const HostTensor& q) {
    if (direction == forward) return testing::convolve(direction, convolution, p, q, shape);
    return direction == backward_data ? testing::convolve(direction, convolution, shape, p, q)
                                      : testing::convolve(direction, convolution, p, shape, q);
  };
  Bounded sums = bilinear(product, a, b, product_error(a.type()));
  // An engine may multiply padding, or the zeros between groups, by a factor that is not finite.
  const auto is_finite = [](const Bounded& x) {
    return std::ranges::all_of((x.value + x.radius).values, [](double value) { return std::isfinite(value); });
  };
  if (!is_finite(a) || !is_finite(b)) {
    sums.radius =
        each(sums.value, sums.radius, [](double value, double r) { return std::isnan(value) ? r : INFINITY; });
  }
  return {sums, edge};
}

Modelled Model::matmul(const Modelled& a, const Modelled& b) const {
  return {bilinear(testing::matmul, a, b, product_error(a.type())),
          builder::matmul(a.type() == CUDNN_DATA_INT8 ? CUDNN_DATA_INT32 : CUDNN_DATA_FLOAT, a.edge, b.edge)};
}

double Model::product_error(cudnnDataType_t type) const {
  if (cx::detail::is_float8(type)) return 0x1p-9;
  return type == CUDNN_DATA_INT8 ? 0 : type == CUDNN_DATA_FLOAT && allow_tf32 ? 0x1p-9 : 8e-6;
}

builder::Running Model::update(const Running& running, const Bounded& mean, const Bounded& variance, double count) {
  const auto tied = [&](const HostTensor& old, const Bounded& batch) {
    const std::string name = next_name("r");
    const double factor = running.factor.value[0];
    expected.emplace(name, Bounded::exactly(old) * (1 - factor) + batch * factor);
    return builder::Field{given.emplace(name, old).first->first.c_str()};
  };
  const builder::Field first = tied(running.mean, mean);
  return graph.running(first, tied(running.variance, variance * (count / (count - 1))), running.layout,
                       running.factor.edge);
}

std::vector<Modelled> Model::normalize(builder::Norm norm, const Modelled& x, const Modelled& scale,
                                       const Modelled* bias, const Running* running) {
  using enum builder::Norm;
  Shape dims = channels_of(x.dims());
  if (norm == instance) dims[0] = x.dims()[0];
  for (std::size_t axis = 0; axis < dims.size() && (norm == layer || norm == rms); ++axis) {
    dims[axis] = x.dims()[axis] / scale.dims()[axis];
  }
  const Bounded mean = average(x, dims);
  Bounded variance = average(x * x, dims);
  if (norm != rms) {
    // As exact as a variance from the mean square is.
    const HostTensor radius =
        each(variance.value, [](double square) { return std::isfinite(square) ? 1e-6 * square : 0; });
    variance = average((x - mean) * (x - mean), dims);
    variance.radius = variance.radius + radius;
  }
  const Bounded inv_std = inverse_deviation(variance);
  const Bounded scaled = standardised(x, norm == rms ? nullptr : &mean, inv_std) * scale;

  std::optional<builder::Running> updated;
  if (running != nullptr) updated = update(*running, mean, variance, 1 / share(x, dims));
  return paired(builder::normalize(norm, {.x = x.edge,
                                          .scale = scale.edge,
                                          .bias = bias != nullptr ? &bias->edge : nullptr,
                                          .running = updated ? &*updated : nullptr,
                                          .epsilon = epsilon}),
                {bias != nullptr ? scaled + *bias : scaled, mean, inv_std});
}

std::vector<Modelled> Model::finalize(const Modelled& sum, const Modelled& square_sum, std::int64_t count,
                                      const Modelled& scale, const Modelled& bias, const Running* running) {
  const auto n = static_cast<double>(count);
  const Bounded mean = sum * (1 / n);
  const Bounded variance = square_sum * (1 / n) - mean * mean;
  const Bounded inv_std = inverse_deviation(variance);
  std::optional<builder::Running> updated;
  if (running != nullptr) updated = update(*running, mean, variance, n);
  const builder::NormInputs inputs{.x = sum.edge,
                                   .scale = scale.edge,
                                   .bias = &bias.edge,
                                   .running = updated ? &*updated : nullptr,
                                   .epsilon = epsilon};
  return paired(builder::batch_norm_finalize(inputs, square_sum.edge, count),
                {scale * inv_std, bias - mean * scale * inv_std, mean, inv_std});
}

namespace model {

Modelled grouped_matmul(const Modelled& x, const Modelled& weights, const Modelled& starts) {
  const std::int64_t columns = weights.dims()[2];
  const auto product = [&](const HostTensor& rows, const HostTensor& matrices) {
    const HostTensor by_each = testing::matmul(rows, matrices);
    HostTensor result{{1, rows.dims[1], columns}};
    for (std::size_t group = 0; group < starts.value.size(); ++group) {
      for (auto i = static_cast<std::size_t>(starts.value[group]) * columns; i < result.size(); ++i) {
        result[i] = by_each[group * result.size() + i];
      }
    }
    return result;
  };
  return {bilinear(product, x, weights, 8e-6), builder::grouped_matmul(x.edge, weights.edge, starts.edge)};
}

std::vector<Modelled> statistics(const Modelled& x) {
  const Shape dims = channels_of(x.dims());
  return paired(builder::statistics(x.edge), {total(x, dims), total(x * x, dims)});
}

std::vector<Modelled> normalize_backward(builder::Norm norm, const NormBackward& given) {
  const Shape& dims = given.inv_std.dims();
  const Bounded y = standardised(given.x, given.mean, given.inv_std);
  const Bounded dy = given.dy * given.scale;
  Bounded dx = dy - y * average(dy * y, dims);
  if (given.mean != nullptr) dx = dx - average(dy, dims);
  return paired(builder::normalize_backward(norm, inputs_of(given)),
                {dx * given.inv_std, total(given.dy * y, given.scale.dims()), total(given.dy, given.scale.dims())});
}

std::vector<Modelled> weight_gradients(const NormBackward& given) {
  const Shape& dims = given.scale.dims();
  const Bounded dscale = total(given.dy * standardised(given.x, given.mean, given.inv_std), dims);
  const Bounded dbias = total(given.dy, dims);
  const Bounded gain = given.scale * given.inv_std;
  const Bounded slope = gain * dscale * given.inv_std * share(given.x, dims);
  return paired(builder::batch_norm_weight_gradients(inputs_of(given)),
                {dscale, dbias, gain, slope * -1, slope * *given.mean - gain * dbias * share(given.x, dims)});
}

Modelled batch_norm_inference(const Modelled& x, const Modelled& scale, const Modelled& bias, const Modelled& mean,
                              const Modelled& inv_std) {
  return {standardised(x, &mean, inv_std) * scale + bias,
          builder::batch_norm_inference(
              {.x = x.edge, .scale = scale.edge, .bias = &bias.edge, .mean = &mean.edge, .inv_std = &inv_std.edge})};
}

}  // namespace model

}  // namespace testing
