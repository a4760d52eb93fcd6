/// @file
/// Data sets in the files that their makers publish. Inputs are uint8 (N, C, H, W) and targets int64 (N), on the CPU.
/// Nothing is downloaded. Each function that reads throws FileError.
#pragma once

#include <cstdint>
#include <filesystem>

#include "autograd/data/dataset.hpp"

namespace autograd::data {

/// Which part of a data set to read.
enum class Split : std::uint8_t { train, test };

/// MNIST, Fashion-MNIST or any set in their form: `train-images-idx3-ubyte` and `train-labels-idx1-ubyte`, or the same
/// with `t10k`. A name may end in `.gz`, and may have a dot before `idx`.
[[nodiscard]] TensorDataset mnist(const std::filesystem::path& folder, Split split = Split::train);
/// Whether `folder` has those files.
[[nodiscard]] bool has_mnist(const std::filesystem::path& folder, Split split = Split::train);

/// The binary version of CIFAR-10: `data_batch_1.bin` and those that follow it, or `test_batch.bin`.
[[nodiscard]] TensorDataset cifar10(const std::filesystem::path& folder, Split split = Split::train);
/// Whether `folder` has those files.
[[nodiscard]] bool has_cifar10(const std::filesystem::path& folder, Split split = Split::train);

}  // namespace autograd::data
