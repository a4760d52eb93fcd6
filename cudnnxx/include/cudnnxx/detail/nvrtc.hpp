#pragma once

#include <string>

namespace cudnnxx::detail {

/// CUDA C++, in which functions are the device's by default, as `cudaLibraryLoadData` takes it: machine code for a
/// compute capability such as 90 or, for a GPU that is newer than NVRTC, PTX that its driver finishes. It needs no GPU.
/// `is_cached` lets NVRTC keep the result in the cache of the driver.
[[nodiscard]] std::string compile_cuda(const std::string& source, int architecture, bool is_cached = true);

/// Such as "13.0".
[[nodiscard]] std::string nvrtc_version();

/// NVRTC opens its builtins by name, and so finds them only on the loader's own path. This loads it, if it is there,
/// and those beside it, for cuDNN's compiled engines as well as ours.
void load_nvrtc();

}  // namespace cudnnxx::detail
