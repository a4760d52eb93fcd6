// The work that a GPU gives to cuDNN and cuBLASLt, as pointers and sizes like the structs of kernels/.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "autograd/dtype.hpp"

namespace autograd::detail {

/// The sizes of packed channels-last images, or of filters laid out the same way. Absent dimensions are the outer ones,
/// and have size 1.
struct Images {
  std::int64_t n = 0;
  std::int64_t c = 0;
  std::int64_t d = 1;
  std::int64_t h = 1;
  std::int64_t w = 1;

  [[nodiscard]] std::int64_t pixels() const { return n * d * h * w; }
  [[nodiscard]] std::int64_t count() const { return pixels() * c; }
  friend auto operator<=>(const Images&, const Images&) = default;
};

/// How a filter moves over an image. Each list is (depth, rows, columns).
struct Sliding {
  std::array<std::int64_t, 3> stride{1, 1, 1};
  std::array<std::int64_t, 3> padding{0, 0, 0};
  std::array<std::int64_t, 3> dilation{1, 1, 1};
  std::int64_t groups = 1;

  friend auto operator<=>(const Sliding&, const Sliding&) = default;
};

/// One of the three passes of a convolution over nonempty, 16-byte aligned arrays. The pass says which of `x`, `w` and
/// `y` is written; in a backward pass that one and `y` are gradients.
struct ConvolutionCall {
  enum class Pass : std::uint8_t { forward, backward_data, backward_filter };

  struct Problem {
    Pass pass{};
    DType dtype{};
    Images x{};
    Images w{};
    Images y{};
    Sliding sliding{};

    /// Whether depth plays no part.
    [[nodiscard]] bool is_planar() const { return x.d == 1 && sliding.padding[0] == 0; }
    friend auto operator<=>(const Problem&, const Problem&) = default;
  };

  Problem problem{};
  void* x = nullptr;
  void* w = nullptr;
  void* y = nullptr;

  /// Deals the pass's two inputs and its result to (x, w, y). They are the tensors, or their addresses.
  template <class T>
  static std::array<T, 3> roles(Pass pass, T first, T second, T result) {
    if (pass == Pass::forward) return {first, second, result};
    return pass == Pass::backward_data ? std::array{result, second, first} : std::array{second, result, first};
  }
  static ConvolutionCall of(const Problem& problem, void* first, void* second, void* result) {
    const auto [x, w, y] = roles(problem.pass, first, second, result);
    return {problem, x, w, y};
  }
};

/// A forward convolution with a bias, a residual and a ReLU, for `try_library`.
struct FusedConvolutionCall {
  struct Problem : ConvolutionCall::Problem {
    bool residual = false;
    bool relu = false;

    friend auto operator<=>(const Problem&, const Problem&) = default;
  };

  Problem problem{};
  const void* x = nullptr;
  const void* w = nullptr;
  const void* bias = nullptr;
  const void* z = nullptr;
  void* y = nullptr;
  bool* served = nullptr;
};

/// A batch norm over nonempty, 16-byte aligned images. Per-channel arrays are float32, or float64 for float64 images.
struct Normalization {
  DType dtype{};
  Images images{};
  double eps = 0;

  friend auto operator<=>(const Normalization&, const Normalization&) = default;
};

struct BatchNormTrainingCall {
  Normalization problem{};
  double momentum = 0;
  const void* x = nullptr;
  const void* weight = nullptr;
  const void* bias = nullptr;
  void* y = nullptr;
  void* mean = nullptr;
  void* inverse_std = nullptr;
  void* running_mean = nullptr;  ///< Both or neither.
  void* running_var = nullptr;
};

struct BatchNormInferenceCall {
  Normalization problem{};
  const void* x = nullptr;
  const void* weight = nullptr;
  const void* bias = nullptr;
  const void* running_mean = nullptr;
  const void* running_var = nullptr;
  void* y = nullptr;
};

struct BatchNormBackwardCall {
  Normalization problem{};
  const void* dy = nullptr;
  const void* x = nullptr;
  const void* weight = nullptr;
  const void* mean = nullptr;
  const void* inverse_std = nullptr;
  void* dx = nullptr;
  void* dweight = nullptr;
  void* dbias = nullptr;
};

/// c = a b for a batch of nonempty matrices: a is (m, k), b is (k, n), and c is (m, n), packed and row-major. A bias
/// or GELU needs a batch of 1, and arrays that are 16-byte aligned.
struct MatmulCall {
  /// By the bits of its exponent and its mantissa. The second has more range, for gradients.
  enum class Float8 : std::uint8_t { e4m3, e5m2 };

  struct Matrix {
    bool column_major = false;
    std::int64_t leading = 0;  ///< The distance between rows, or between columns.
    std::int64_t batch_stride = 0;

    friend auto operator<=>(const Matrix&, const Matrix&) = default;
  };

  struct Problem {
    DType dtype{};
    std::int64_t batch = 0;
    std::int64_t m = 0;
    std::int64_t n = 0;
    std::int64_t k = 0;
    Matrix a{};
    Matrix b{};
    std::uint32_t alignment = 0;  ///< A power of two that the addresses of a and b are multiples of.
    bool widens = false;          ///< Whether c is float32 although `dtype` is a half type.
    bool has_bias = false;
    /// If set, that of a's bytes, and b's are e4m3. Each is packed along k and has a scale, and the batch is 1.
    std::optional<Float8> format{};
    Matrix c{false, n, m* n};  ///< By rows.

    friend auto operator<=>(const Problem&, const Problem&) = default;
  };

  Problem problem{};
  const void* a = nullptr;
  const void* b = nullptr;
  void* c = nullptr;
  const void* bias = nullptr;  ///< (n), added to each row.
  const float* a_scale = nullptr;
  const float* b_scale = nullptr;
};

/// A launch of a user's kernel from its source.
struct SourceCall {
  std::string source;
  std::string name;
  std::array<unsigned, 3> blocks{};
  std::array<unsigned, 3> threads{};
  std::size_t shared_bytes = 0;
  void** arguments = nullptr;
  std::vector<std::size_t> sizes;  ///< Of the arguments.
};

}  // namespace autograd::detail
