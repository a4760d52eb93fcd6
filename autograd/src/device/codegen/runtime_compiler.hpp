#pragma once

#include <filesystem>
#include <string>

namespace autograd::detail::gpu {

/// CUDA C++ `source`, ready to load, for a compute capability such as 90. It needs no GPU. Unless `folder` is
/// empty, the code is kept there from run to run; a folder that cannot be written and a damaged file are passed over.
/// In the source, `#include <prelude>` stands for the headers that kernels/meson.build lists.
std::string compile_kernel(const std::filesystem::path& folder, int capability, std::string source);

/// $CUDNNXX_CACHE_DIR/kernels, where that variable defaults to cudnnxx in the user's cache folder. If it is set but
/// empty, so is this.
std::filesystem::path kernel_cache_folder();

}  // namespace autograd::detail::gpu
