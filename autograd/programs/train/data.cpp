#include "data.hpp"

#include <algorithm>
#include <array>
#include <autograd/creation.hpp>
#include <autograd/data/standard_sets.hpp>
#include <autograd/error.hpp>
#include <cstdlib>

#include "common/class_names.hpp"
#include "common/network.hpp"

namespace programs {
namespace {

namespace ag = autograd;
namespace fs = std::filesystem;
using ag::data::Split;
using ag::data::TensorDataset;

constexpr double held_fraction = 0.1;

template <class... Arguments>
void expect(bool holds, fmt::format_string<const Arguments&...> format, const Arguments&... arguments) {
  if (!holds) throw ag::FileError(fmt::format(format, arguments...));
}

/// Fashion-MNIST's files are named as MNIST's are, so it is known by its first labels.
std::vector<std::string> standard_classes(const Source& source, const std::vector<std::int64_t>& labels,
                                          std::int64_t count) {
  constexpr std::array fashion{9, 0, 0, 3, 0, 2, 7, 2, 5, 5, 0, 9, 5, 5, 7, 9};
  if (count == 10 && std::ranges::mismatch(fashion, labels).in1 == fashion.end()) {
    return {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"};
  }
  const fs::path names = source.folder / "batches.meta.txt";
  const bool has_names = source.kind == Source::Kind::cifar10 && fs::exists(names);
  return has_names ? read_class_names(names, numbered_classes(count)).names : numbered_classes(count);
}

std::pair<TensorDataset, TensorDataset> split_arrays(const TensorDataset& all, const ag::data::HoldOut& split) {
  const auto part = [&](const std::vector<std::int64_t>& indices) {
    const ag::Tensor rows = ag::tensor(indices);
    return TensorDataset{all.inputs().index_select(0, rows), all.targets().index_select(0, rows)};
  };
  return {part(split.kept), part(split.held)};
}

}  // namespace

std::vector<fs::path> folders_in(const fs::path& folder) {
  std::vector<fs::path> found;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator{folder, error}) {
    if (entry.is_directory(error) && !entry.path().filename().native().starts_with('.')) found.push_back(entry);
  }
  std::ranges::sort(found);
  return found;
}

ag::data::HoldOut hold_out(const std::vector<std::int64_t>& labels, const fs::path& folder) {
  ag::data::HoldOut split = ag::data::hold_out(labels, held_fraction);
  expect(!split.held.empty(), "'{}' has one picture in each class, so none can be held out for validation",
         folder.string());
  return split;
}

std::vector<std::string> take_census(const std::vector<std::string>& classes, const std::vector<std::int64_t>& labels) {
  std::vector<std::int64_t> counts(classes.size());
  for (const std::int64_t label : labels) ++counts[label];
  std::vector<std::string> census(classes.size());
  for (std::size_t i = 0; i < classes.size(); ++i) census[i] = fmt::format("{} ({})", classes[i], counts[i]);
  return census;
}

Data load_arrays(const Source& source, const std::optional<Preprocessing>& wanted, ag::Device device) {
  const bool is_idx = source.kind == Source::Kind::idx;
  const bool has_test = (is_idx ? ag::data::has_mnist : ag::data::has_cifar10)(source.folder, Split::test);
  const auto read = is_idx ? ag::data::mnist : ag::data::cifar10;
  const TensorDataset all = read(source.folder, Split::train);
  const std::vector<std::int64_t> labels = all.targets().tolist<std::int64_t>();
  const auto [train, held] =
      has_test ? std::pair{all, read(source.folder, Split::test)} : split_arrays(all, hold_out(labels, source.folder));
  const ag::Shape& shape = train.inputs().shape();
  const ag::Shape& other = held.inputs().shape();
  expect(std::min(shape[2], shape[3]) >= smallest_side,
         "the images in '{}' are {}x{}, and the network needs at least {}x{}", source.folder.string(), shape[2],
         shape[3], smallest_side, smallest_side);
  expect(shape[2] == other[2] && shape[3] == other[3],
         "the training images in '{}' are {}x{} but the test images are {}x{}", source.folder.string(), shape[2],
         shape[3], other[2], other[3]);

  // Of the training pixels of Fashion-MNIST and of CIFAR-10.
  const Preprocessing own = is_idx ? Preprocessing{.channels = 1, .mean = {0.286}, .std = {0.353}}
                                   : Preprocessing{.mean = {0.491, 0.482, 0.447}, .std = {0.247, 0.243, 0.262}};
  Preprocessing input = wanted.value_or(own);
  input.channels = std::max(input.channels, shape[1]);
  input.size = {shape[2], shape[3]};
  input.crop_fraction = 1;

  const auto placed = [&](const TensorDataset& set) {
    return TensorDataset{set.inputs().to(device).expand({-1, input.channels, -1, -1}), set.targets().to(device)};
  };
  const auto last_label = [](const TensorDataset& set) { return set.targets().max().item<std::int64_t>(); };
  const std::int64_t classes = is_idx ? std::max(last_label(train), last_label(held)) + 1 : 10;
  return {.train = placed(train),
          .held = placed(held),
          .held_name = has_test ? "test" : "validation",
          .classes = standard_classes(source, labels, classes),
          .census = take_census(numbered_classes(classes), labels),
          .input = input,
          .padding = is_idx ? 0 : 4};
}

fs::path default_data_folder() {
  const char* const chosen = std::getenv("CUDNNXX_FASHION_MNIST");
  fs::path full = chosen != nullptr ? chosen : "/usr/share/datasets/fashion-mnist";
  if (ag::data::has_mnist(full)) return full;
  for (const char* const sample : {INSTALLED_SAMPLE, SOURCE_SAMPLE}) {
    if (!ag::data::has_mnist(sample)) continue;
    fmt::print(
        "notice: Fashion-MNIST is not in {}, so this run uses a small sample of it and will be less accurate.\n"
        "        For the full set, install the package dataset-fashion-mnist or give --data DIR.\n",
        full.string());
    return sample;
  }
  throw ag::FileError(fmt::format(
      "Fashion-MNIST is not in {}: install the package dataset-fashion-mnist or give --data DIR", full.string()));
}

Source recognise(const fs::path& folder) {
  std::error_code error;
  expect(fs::is_directory(folder, error), "--data: '{}' is not a folder{}", folder.string(),
         fs::exists(folder, error) ? "; if it is an archive, unpack it" : "");
  // Where torchvision keeps MNIST, and where CIFAR-10's archives unpack to.
  for (const fs::path& place :
       {folder, folder / "raw", folder / "cifar-10-batches-bin", folder / "cifar-10-batches-py"}) {
    if (ag::data::has_mnist(place)) return {Source::Kind::idx, place};
    if (ag::data::has_cifar10(place) || fs::exists(place / "data_batch_1", error))
      return {Source::Kind::cifar10, place};
  }
  expect(!folders_in(folder).empty(),
         "--data: '{}' has no train-images-idx3-ubyte, no data_batch_1.bin and no folder of pictures for each class",
         folder.string());
  return {Source::Kind::pictures, folder};
}

}  // namespace programs
