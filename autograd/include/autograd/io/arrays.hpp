/// @file
/// Files that hold one array. Integer types that tensors lack are widened: 8 and 16 bits to int32, uint32 to int64.
/// Each function throws FileError, which says what is wrong with the file.
#pragma once

#include <filesystem>

#include "autograd/tensor.hpp"

namespace autograd {

/// Reads NumPy's .npy, of either byte order, into a CPU tensor. A file in Fortran order gives a transposed layout.
[[nodiscard]] Tensor load_npy(const std::filesystem::path& path);

/// Writes NumPy's .npy, little-endian and whole or not at all. As in NumPy, a tensor that is column-major in memory is
/// written in Fortran order. NumPy has no bfloat16, so that throws InvalidArgument.
void save_npy(const Tensor& tensor, const std::filesystem::path& path);

/// Reads an IDX file, the format of MNIST, into a CPU tensor. Whether it is gzipped is told by its content.
[[nodiscard]] Tensor load_idx(const std::filesystem::path& path);

}  // namespace autograd
