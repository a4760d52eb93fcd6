#pragma once

// Loads and launches compiled kernels. CUDA's runtime has such calls only from 12.8 on, so these go to the driver.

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

}  // namespace cudnnxx::detail
