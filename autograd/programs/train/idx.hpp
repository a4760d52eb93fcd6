#pragma once

#include <autograd/tensor.hpp>
#include <cstddef>
#include <filesystem>

namespace train {

/// Reads an IDX file of unsigned bytes that has `rank` dimensions. Whether it is gzipped is told by its content. Throws
/// autograd::FileError.
autograd::Tensor read_idx(const std::filesystem::path& path, std::size_t rank);

}  // namespace train
