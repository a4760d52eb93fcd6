/// @file
/// Ops with kernels of your own. They run eagerly, under `compile` and in its CUDA graph.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "autograd/tensor.hpp"

namespace autograd {

/// What a shape rule knows of an input, and says of a result.
struct ArraySpec {
  Shape shape;
  DType dtype = float32;
};

/// A tensor as a kernel gets it: row-major with no gaps, at a multiple of 16 bytes.
struct KernelArray : ArraySpec {
  void* address = nullptr;
  std::int64_t numel = 0;

  /// Throws InvalidArgument unless the elements are of type `T`. Half types have only their `address`.
  template <Element T>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(address_as(detail::dtype_of<T>));
  }

 private:
  [[nodiscard]] void* address_as(DType wanted) const;
};

/// The blocks of a CUDA launch, their threads and their dynamic shared memory.
struct KernelGrid {
  std::array<unsigned, 3> blocks{1, 1, 1};   ///< A 0 after the first counts as 1, so `{n}` will do.
  std::array<unsigned, 3> threads{1, 1, 1};  ///< Likewise.
  std::size_t shared_bytes = 0;
};

/// One run of an op. A kernel writes all of each output, and changes no input.
struct KernelCall {
  std::vector<KernelArray> inputs;
  std::vector<KernelArray> outputs;
  std::span<const double> numbers;
  Device device;
  CUstream_st* stream = nullptr;  ///< On a GPU, which is then the current one, where all the work must go.

  /// Launches the `extern "C" __global__` function `name` of CUDA C++ `source` with `arguments`, which must be of the
  /// very types that it declares. NVRTC builds it once, and the code is kept on disk. The source includes nothing; it
  /// can use `Half`, `BFloat16` and `convert<To>(x)`. With no blocks, nothing runs.
  template <class... Arguments>
    requires(std::is_trivially_copyable_v<Arguments> && ...)
  void run_source(std::string_view source, const std::string& name, const KernelGrid& grid,
                  Arguments... arguments) const {
    run_erased(source, name, grid, {static_cast<void*>(&arguments)...}, {sizeof(Arguments)...});
  }

 private:
  void run_erased(std::string_view source, const std::string& name, const KernelGrid& grid,
                  std::vector<void*> arguments, const std::vector<std::size_t>& sizes) const;
};

/// What an op's gradient is given.
struct GradientCall {
  std::vector<Tensor> grads;  ///< Of each output; zeros for one that nothing used.
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::span<const double> numbers;
};

/// An op, as plain functions or lambdas that capture nothing. A CUDA graph repeats a launch without calling it, so the
/// functions must depend on their arguments alone: pass settings as `numbers`, and what changes often as a tensor.
struct CustomOp {
  std::string name;
  /// The results for these inputs; at least one. Throw to refuse them. By default there is one, like the first input.
  std::vector<ArraySpec> (*results)(const std::vector<ArraySpec>& inputs, std::span<const double> numbers) = nullptr;
  /// Queues the work on the stream. It must not wait for the GPU or allocate on it.
  void (*cuda)(const KernelCall& call) = nullptr;
  void (*cpu)(const KernelCall& call) = nullptr;
  /// The gradient of each input, in other ops, which may be custom too. One that has none may be undefined.
  std::vector<Tensor> (*backward)(const GradientCall& given) = nullptr;

  /// Applies it to at least one tensor, all on one device. Throws if it has no kernel for that device.
  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs, std::vector<double> numbers = {}) const;

  friend bool operator==(const CustomOp&, const CustomOp&) = default;
};

}  // namespace autograd
