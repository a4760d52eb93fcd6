#include "profile.hpp"

#include <dlfcn.h>

#include <map>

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
    R"("memoryBusWidth":5120,"l2CacheSize":52428800,"cudaDeviceId":0,"deviceVer":900,"driverVer":13000,)"
    R"("deviceName":"NVIDIA H100 80GB HBM3"})";

}  // namespace

cudnnxx::detail::Target recorded_gpu(int architecture) {
  // cuDNN lists engines that compile at run time only if a driver library loads. The toolkit's stub will do.
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) dlopen(CUDA_DRIVER_STUB, RTLD_LAZY);
  static std::map<int, cudnnxx::detail::backend::Descriptor> profiles;
  if (!profiles.contains(architecture)) {
    constexpr std::string_view recorded = R"("deviceVer":900)";
    std::string json{h100};
    json.replace(json.find(recorded), recorded.size(), fmt::format(R"("deviceVer":{}0)", architecture));
    profiles.emplace(architecture, cudnnxx::detail::backend::load_profile(json));
  }
  return {.profile = profiles.at(architecture).native(), .architecture = architecture};
}

const cudnnxx::detail::Target& recorded_h100() {
  static const cudnnxx::detail::Target target = recorded_gpu(90);
  return target;
}

}  // namespace testing
