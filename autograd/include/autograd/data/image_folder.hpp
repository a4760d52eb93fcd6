#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "autograd/data/dataset.hpp"
#include "autograd/io/image.hpp"

namespace autograd::data {

/// A random part of each picture, as torchvision's transform of this name takes.
struct RandomResizedCrop {
  double min_scale = 0.08;  ///< The part's area, as a share of the picture's.
  double max_scale = 1;
  double min_ratio = 3.0 / 4;  ///< Its width over its height.
  double max_ratio = 4.0 / 3;
};

/// The options of ImageFolder.
struct ImageFolderOptions {
  ImageReadMode mode = ImageReadMode::rgb;
  ImageSize size = 224;
  double crop_fraction = 0.875;                    ///< As in `read_image`.
  std::optional<RandomResizedCrop> random_crop{};  ///< Takes the place of the centre crop.
  /// The classes in the order of their labels, for a split that may lack some. By default the folders, sorted.
  std::vector<std::string> classes{};
  std::optional<std::uint8_t> background = ReadImageOptions{}.background;  ///< As in `read_image`.
  /// Which files are examples. By default those that have the extension, or else the content, of a JPEG or a PNG.
  std::function<bool(const std::filesystem::path&)> is_valid_file{};
  InterpolateMode interpolation = ReadImageOptions{}.interpolation;  ///< As in `read_image`.
  bool round_crop_down = false;                                      ///< As in `read_image`.
};

/// Whether the name ends in .jpg, .jpeg, .jpe, .jfif or .png, in any letter case.
[[nodiscard]] bool has_picture_extension(const std::filesystem::path& path);

/// A folder that has a folder of JPEG and PNG files for each class. An example is a uint8 picture of the chosen size
/// and a 0-D int64 label. Hidden files, and those that file managers leave, are passed over.
class ImageFolder final : public Dataset {
 public:
  /// Lists the files, and decodes none. Throws FileError if there are no pictures.
  explicit ImageFolder(const std::filesystem::path& root, ImageFolderOptions options = {});

  [[nodiscard]] std::int64_t size() const override { return std::ssize(files_); }
  /// Throws FileError, which names the picture, if it cannot be read.
  [[nodiscard]] Example get(std::int64_t index, std::uint64_t seed) const override;

  [[nodiscard]] const std::vector<std::string>& classes() const noexcept { return options_.classes; }
  /// The path and the label of each example.
  [[nodiscard]] const std::vector<std::string>& files() const noexcept { return files_; }
  [[nodiscard]] const std::vector<std::int64_t>& targets() const noexcept { return targets_; }
  /// What was left out: files of other kinds, files outside every class folder, and class folders with no files.
  [[nodiscard]] const std::vector<std::string>& skipped() const noexcept { return skipped_; }

 private:
  ImageFolderOptions options_;
  std::vector<std::string> files_;
  std::vector<std::int64_t> targets_;
  std::vector<std::string> skipped_;
};

}  // namespace autograd::data
