// Recognises the kinds of data that --data may name, and reads them.
#pragma once

#include <autograd/data/dataset.hpp>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/card.hpp"
#include "settings.hpp"

namespace programs {

struct Source {
  enum class Kind : std::uint8_t { idx, cifar10, pictures };

  Kind kind;
  std::filesystem::path folder;
};

/// Debian's Fashion-MNIST if it is installed; else the sample that comes with cudnnxx, with a notice.
std::filesystem::path default_data_folder();

/// Throws autograd::FileError if `folder` holds nothing that is known.
Source recognise(const std::filesystem::path& folder);

struct Data {
  autograd::data::SharedDataset train;
  autograd::data::SharedDataset held;  ///< What the network is judged on.
  std::string held_name;               ///< "test" or "validation".
  std::vector<std::string> classes;
  std::vector<std::string> census;  ///< For each label its folder, or its number, and how many training images it has.
  Preprocessing input;
  std::int64_t padding = 0;          ///< How far training pictures are moved at random.
  std::vector<std::string> files{};  ///< Of all its pictures.
};

/// IDX and CIFAR-10 go to `device` whole, keep their size, and have their own normalisation unless `wanted` is given.
/// Throws autograd::FileError.
Data load_arrays(const Source& source, const std::optional<Preprocessing>& wanted, autograd::Device device);

/// Those that are not hidden, sorted.
std::vector<std::filesystem::path> folders_in(const std::filesystem::path& folder);

/// A tenth of each class. It does not follow --seed, so that runs with different seeds can be compared.
autograd::data::HoldOut hold_out(const std::vector<std::int64_t>& labels, const std::filesystem::path& folder);

std::vector<std::string> take_census(const std::vector<std::string>& classes, const std::vector<std::int64_t>& labels);

}  // namespace programs
