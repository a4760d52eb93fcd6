#pragma once

#include <autograd/tensor.hpp>
#include <cstdint>
#include <filesystem>

namespace train {

/// Examples that stay on the device for the whole run.
struct Split {
  autograd::Tensor images;  ///< Normalised float32 (N, 1, H, W).
  autograd::Tensor labels;  ///< int64 (N).

  [[nodiscard]] std::int64_t size() const { return labels.numel(); }
};

struct Dataset {
  Split train;
  Split test;
  std::int64_t classes = 0;
};

/// Debian's Fashion-MNIST if it is installed; else the sample that comes with cudnnxx, with a notice.
std::filesystem::path default_data_folder();

/// Reads the four IDX files of an MNIST-like data set. Throws autograd::FileError.
Dataset load_dataset(const std::filesystem::path& folder, autograd::Device device);

}  // namespace train
