// The model's pointwise operations and reductions.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include <cudnnxx/fp8.hpp>

#include "model.hpp"

namespace testing {

namespace {

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double gelu_tanh(double x) {
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

double most(double a, double b) { return std::isnan(a) || std::isnan(b) ? NAN : std::max(a, b); }
double least(double a, double b) { return -most(-a, -b); }

bool is_floating(cudnnDataType_t type) {
  return type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16;
}

/// As arithmetic reads it.
Bounded in_float(const Modelled& x) {
  if (is_floating(x.type())) return {x.value, x.radius};
  return apply([](double value) { return static_cast<float>(value); }, x, no_error);
}

/// For a function that tells +0 from -0, which nothing promises.
Bounded unsigned_zeros(Bounded x) {
  x.radius = each(x.value, x.radius, [](double value, double radius) { return value == 0 ? radius + 1e-37 : radius; });
  return x;
}

/// A condition is 0 or 1, so one that may be either has a corner on each side of a half.
bool holds(double condition) { return condition > 0.5; }

Error error_of(const ActivationCase& c) {
  const auto& erased = cx::detail::Access::erased(c.activation);
  if (erased.mode == CUDNN_POINTWISE_IDENTITY) return no_error;
  return erased.mode != CUDNN_POINTWISE_RELU_FWD ? coarse_error : erased.parameter == 0 ? no_error : float_error;
}

}  // namespace

const std::vector<ActivationCase>& activations() {
  using cg::Activation;
  static const std::vector<ActivationCase> cases{
      {"identity", Activation::identity(), [](double x) { return x; }},
      {"relu", Activation::relu(), [](double x) { return std::max(x, 0.0); }},
      {"leaky_relu", Activation::leaky_relu(0.25), [](double x) { return x > 0 ? x : x / 4; }},
      {"clamp from 0", Activation::clamp(0, 1.5), [](double x) { return std::clamp(x, 0.0, 1.5); }},
      {"clamp", Activation::clamp(-0.5, 1.5), [](double x) { return std::clamp(x, -0.5, 1.5); }},
      {"elu", Activation::elu(0.5), [](double x) { return x > 0 ? x : std::expm1(x) / 2; }},
      {"gelu", Activation::gelu(), [](double x) { return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2; }},
      {"gelu_tanh", Activation::gelu_tanh(), gelu_tanh},
      {"sigmoid", Activation::sigmoid(), sigmoid},
      {"softplus", Activation::softplus(2), [](double x) { return x > 20 ? x : std::log1p(std::exp(2 * x)) / 2; }},
      {"swish", Activation::swish(1.5), [](double x) { return x * sigmoid(1.5 * x); }},
      {"tanh", Activation::tanh(), [](double x) { return std::tanh(x); }},
  };
  return cases;
}

namespace model {

double round_to(cudnnDataType_t type, double x) {
  const auto saturated = [&]<class T>(T) {
    return std::isnan(x) ? 0
                         : std::clamp<double>(std::nearbyint(x), std::numeric_limits<T>::min(),
                                              static_cast<double>(std::numeric_limits<T>::max()));
  };
  switch (type) {
    case CUDNN_DATA_HALF: return static_cast<float>(cx::half{static_cast<float>(x)});
    case CUDNN_DATA_BFLOAT16: return static_cast<float>(cx::bfloat16{static_cast<float>(x)});
    case CUDNN_DATA_FP8_E4M3: return static_cast<float>(cx::float8_e4m3{static_cast<float>(x)});
    case CUDNN_DATA_FP8_E5M2: return static_cast<float>(cx::float8_e5m2{static_cast<float>(x)});
    case CUDNN_DATA_BOOLEAN: return x != 0 ? 1 : 0;
    case CUDNN_DATA_FLOAT: return static_cast<float>(x);
    case CUDNN_DATA_INT8: return saturated(std::int8_t{});
    case CUDNN_DATA_UINT8: return saturated(std::uint8_t{});
    case CUDNN_DATA_INT32: return saturated(std::int32_t{});
    default: return saturated(std::int64_t{});
  }
}

Bounded converted(cudnnDataType_t type, const Modelled& x) {
  if (x.type() == type) return {x.value, x.radius};
  // An engine may go on from the value before it was rounded to a half type.
  const Error error = type == CUDNN_DATA_HALF       ? Error{0x1p-11, 0x1p-25}
                      : type == CUDNN_DATA_BFLOAT16 ? Error{0x1p-8, 1e-37}
                                                    : no_error;
  return apply([&](double value) { return round_to(type, value); }, x, error);
}

Modelled cast(cudnnDataType_t type, const Modelled& x) { return {converted(type, x), builder::cast(type, x.edge)}; }

Modelled pointwise(cg::Unary function, const Modelled& x) {
  struct Entry {
    double (*function)(double);
    Error error;
  };
  const std::array<Entry, 13> table{{{std::fabs, no_error},
                                     {std::ceil, no_error},
                                     {std::cos, coarse_error},
                                     {std::erf, coarse_error},
                                     {std::exp, {2e-5, 1e-37}},
                                     {std::floor, no_error},
                                     {std::log, coarse_error},
                                     {[](double v) { return -v; }, no_error},
                                     {[](double v) { return 1 / v; }, float_error},
                                     {[](double v) { return 1 / std::sqrt(v); }, float_error},
                                     {std::sin, coarse_error},
                                     {std::sqrt, float_error},
                                     {std::tan, coarse_error}}};
  using enum cg::Unary;
  const Entry& entry = table.at(static_cast<std::size_t>(function));
  const Bounded input = function == reciprocal || function == rsqrt ? unsigned_zeros(in_float(x)) : in_float(x);
  Bounded result = apply(entry.function, input, entry.error);
  // The ends of a range say nothing of a wave or a pole between them.
  for (std::size_t i = 0; i < result.radius.size() && (function == sin || function == cos || function == tan); ++i) {
    const double radius = input.radius[i];
    if (radius > 0.1 || (function == tan && std::abs(std::cos(input.value[i])) < radius)) result.radius[i] = INFINITY;
  }
  return {result, builder::unary(function, x.edge)};
}

Modelled pointwise(cg::Binary function, const Modelled& a, const Modelled& b) {
  using enum cg::Binary;
  const Bounded x = in_float(a), y = in_float(b);
  const auto bounded = [&]() -> Bounded {
    switch (function) {
      case add: return x + y;
      case add_square: return x + y * y;
      case atan2:
        return apply([](double p, double q) { return std::atan2(p, q); }, unsigned_zeros(x), unsigned_zeros(y),
                     coarse_error);
      case divide: return apply(std::divides{}, x, unsigned_zeros(y));
      case max: return apply(most, x, y, no_error);
      case min: return apply(least, x, y, no_error);
      case mod: {
        Bounded result = apply([](double p, double q) { return std::fmod(p, q); }, x, y);
        const Bounded turns = apply([](double p, double q) { return std::trunc(p / q); }, x, y, no_error);
        result.radius =
            each(turns.radius, result.radius, [](double r, double found) { return r > 0 ? INFINITY : found; });
        return result;
      }
      case multiply: return x * y;
      case pow: return apply([](double p, double q) { return std::pow(p, q); }, unsigned_zeros(x), y, {1e-4, 1e-37});
      default: return x - y;
    }
  };
  return {bounded(), builder::binary(function, a.edge, b.edge)};
}

Modelled compare(cg::Comparison comparison, const Modelled& a, const Modelled& b) {
  const std::array<BinaryFunction, 6> table{std::equal_to{},   std::not_equal_to{}, std::less{},
                                            std::less_equal{}, std::greater{},      std::greater_equal{}};
  Bounded result = apply(table.at(static_cast<std::size_t>(comparison)), a, b, no_error);
  // Ranges can meet with no corner of one at a corner of the other.
  const Bounded order = apply(std::less{}, a, b, no_error);
  result.radius = each(result.radius, order.radius, most);
  return {result, builder::compare(comparison, a.edge, b.edge)};
}

Modelled logical_and(const Modelled& a, const Modelled& b) {
  return {apply([](double p, double q) { return holds(p) && holds(q); }, a, b, no_error),
          builder::logical_and(a.edge, b.edge)};
}

Modelled logical_or(const Modelled& a, const Modelled& b) {
  return {apply([](double p, double q) { return holds(p) || holds(q); }, a, b, no_error),
          builder::logical_or(a.edge, b.edge)};
}

Modelled logical_not(const Modelled& x) {
  return {apply([](double p) { return !holds(p); }, x, no_error), builder::logical_not(x.edge)};
}

Modelled select(const Modelled& condition, const Modelled& a, const Modelled& b) {
  const Formula choose = [](std::span<const double> at) { return holds(at[0]) ? at[1] : at[2]; };
  return {apply(choose, {{condition.value, condition.radius}, in_float(a), in_float(b)}, no_error),
          builder::select(condition.edge, a.edge, b.edge)};
}

Modelled index(const Modelled& x, int axis) {
  Shape dims(x.dims().size(), 1);
  dims[axis] = x.dims()[axis];
  HostTensor line{dims};
  for (std::size_t i = 0; i < line.size(); ++i) line[i] = static_cast<double>(i);
  return {Bounded::exactly(line + HostTensor{x.dims()}), builder::index(x.edge, axis)};
}

Modelled activate(const ActivationCase& c, const Modelled& x) {
  return {apply(c.function, in_float(x), error_of(c)),
          builder::activate(cx::detail::Access::erased(c.activation), x.edge)};
}

Modelled activate_backward(const ActivationCase& c, const Modelled& x, const Modelled& dy) {
  const auto& erased = cx::detail::Access::erased(c.activation);
  const builder::Edge edge = builder::activate_backward(erased, x.edge, dy.edge);
  if (erased.mode == CUDNN_POINTWISE_IDENTITY) return {in_float(dy), edge};
  const bool is_relu = erased.mode == CUDNN_POINTWISE_RELU_FWD;
  // At a kink, the smaller slope. At the kink of ELU, that on its left.
  const auto slope = [&](double at) {
    at = std::clamp(at, -1e3, 1e3);
    constexpr double step = 0x1p-24;
    const double here = c.function(at), left = (here - c.function(at - step)) / step;
    if (!is_relu) return at > 0 && at < 2 * step ? (c.function(at + step) - here) / step : left;
    const bool is_steep = erased.clamps ? at > erased.lower && at < erased.upper : at > 0;
    return is_steep ? 1 : erased.parameter;
  };
  Bounded slopes = apply(slope, in_float(x), is_relu ? no_error : coarse_error);
  // The formulas have no agreed value there.
  slopes.radius = each(x.value, slopes.radius, [](double at, double r) { return std::abs(at) < 1e9 ? r : INFINITY; });
  Bounded result = slopes * in_float(dy);
  result.radius = each(dy.value, result.radius,
                       [&](double given, double r) { return is_relu && !std::isfinite(given) ? INFINITY : r; });
  return {result, edge};
}

Modelled reduce(cg::Reduction reduction, const Modelled& x, const std::vector<int>& axes) {
  Shape dims = x.dims();
  for (const int axis : axes) dims[axis] = 1;
  const builder::Edge edge = builder::reduce(reduction, x.edge, axes);
  const Bounded input = in_float(x);
  if (reduction == cg::Reduction::sum) return {linear([&](const HostTensor& t) { return sum(t, dims); }, input), edge};
  const HostTensor values =
      reduction == cg::Reduction::abs_max ? each(input.value, [](double v) { return std::abs(v); }) : input.value;
  return {{reduction == cg::Reduction::min ? fold(values, dims, INFINITY, least) : fold(values, dims, -INFINITY, most),
           fold(input.radius, dims, 0, most)},
          edge};
}

}  // namespace model

}  // namespace testing
