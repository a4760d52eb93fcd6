#include "autograd/data/image_folder.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <map>
#include <set>

#include "autograd/creation.hpp"
#include "base/check.hpp"
#include "data/sampler.hpp"
#include "io/read_image.hpp"
#include "kernels/random.hpp"

namespace autograd::data {
namespace {

namespace fs = std::filesystem;
using detail::require;
using Names = std::vector<std::string>;

bool is_litter(const std::string& name) {
  constexpr std::array known{"__MACOSX", "@eaDir", "lost+found", "Thumbs.db", "desktop.ini"};
  return name.starts_with('.') || std::ranges::count(known, name) > 0;
}

/// A file that is only named like a picture counts, so that its damage is reported and not passed over.
bool is_picture(const fs::path& path) { return has_picture_extension(path) || detail::is_picture_file(path); }

/// The pictures under a folder, by the first folder on their way.
struct Listing {
  std::map<std::string, Names> pictures;
  Names skipped;
};

Listing list_pictures(const fs::path& root, const std::function<bool(const fs::path&)>& is_example) try {
  // Beyond this, links must have made a loop.
  constexpr int deepest = 16;
  Listing listing;
  std::string folder;
  std::set<std::string> empty_folders;
  fs::recursive_directory_iterator entry{root, fs::directory_options::follow_directory_symlink};
  for (; entry != fs::end(entry); ++entry) {
    const fs::path& path = entry->path();
    const std::string name = path.filename();
    std::error_code error;
    if (is_litter(name)) {
      entry.disable_recursion_pending();
    } else if (entry->is_directory(error)) {
      require<FileError>(entry.depth() < deepest, "ImageFolder",
                         "'{}' is more than {} folders deep; does a link lead to a folder above it?", path.string(),
                         deepest);
      if (entry.depth() == 0) empty_folders.insert(folder = name);
    } else {
      if (entry.depth() > 0) empty_folders.erase(folder);
      (entry.depth() > 0 && is_example(path) ? listing.pictures[folder] : listing.skipped).push_back(path);
    }
  }
  for (const std::string& name : empty_folders) listing.skipped.push_back(root / name);
  return listing;
} catch (const fs::filesystem_error& error) {
  detail::fail<FileError>("ImageFolder", "cannot list '{}': {}",
                          (error.path1().empty() ? root : error.path1()).string(), error.code().message());
}

/// Torchvision's rule: ten tries at a random area and shape, and then the largest central part of an allowed shape.
detail::Box random_box(ImageSize picture, const RandomResizedCrop& crop, std::uint64_t seed) {
  std::uint64_t draws = 0;
  const auto uniform = [&](double low, double high) {
    return std::lerp(low, high, std::ldexp(static_cast<double>(kernels::philox(seed, draws++, 0)[0] >> 11U), -53));
  };
  const auto height = static_cast<double>(picture.height);
  const auto width = static_cast<double>(picture.width);
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = height * width * uniform(crop.min_scale, crop.max_scale);
    const double ratio = std::exp(uniform(std::log(crop.min_ratio), std::log(crop.max_ratio)));
    const double h = std::round(std::sqrt(area / ratio));
    const double w = std::round(std::sqrt(area * ratio));
    if (h < 1 || h > height || w < 1 || w > width) continue;
    return {{std::floor(uniform(0, height - h + 1)), h}, {std::floor(uniform(0, width - w + 1)), w}};
  }
  const double h = std::clamp(std::round(width / crop.min_ratio), 1.0, height);
  const double w = std::clamp(std::round(height * crop.max_ratio), 1.0, width);
  return {{std::floor((height - h) / 2), h}, {std::floor((width - w) / 2), w}};
}

ReadImageOptions reading_options(const ImageFolderOptions& options) {
  return {options.mode,       options.size,          options.crop_fraction,
          options.background, options.interpolation, options.round_crop_down};
}

}  // namespace

bool has_picture_extension(const fs::path& path) {
  constexpr std::array known{".jpg", ".jpeg", ".jpe", ".jfif", ".png"};
  std::string extension = path.extension();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return std::ranges::count(known, extension) > 0;
}

ImageFolder::ImageFolder(const fs::path& root, ImageFolderOptions options) : options_(std::move(options)) {
  detail::check_options("ImageFolder", reading_options(options_));
  if (const auto& crop = options_.random_crop) {
    require(0 < crop->min_scale && crop->min_scale <= crop->max_scale && 0 < crop->min_ratio &&
                crop->min_ratio <= crop->max_ratio && std::isfinite(crop->max_scale * crop->max_ratio),
            "ImageFolder", "expected 0 < min <= max, got scales {} and {}, and ratios {} and {}", crop->min_scale,
            crop->max_scale, crop->min_ratio, crop->max_ratio);
  }

  Listing listing = list_pictures(root, options_.is_valid_file ? options_.is_valid_file : is_picture);
  skipped_ = std::move(listing.skipped);
  std::ranges::sort(skipped_);
  require<FileError>(!listing.pictures.empty(), "ImageFolder",
                     "'{}' has no folders of JPEG or PNG files, one for each class{}", root.string(),
                     skipped_.empty() ? "" : fmt::format(", only entries such as '{}'", skipped_.front()));

  Names& classes = options_.classes;
  if (classes.empty()) {
    for (const auto& [name, files] : listing.pictures) classes.push_back(name);
  }
  std::map<std::string_view, std::int64_t> labels;
  for (const std::string& name : classes) {
    require(labels.emplace(name, labels.size()).second, "ImageFolder", "the class '{}' is given twice", name);
  }
  for (auto& [name, files] : listing.pictures) {
    require<FileError>(labels.contains(name), "ImageFolder", "the folder '{}' is not one of the {} classes",
                       (root / name).string(), classes.size());
    std::ranges::sort(files);
    std::ranges::move(files, std::back_inserter(files_));
    targets_.resize(files_.size(), labels.at(name));
  }
}

Example ImageFolder::get(std::int64_t index, std::uint64_t seed) const {
  detail::check_example_index("ImageFolder", index, size());
  const auto choose = [&](ImageSize picture) { return random_box(picture, *options_.random_crop, seed); };
  const ReadImageOptions options = reading_options(options_);
  return {options_.random_crop ? detail::read_image_part(files_[index], options, choose)
                               : read_image(files_[index], options),
          full({}, targets_[index])};
}

}  // namespace autograd::data
