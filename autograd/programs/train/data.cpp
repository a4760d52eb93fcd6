#include "data.hpp"

#include <algorithm>
#include <autograd/creation.hpp>
#include <autograd/data/image_folder.hpp>
#include <autograd/data/standard_sets.hpp>
#include <autograd/error.hpp>
#include <cctype>
#include <cstdlib>

#include "common/class_names.hpp"
#include "common/network.hpp"

namespace programs {
namespace {

namespace ag = autograd;
namespace fs = std::filesystem;
using ag::data::ImageFolder;
using ag::data::Split;
using ag::data::TensorDataset;

constexpr double held_fraction = 0.1;
/// Torchvision's 0.08 suits runs of a hundred epochs.
constexpr ag::data::RandomResizedCrop training_crop{.min_scale = 0.35};

template <class... Arguments>
void expect(bool holds, fmt::format_string<const Arguments&...> format, const Arguments&... arguments) {
  if (!holds) throw ag::FileError(fmt::format(format, arguments...));
}

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

std::vector<fs::path> folders_in(const fs::path& folder) {
  std::vector<fs::path> found;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator{folder, error}) {
    if (entry.is_directory(error) && !entry.path().filename().native().starts_with('.')) found.push_back(entry);
  }
  std::ranges::sort(found);
  return found;
}

/// A split has class folders in it. A class named "train", or a test folder with no labels, has only pictures.
std::optional<fs::path> find_split(const fs::path& root, std::initializer_list<std::string_view> names) {
  const std::vector<fs::path> folders = folders_in(root);
  for (const std::string_view name : names) {
    for (const fs::path& folder : folders) {
      if (lower_case(folder.filename()) == name && !folders_in(folder).empty()) return folder;
    }
  }
  return std::nullopt;
}

/// The split does not follow --seed, so that runs with different seeds can be compared.
ag::data::HoldOut hold_out(const std::vector<std::int64_t>& labels, const fs::path& folder) {
  ag::data::HoldOut split = ag::data::hold_out(labels, held_fraction);
  expect(!split.held.empty(), "'{}' has one picture in each class, so none can be held out for validation",
         folder.string());
  return split;
}

ImageFolder list_pictures(const fs::path& folder, const ag::data::ImageFolderOptions& options) {
  ImageFolder pictures{folder, options};
  if (const auto& skipped = pictures.skipped(); !skipped.empty()) {
    fmt::print("notice: {} left out, as not JPEG or PNG or not in a class folder: '{}'{}\n", skipped.size(),
               skipped.front(), skipped.size() > 1 ? " and others" : "");
  }
  return pictures;
}

Data load_pictures(const fs::path& root, const Preprocessing& input) {
  const std::optional<fs::path> train_split = find_split(root, {"train", "training"});
  const fs::path folder = train_split.value_or(root);
  ag::data::ImageFolderOptions options{input.reading().mode, input.size, input.crop_fraction, training_crop};
  const ImageFolder train = list_pictures(folder, options);
  expect(train.classes().size() > 1, "'{}' has only the class '{}'; --data takes the folder that has a folder for each",
         folder.string(), train.classes().front());

  options.random_crop.reset();
  options.classes = train.classes();
  if (const auto held = find_split(root, {"val", "valid", "validation", "test", "testing"}); held && train_split) {
    const bool is_test = lower_case(held->filename()).starts_with("test");
    return {train, list_pictures(*held, options), is_test ? "test" : "validation", train.classes(), input};
  }
  const auto [kept, held] = hold_out(train.targets(), folder);
  return {ag::data::Subset{train, kept}, ag::data::Subset{ImageFolder{folder, options}, held}, "validation",
          train.classes(), input};
}

std::vector<std::string> standard_classes(const Source& source, std::int64_t count) {
  if (count != 10) return numbered_classes(count);
  if (source.kind == Source::Kind::cifar10) {
    const fs::path names = source.folder / "batches.meta.txt";
    if (fs::exists(names)) return read_class_names(names, count);
  } else if (lower_case(source.folder).find("fashion") != std::string::npos) {
    return {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"};
  }
  return numbered_classes(count);
}

/// The training set, and the test set or else a part held out.
std::pair<TensorDataset, TensorDataset> read_arrays(const Source& source, bool has_test) {
  const auto read = source.kind == Source::Kind::idx ? ag::data::mnist : ag::data::cifar10;
  const TensorDataset train = read(source.folder, Split::train);
  if (has_test) return {train, read(source.folder, Split::test)};
  const auto part = [&](const std::vector<std::int64_t>& indices) {
    const ag::Tensor rows = ag::tensor(indices);
    return TensorDataset{train.inputs().index_select(0, rows), train.targets().index_select(0, rows)};
  };
  const auto [kept, held] = hold_out(train.targets().tolist<std::int64_t>(), source.folder);
  return {part(kept), part(held)};
}

Data load_arrays(const Source& source, const std::optional<Preprocessing>& wanted, ag::Device device) {
  const bool is_idx = source.kind == Source::Kind::idx;
  const bool has_test = (is_idx ? ag::data::has_mnist : ag::data::has_cifar10)(source.folder, Split::test);
  const auto [train, held] = read_arrays(source, has_test);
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
  return {placed(train), placed(held),  has_test ? "test" : "validation", standard_classes(source, classes),
          input,         is_idx ? 0 : 4};
}

}  // namespace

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

Data load_data(const Source& source, const std::optional<Preprocessing>& wanted, ag::Device device) {
  if (source.kind == Source::Kind::pictures) return load_pictures(source.folder, wanted.value_or(Preprocessing{}));
  return load_arrays(source, wanted, device);
}

}  // namespace programs
