#include "dataset.hpp"

#include <algorithm>
#include <autograd/autograd.hpp>
#include <cstdlib>
#include <optional>

#include "idx.hpp"

namespace train {
namespace {

namespace ag = autograd;
namespace fs = std::filesystem;

// Of Fashion-MNIST's training pixels, scaled to [0, 1].
constexpr double pixel_mean = 0.286;
constexpr double pixel_std = 0.353;
// Two poolings halve the image, and batch norm then needs more than one pixel if a batch is a single image.
constexpr std::int64_t smallest_side = 8;

/// Copies of these data sets differ in whether a dash or a dot comes before "idx".
std::optional<fs::path> find_file(const fs::path& folder, std::string_view split, std::string_view kind, int rank) {
  for (const char* const suffix : {"", ".gz"}) {
    for (const char separator : {'-', '.'}) {
      fs::path path = folder / fmt::format("{}-{}{}idx{}-ubyte{}", split, kind, separator, rank, suffix);
      if (std::error_code error; fs::is_regular_file(path, error)) return path;
    }
  }
  return std::nullopt;
}

bool holds_data(const fs::path& folder) { return find_file(folder, "train", "images", 3).has_value(); }

ag::Tensor read_file(const fs::path& folder, std::string_view split, std::string_view kind, int rank) {
  if (const auto path = find_file(folder, split, kind, rank)) return read_idx(*path, rank);
  throw ag::FileError(fmt::format("'{}' has no {}-{}-idx{}-ubyte, plain or .gz", folder.string(), split, kind, rank));
}

Split load_split(const fs::path& folder, std::string_view split, ag::Device device) {
  const ag::Tensor images = read_file(folder, split, "images", 3);
  const ag::Tensor labels = read_file(folder, split, "labels", 1);
  if (images.size(0) != labels.size(0)) {
    throw ag::FileError(
        fmt::format("'{}' has {} {} images but {} labels", folder.string(), images.size(0), split, labels.size(0)));
  }
  if (std::min(images.size(1), images.size(2)) < smallest_side) {
    throw ag::FileError(fmt::format("the {} images in '{}' are {}x{}, and the network needs at least {}x{}", split,
                                    folder.string(), images.size(1), images.size(2), smallest_side, smallest_side));
  }
  return {(images.to(device).unsqueeze(1) / 255).sub_(pixel_mean).div_(pixel_std), labels.to(device).to(ag::int64)};
}

}  // namespace

fs::path default_data_folder() {
  const char* const chosen = std::getenv("CUDNNXX_FASHION_MNIST");
  fs::path full = chosen != nullptr ? chosen : "/usr/share/datasets/fashion-mnist";
  if (holds_data(full)) return full;
  for (const char* const sample : {INSTALLED_SAMPLE, SOURCE_SAMPLE}) {
    if (!holds_data(sample)) continue;
    fmt::print(
        "notice: Fashion-MNIST is not in {}, so this run uses a small sample of it and will be less accurate.\n"
        "        For the full set, install the package dataset-fashion-mnist or give --data DIR.\n",
        full.string());
    return sample;
  }
  throw ag::FileError(fmt::format(
      "Fashion-MNIST is not in {}: install the package dataset-fashion-mnist or give --data DIR", full.string()));
}

Dataset load_dataset(const fs::path& folder, ag::Device device) {
  if (std::error_code error; !fs::is_directory(folder, error)) {
    throw ag::FileError(fmt::format("--data: '{}' is not a folder", folder.string()));
  }
  Dataset data{load_split(folder, "train", device), load_split(folder, "t10k", device)};
  const ag::Tensor& train = data.train.images;
  const ag::Tensor& test = data.test.images;
  if (train.size(2) != test.size(2) || train.size(3) != test.size(3)) {
    throw ag::FileError(fmt::format("the training images in '{}' are {}x{} but the test images are {}x{}",
                                    folder.string(), train.size(2), train.size(3), test.size(2), test.size(3)));
  }
  data.classes = ag::maximum(data.train.labels.max(), data.test.labels.max()).item<std::int64_t>() + 1;
  return data;
}

}  // namespace train
