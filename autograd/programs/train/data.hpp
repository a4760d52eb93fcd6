// Recognises the kinds of data that --data may name, and reads them.
#pragma once

#include <autograd/data/dataset.hpp>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/card.hpp"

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
  Preprocessing input;
  std::int64_t padding = 0;  ///< How far training pictures are moved at random.
};

/// IDX and CIFAR-10 go to `device` whole, keep their size, and have their own normalisation unless `wanted` is given.
/// Pictures are read as `wanted` says. Throws autograd::FileError.
Data load_data(const Source& source, const std::optional<Preprocessing>& wanted, autograd::Device device);

}  // namespace programs
