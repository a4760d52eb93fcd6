#pragma once

// Compiles and launches kernels of our own.

#include "base/driver.hpp"
#include "planner/problem.hpp"

namespace cudnnxx::detail::generator {

/// The threads of a block, in every launch.
inline constexpr int block_size = 256;

/// The source compiled for the target, unless its cache has that.
[[nodiscard]] std::string code_for(const std::string& source, const Target& target);

void launch(cudaKernel_t kernel, std::int64_t threads, std::span<void*> parameters, cudaStream_t stream);

/// Runs the kernel `run` of a source that was written by hand. Its parameters are a pointer for each operand, and then
/// a `long long` for each of `sizes`, so that every shape has the same code.
[[nodiscard]] SharedExecutable written_kernel(const std::string& source, std::int64_t threads,
                                              std::vector<std::int64_t> sizes, const Target& target);

}  // namespace cudnnxx::detail::generator
