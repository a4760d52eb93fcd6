#pragma once

// Arithmetic in float64 that carries, with each value, how far from it a right result in float can be.

#include <span>

#include "reference.hpp"

namespace testing {

/// An infinite radius says that nothing is known, as next to a pole.
struct Bounded {
  HostTensor value, radius;

  [[nodiscard]] static Bounded exactly(const HostTensor& value) { return {value, HostTensor{value.dims}}; }
};

struct Error {
  double relative = 0;
  double absolute = 0;
};
inline constexpr Error no_error{};
inline constexpr Error float_error{2e-6, 1e-37};
/// Of the GPU's approximate instructions.
inline constexpr Error coarse_error{1e-3, 1e-3};

using Formula = std::function<double(std::span<const double>)>;

/// The formula at each element, where dimensions of 1 are repeated. What overflows float is infinite.
Bounded apply(const Formula& formula, const std::vector<Bounded>& inputs, Error error);
Bounded apply(const UnaryFunction& function, const Bounded& x, Error error = float_error);
Bounded apply(const BinaryFunction& function, const Bounded& a, const Bounded& b, Error error = float_error);

Bounded operator+(const Bounded& a, const Bounded& b);
Bounded operator-(const Bounded& a, const Bounded& b);
Bounded operator*(const Bounded& a, const Bounded& b);
Bounded operator*(const Bounded& a, double factor);

/// For a function whose results are sums of its argument's elements, with factors that are not negative.
Bounded linear(const std::function<HostTensor(const HostTensor&)>& function, const Bounded& x);
/// For one that is so in each of two. `error` is that of each product.
Bounded bilinear(const std::function<HostTensor(const HostTensor&, const HostTensor&)>& function, const Bounded& a,
                 const Bounded& b, double error);

/// How two values differ, where NaN equals NaN.
double distance(double a, double b);

}  // namespace testing
