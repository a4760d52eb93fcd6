#include "pictures.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <autograd/data/image_folder.hpp>
#include <autograd/error.hpp>
#include <future>
#include <set>

#include "splits.hpp"

namespace programs {
namespace {

namespace ag = autograd;
namespace fs = std::filesystem;
using ag::data::ImageFolder;

/// Torchvision's 0.08 suits runs of a hundred epochs.
constexpr ag::data::RandomResizedCrop training_crop{.min_scale = 0.35};

fs::path folder_of(const fs::path& root, const std::string& split) { return split == "." ? root : root / split; }

/// Puts the splits of `all` in the recipe, and returns what they leave out.
std::set<std::string> choose_splits(const fs::path& root, const ImageFolder& all, Recipe& recipe) {
  const Splits splits = find_splits(root, all.files());
  recipe.train_split = splits.train;
  recipe.val_split = splits.held;
  std::set<std::string> left_out{all.skipped().begin(), all.skipped().end()};
  const std::string train = folder_of(root, splits.train) / "";
  const std::string held = splits.held.empty() ? train : (root / splits.held / "").string();
  for (const std::string& file : all.files()) {
    if (!file.starts_with(train) && !file.starts_with(held)) left_out.insert(file);
  }
  return left_out;
}

/// Names the first in each folder of `root`, up to a few.
void report_left_out(const fs::path& root, const std::set<std::string>& left_out) {
  constexpr std::size_t most_named = 5;
  if (left_out.empty()) return;
  const std::size_t prefix = (root / "").native().size();
  std::set<std::string> folders;
  std::vector<std::string> named;
  for (const std::string& file : left_out) {
    if (named.size() < most_named && folders.insert(file.substr(0, file.find('/', prefix))).second) {
      named.push_back(file);
    }
  }
  fmt::print("notice: {} left out, as not JPEG or PNG, or not in a class folder of a split in use: '{}'{}\n",
             left_out.size(), fmt::join(named, "', '"), left_out.size() > named.size() ? " and others" : "");
}

}  // namespace

Data load_pictures(const fs::path& root, Recipe& recipe, const Preprocessing& input) {
  ag::data::ImageFolderOptions options{input.reading().mode, input.size, input.crop_fraction, training_crop};
  options.background = input.background;
  if (recipe.by_extension.value_or(false)) options.is_valid_file = ag::data::has_picture_extension;
  std::set<std::string> left_out;
  if (!recipe.train_split) left_out = choose_splits(root, ImageFolder{root, options}, recipe);
  recipe.val_split = recipe.val_split.value_or("");

  const fs::path folder = folder_of(root, *recipe.train_split);
  const ImageFolder train{folder, options};
  if (train.classes().size() == 1) {
    throw ag::FileError(fmt::format("'{}' has only the class '{}'; --data takes the folder that has a folder for each",
                                    folder.string(), train.classes().front()));
  }
  options.random_crop.reset();
  options.classes = train.classes();
  const ImageFolder judged{recipe.val_split->empty() ? folder : folder_of(root, *recipe.val_split), options};
  for (const ImageFolder* const split : {&train, &judged}) {
    left_out.insert(split->skipped().begin(), split->skipped().end());
  }
  report_left_out(root, left_out);

  Data data{.train = train,
            .held = judged,
            .held_name = is_named_test(*recipe.val_split) ? "test" : "validation",
            .classes = train.classes(),
            .census = take_census(train.classes(), train.targets()),
            .input = input,
            .files = train.files()};
  if (recipe.val_split->empty()) {
    const auto [kept, held] = hold_out(train.targets(), folder);
    data.train = ag::data::Subset{train, kept};
    data.held = ag::data::Subset{judged, held};
  } else {
    data.files.insert(data.files.end(), judged.files().begin(), judged.files().end());
  }
  return data;
}

std::vector<std::string> find_unreadable(const std::vector<std::string>& files) {
  std::vector<std::string> errors(files.size());
  std::atomic<std::size_t> next = 0;
  const auto read_some = [&] {
    for (std::size_t i = next++; i < files.size(); i = next++) {
      try {
        static_cast<void>(ag::read_image(files[i]));
      } catch (const ag::FileError& error) {
        errors[i] = error.what();
      }
    }
  };
  std::vector<std::future<void>> readers(usable_cores());
  std::ranges::generate(readers, [&] { return std::async(std::launch::async, read_some); });
  for (std::future<void>& reader : readers) reader.get();
  std::erase(errors, "");
  return errors;
}

int usable_cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

}  // namespace programs
