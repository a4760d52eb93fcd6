#include "autograd/data/standard_sets.hpp"

#include <optional>

#include "autograd/io/arrays.hpp"
#include "autograd/math.hpp"
#include "io/files.hpp"
#include "io/parse/arrays.hpp"

namespace autograd::data {
namespace {

namespace fs = std::filesystem;
using detail::expect;

bool is_file(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

std::string_view mnist_prefix(Split split) { return split == Split::train ? "train" : "t10k"; }

std::optional<fs::path> find_idx(const fs::path& folder, Split split, std::string_view kind, int rank) {
  for (const char* const suffix : {"", ".gz"}) {
    for (const char separator : {'-', '.'}) {
      fs::path path = folder / fmt::format("{}-{}{}idx{}-ubyte{}", mnist_prefix(split), kind, separator, rank, suffix);
      if (is_file(path)) return path;
    }
  }
  return std::nullopt;
}

Tensor read_idx(const fs::path& folder, Split split, std::string_view kind, int rank) {
  const std::optional<fs::path> path = find_idx(folder, split, kind, rank);
  detail::require<FileError>(path.has_value(), "mnist", "'{}' has no {}-{}-idx{}-ubyte, plain or .gz", folder.string(),
                             mnist_prefix(split), kind, rank);
  return detail::reading("mnist", *path, [&] {
    Tensor values = load_idx(*path);
    expect(values.dim() == rank, "expected {} dimensions, got {}; are the images and the labels swapped?", rank,
           values.dim());
    expect(values.dtype() == uint8, "expected unsigned bytes, got {}", values.dtype());
    expect(values.numel() > 0, "its shape {} holds nothing", values.shape());
    return values;
  });
}

std::string cifar_name(Split split, int number) {
  return split == Split::train ? fmt::format("data_batch_{}.bin", number) : "test_batch.bin";
}

/// Rows of a label and a picture.
Tensor read_cifar(const fs::path& path) {
  return detail::reading("cifar10", path, [&] {
    const Tensor file = detail::read_bytes(path);
    return file.view(detail::parse_cifar10(detail::bytes_of(file)).shape);
  });
}

}  // namespace

bool has_mnist(const fs::path& folder, Split split) { return find_idx(folder, split, "images", 3).has_value(); }

TensorDataset mnist(const fs::path& folder, Split split) {
  const Tensor images = read_idx(folder, split, "images", 3);
  const Tensor labels = read_idx(folder, split, "labels", 1);
  detail::require<FileError>(images.size(0) == labels.size(0), "mnist", "'{}' has {} {} images but {} labels",
                             folder.string(), images.size(0), mnist_prefix(split), labels.size(0));
  return TensorDataset{images.unsqueeze(1), labels.to(int64)};
}

bool has_cifar10(const fs::path& folder, Split split) { return is_file(folder / cifar_name(split, 1)); }

TensorDataset cifar10(const fs::path& folder, Split split) {
  detail::require<FileError>(has_cifar10(folder, split) || !is_file(folder / "data_batch_1"), "cifar10",
                             "'{}' holds the Python version of CIFAR-10, which is pickles; download the binary version",
                             folder.string());
  // Up to the last that is there, so that a gap is an error.
  int files = split == Split::train ? 5 : 1;
  while (files > 1 && !is_file(folder / cifar_name(split, files))) --files;
  std::vector<Tensor> images;
  std::vector<Tensor> labels;
  for (int number = 1; number <= files; ++number) {
    const Tensor records = read_cifar(folder / cifar_name(split, number));
    labels.push_back(records.select(1, 0).to(int64));
    images.push_back(records.narrow(1, 1, records.size(1) - 1).contiguous().view({-1, 3, 32, 32}));
  }
  return TensorDataset{cat(images), cat(labels)};
}

}  // namespace autograd::data
