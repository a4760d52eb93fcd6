// Each kernel is a struct of pointers and sizes with an overload of `launch`. A launch is asynchronous, allocates
// nothing, can be captured in a CUDA graph, gives the same bits each time, and throws LaunchError if CUDA refuses it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>

struct CUstream_st;

namespace kernels {

/// The first index out of range that a kernel has met. The kernel skips that element and carries on.
struct IndexFault {
  enum Source : std::int32_t {
    none,
    label,
    index,
    index_add,
    index_copy,
    gather,
    scatter,
    scatter_add,
    one_hot,
    multinomial,
    embedding,
    nll_loss,
    ctc_loss,
    ctc_input_length,
    ctc_target_length,
  };
  std::int32_t source = none;
  std::int64_t value = 0;
  std::int64_t bound = 0;
};

/// A stream, and the device memory that its kernels share.
struct Queue {
  static constexpr std::size_t scratch_bytes = std::size_t{1} << 20U;

  CUstream_st* stream = nullptr;
  IndexFault* fault = nullptr;  ///< Zeroed by its owner, who also reads it.
  void* scratch = nullptr;      ///< `scratch_bytes` that any kernel may overwrite.
};

/// CUDA refused a launch.
class LaunchError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace kernels
