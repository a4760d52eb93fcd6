#include "base/driver.hpp"

#include <cuda.h>
#include <dlfcn.h>

#include <cudnnxx/device.hpp>

namespace cudnnxx::detail {

namespace {

/// The driver is opened at run time, so that a program starts without one. Its errors have the runtime's numbers.
template <class Function>
class DriverCall {
 public:
  explicit DriverCall(const char* name) noexcept {
    if (void* const driver = dlopen("libcuda.so.1", RTLD_LAZY))
      function_ = reinterpret_cast<Function*>(dlsym(driver, name));
  }

  template <class... Args>
  cudaError_t operator()(Args... args) const noexcept {
    if (function_ == nullptr) return cudaErrorInsufficientDriver;
    CUresult status = function_(args...);
    // The runtime gives a thread its context only when a call of its own needs one.
    if (int device = 0; status == CUDA_ERROR_INVALID_CONTEXT && cudaGetDevice(&device) == cudaSuccess &&
                        cudaSetDevice(device) == cudaSuccess) {
      status = function_(args...);
    }
    return static_cast<cudaError_t>(status);
  }

 private:
  Function* function_ = nullptr;
};

}  // namespace

KernelLibrary::KernelLibrary(const std::string& code) {
  static const DriverCall<decltype(cuLibraryLoadData)> load{"cuLibraryLoadData"};
  static const DriverCall<decltype(cuLibraryUnload)> unload{"cuLibraryUnload"};
  CUlibrary loaded = nullptr;
  check(load(&loaded, code.data(), nullptr, nullptr, 0U, nullptr, nullptr, 0U), "loading generated kernels");
  library_ = std::shared_ptr<CUlib_st>{loaded, unload};
}

cudaKernel_t KernelLibrary::kernel(const std::string& name) const {
  static const DriverCall<decltype(cuLibraryGetKernel)> find{"cuLibraryGetKernel"};
  static const DriverCall<decltype(cuKernelGetFunction)> load{"cuKernelGetFunction"};
  CUkernel found = nullptr;
  CUfunction loaded = nullptr;
  check(find(&found, static_cast<CUlibrary>(library_.get()), name.c_str()), "finding a generated kernel");
  check(load(&loaded, found), "loading a generated kernel");
  return found;
}

void launch_kernel(cudaKernel_t kernel, unsigned blocks, unsigned threads, void** parameters, cudaStream_t stream) {
  static const DriverCall<decltype(cuLaunchKernel)> launch{"cuLaunchKernel"};
  check(launch(reinterpret_cast<CUfunction>(kernel), blocks, 1U, 1U, threads, 1U, 1U, 0U, stream, parameters, nullptr),
        "launching a generated kernel");
}

void fill_words(void* memory, unsigned word, std::size_t count, cudaStream_t stream) {
  static const DriverCall<decltype(cuMemsetD32Async)> fill{"cuMemsetD32Async"};
  check(fill(reinterpret_cast<CUdeviceptr>(memory), word, count, stream), "filling memory");
}

}  // namespace cudnnxx::detail
