/// @file
/// Settings for the whole process, as in torch.backends. Change them only while no other thread runs an operation. A
/// change applies from the next operation, and makes a compiled step trace again.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace autograd::backends {

/// The settings of convolutions, attention and recurrent layers on a GPU.
struct CudnnSettings {
  /// Time cuDNN's engines for each new convolution, rather than trust its heuristics.
  bool benchmark = false;
  /// Use only engines that give the same bits each time.
  bool deterministic = false;
  /// Let float32 convolutions round their inputs to TF32. Unlike in PyTorch, it is off until asked for.
  bool allow_tf32 = false;
  /// The most bytes of workspace that a convolution may use.
  std::optional<std::size_t> workspace_limit{};
  /// If not empty, a file that keeps the engines chosen by `benchmark` from run to run.
  std::string cache_file{};

  friend bool operator==(const CudnnSettings&, const CudnnSettings&) = default;
};

/// The other settings of a GPU.
struct CudaSettings {
  /// The settings of matrix products.
  struct Matmul {
    /// Let float32 matrix products round their inputs to TF32.
    bool allow_tf32 = false;

    friend bool operator==(const Matmul&, const Matmul&) = default;
  };
  Matmul matmul{};

  friend bool operator==(const CudaSettings&, const CudaSettings&) = default;
};

inline CudnnSettings cudnn;  ///< As in `backends::cudnn.benchmark = true`.
inline CudaSettings cuda;    ///< As in `backends::cuda.matmul.allow_tf32 = true`.

}  // namespace autograd::backends
