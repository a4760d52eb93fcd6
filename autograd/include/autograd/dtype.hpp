#pragma once

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

#include "autograd/detail/fmt.hpp"

namespace autograd {

/// The type of a tensor's elements. Each is also named in the namespace, as in `autograd::float32`.
enum class DType : std::uint8_t { boolean, uint8, int32, int64, float16, bfloat16, float32, float64 };
using enum DType;

/// Whether `dtype` is one of the four floating-point types.
[[nodiscard]] constexpr bool is_floating_point(DType dtype) noexcept {
  return dtype == float16 || dtype == bfloat16 || dtype == float32 || dtype == float64;
}

/// The bytes in one element.
[[nodiscard]] std::int64_t element_size(DType dtype) noexcept;

/// PyTorch's name for the type, such as "float32" or "bool".
[[nodiscard]] std::string_view to_string(DType dtype) noexcept;
/// Writes `to_string(dtype)`, as fmt does.
std::ostream& operator<<(std::ostream& stream, DType dtype);

/// The smallest type that holds both, by PyTorch's rules.
[[nodiscard]] DType promote_types(DType a, DType b) noexcept;

/// A C++ type that can be copied into and out of a tensor.
template <class T>
concept Element = std::same_as<T, bool> || std::same_as<T, std::uint8_t> || std::same_as<T, std::int32_t> ||
                  std::same_as<T, std::int64_t> || std::same_as<T, float> || std::same_as<T, double>;

namespace detail {

template <Element T>
constexpr DType dtype_of = std::same_as<T, bool>           ? boolean
                           : std::same_as<T, std::uint8_t> ? uint8
                           : std::same_as<T, std::int32_t> ? int32
                           : std::same_as<T, std::int64_t> ? int64
                           : std::same_as<T, float>        ? float32
                                                           : float64;

}  // namespace detail

/// A C++ number given where PyTorch takes a Python one. It remembers whether it was a bool, an integer or a real.
class Scalar {
 public:
  template <class T>
    requires std::is_arithmetic_v<T>
  constexpr Scalar(T value) noexcept : real_(static_cast<double>(value)) {
    if constexpr (std::is_integral_v<T>) {
      integer_ = static_cast<std::int64_t>(value);
      dtype_ = std::same_as<T, bool> ? boolean : int64;
    }
  }

  /// The type of a tensor made from it: boolean, int64 or float32.
  [[nodiscard]] constexpr DType dtype() const noexcept { return dtype_; }

  /// The value as a real.
  [[nodiscard]] constexpr double real() const noexcept { return real_; }

  /// The value as an integer; a real is rounded towards zero.
  [[nodiscard]] constexpr std::int64_t integer() const noexcept {
    return dtype_ == float32 ? static_cast<std::int64_t>(real_) : integer_;
  }

 private:
  double real_;
  std::int64_t integer_ = 0;
  DType dtype_ = float32;
};

}  // namespace autograd

template <>
struct fmt::formatter<autograd::DType> : fmt::formatter<fmt::string_view> {
  auto format(autograd::DType dtype, fmt::format_context& context) const {
    return formatter<fmt::string_view>::format(autograd::to_string(dtype), context);
  }
};
