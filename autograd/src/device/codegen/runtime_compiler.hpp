#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace autograd::detail::gpu {

/// For each of the CUDA C++ `sources`, code that is ready to load on a compute capability such as 90. It needs no GPU.
/// They are compiled as one text, in which `#include <prelude>` stands for the headers that kernels/meson.build lists.
/// Unless `folder` is empty, the code is kept there from run to run; a folder that cannot be written and a damaged file
/// are passed over.
std::vector<std::string> compile_kernels(const std::filesystem::path& folder, int capability,
                                         const std::vector<std::string>& sources);

/// $CUDNNXX_CACHE_DIR/kernels, where that variable defaults to cudnnxx in the user's cache folder. If it is set but
/// empty, so is this.
std::filesystem::path kernel_cache_folder();

}  // namespace autograd::detail::gpu
