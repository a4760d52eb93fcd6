#pragma once

// The calls that go to the driver: CUDA's runtime loads compiled kernels only from 12.8 on, and fills only bytes.

#include <memory>
#include <string>

#include <cudnnxx/error.hpp>

namespace cudnnxx::detail {

class KernelLibrary {
 public:
  /// `code` is what `compile_cuda` gives.
  explicit KernelLibrary(const std::string& code);

  /// Loaded on the current device, so that a launch allocates nothing.
  [[nodiscard]] cudaKernel_t kernel(const std::string& name) const;

 private:
  std::shared_ptr<void> library_;
};

void launch_kernel(cudaKernel_t kernel, unsigned blocks, unsigned threads, void** parameters, cudaStream_t stream);

/// Enqueues `count` copies of a 32-bit word.
void fill_words(void* memory, unsigned word, std::size_t count, cudaStream_t stream);

}  // namespace cudnnxx::detail
