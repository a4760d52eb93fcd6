#include "bounded.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace testing {

namespace {

constexpr double sum_error = 8e-6;
constexpr double float_max = 3.4028234e38;

double overflowed(double x) { return std::abs(x) > float_max ? x * INFINITY : x; }

HostTensor sizes(const HostTensor& x) {
  return each(x, [](double value) { return std::isfinite(value) ? std::abs(value) : 0; });
}

Bounded summed(HostTensor value, const HostTensor& radius, const HostTensor& size, double error) {
  // Partial sums can overflow where the whole does not.
  const auto reach = [&](double r, double s) {
    return std::isnan(r) || s > float_max ? INFINITY : r * (1 + error) + error * s;
  };
  return {std::move(value), each(radius, size, reach)};
}

}  // namespace

double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isnan(a - b) ? INFINITY : std::abs(a - b);
}

Bounded apply(const Formula& formula, const std::vector<Bounded>& inputs, Error error) {
  HostTensor zeros{inputs[0].value.dims};
  for (const Bounded& input : inputs) zeros = zeros * HostTensor{input.value.dims};
  std::vector<Bounded> whole;
  for (const Bounded& input : inputs) {
    const auto repeated = [&](const HostTensor& x) {
      return x.dims == zeros.dims ? x : each(x, zeros, [](double value, double) { return value; });
    };
    whole.push_back({repeated(input.value), repeated(input.radius)});
  }

  Bounded result{zeros, zeros};
  std::array<double, 3> at{};
  for (std::size_t i = 0; i < zeros.size(); ++i) {
    double given = 0;
    for (std::size_t k = 0; k < whole.size(); ++k) at[k] = whole[k].value[i], given += whole[k].radius[i];
    const double y = result.value[i] = overflowed(formula(at));
    double reach = std::isinf(given) ? given : 0;
    // Each input at either end of its range, and at a whole number in it, where poles and powers lie. Zero comes first,
    // from the far side.
    for (unsigned corner = 0; given > 0 && corner < std::pow(3, whole.size()); ++corner) {
      for (std::size_t k = 0, digits = corner; k < whole.size(); ++k, digits /= 3) {
        const double x = whole[k].value[i], radius = whole[k].radius[i];
        const double number = radius > std::abs(x) ? std::copysign(0, -x) : std::round(x);
        const double inside = std::abs(number - x) <= radius ? number : x;
        at[k] = std::array{x - radius, x + radius, inside}[digits % 3];
      }
      reach = std::max(reach, distance(overflowed(formula(at)), y));
    }
    // A result at the far end of the range is rounded too.
    result.radius[i] =
        reach * (1 + error.relative) + (std::isfinite(y) ? error.relative * std::abs(y) + error.absolute : 0);
  }
  return result;
}

Bounded apply(const UnaryFunction& function, const Bounded& x, Error error) {
  return apply(Formula{[&](std::span<const double> at) { return function(at[0]); }}, std::vector{x}, error);
}

Bounded apply(const BinaryFunction& function, const Bounded& a, const Bounded& b, Error error) {
  return apply(Formula{[&](std::span<const double> at) { return function(at[0], at[1]); }}, std::vector{a, b}, error);
}

Bounded operator+(const Bounded& a, const Bounded& b) { return apply(std::plus{}, a, b); }
Bounded operator-(const Bounded& a, const Bounded& b) { return apply(std::minus{}, a, b); }
Bounded operator*(const Bounded& a, const Bounded& b) { return apply(std::multiplies{}, a, b); }

Bounded operator*(const Bounded& a, double factor) {
  return apply([=](double x) { return x * factor; }, a);
}

Bounded linear(const std::function<HostTensor(const HostTensor&)>& function, const Bounded& x) {
  return summed(function(x.value), function(x.radius), function(sizes(x.value)), sum_error);
}

Bounded bilinear(const std::function<HostTensor(const HostTensor&, const HostTensor&)>& function, const Bounded& a,
                 const Bounded& b, double error) {
  const auto is_exact = [](const Bounded& x) { return std::ranges::max(x.radius.values) == 0; };
  const HostTensor value = function(a.value, b.value);
  HostTensor radius{value.dims};
  if (!is_exact(a)) radius = radius + function(a.radius, sizes(b.value) + b.radius);
  if (!is_exact(b)) radius = radius + function(sizes(a.value), b.radius);
  Bounded result = summed(value, radius, function(sizes(a.value), sizes(b.value)), error);
  // Infinity times what may be 0, or may have either sign.
  const auto is_infinite = [](double x) { return std::isinf(x); };
  if (std::ranges::none_of(a.value.values, is_infinite) && std::ranges::none_of(b.value.values, is_infinite))
    return result;
  for (std::size_t i = 0; i < value.size(); ++i) {
    if (!std::isfinite(value[i]) && radius[i] > 0) result.radius[i] = INFINITY;
  }
  return result;
}

}  // namespace testing
