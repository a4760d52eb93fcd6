#pragma once

#include <autograd/io/safetensors.hpp>
#include <cstdint>
#include <optional>
#include <string>

namespace programs {

/// The flags that decide a run's result. A checkpoint keeps them. Each is empty until it is given or chosen.
struct Recipe {
  std::optional<std::string> data;
  std::optional<std::string> model;
  std::optional<int> epochs;
  std::optional<std::int64_t> batch_size;
  std::optional<double> lr;
  std::optional<std::int64_t> image_size;
  std::optional<std::uint64_t> seed;
  std::optional<bool> deterministic;

  [[nodiscard]] autograd::Metadata to_metadata() const;

  /// Takes the flags of the run in the checkpoint `file`. Throws autograd::Error if one was given with another value;
  /// only the data may have moved.
  void resume(const autograd::Metadata& saved, const std::string& file);
};

struct Settings {
  Recipe recipe;
  std::optional<std::string> weights;
  std::optional<std::string> classes;
  std::string device = "auto";
  std::optional<int> workers;
  std::optional<std::string> out;
  int save_every = 300;  ///< In seconds.
  bool resume = false;
  bool overwrite = false;
};

}  // namespace programs
