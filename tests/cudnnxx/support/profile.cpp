#include "profile.hpp"

#include <dlfcn.h>

#include "backend/graph.hpp"

namespace testing {

namespace {

// CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION of an H100.
constexpr std::string_view h100 =
    R"({"maxGridSize":[2147483647,65535,65535],"maxBlockSize":[1024,1024,64],"regsPerBlock":65536,)"
    R"("multiProcessorCount":132,"warpSize":32,"maxSharedMemoryPerBlock":49152,)"
    R"("maxSharedMemoryPerBlockOptin":232448,"reservedSharedMemoryPerBlock":1024,"maxRegistersPerSM":65536,)"
    R"("maxCtasPerSM":32,"maxThreadsPerBlock":1024,"maxThreadsPerSM":2048,"pciDeviceId":6,"isTccDriver":0,)"
    R"("supportCoopLaunch":1,"totalGlobalMem":85017493504,"smClockRateKHz":1980000,"memClockRateKHz":2619000,)"
    R"("l2CacheSize":52428800,"cudaDeviceId":0,"deviceVer":900,"driverVer":13000,)"
    R"("deviceName":"NVIDIA H100 80GB HBM3"})";

}  // namespace

const cudnnxx::detail::Target& recorded_h100() {
  static const auto profile = [] {
    // cuDNN lists engines that compile at run time only if a driver library loads. The toolkit's stub will do.
    if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) dlopen(CUDA_DRIVER_STUB, RTLD_LAZY);
    return cudnnxx::detail::backend::load_profile(h100);
  }();
  static const cudnnxx::detail::Target target{.profile = profile.native()};
  return target;
}

}  // namespace testing
