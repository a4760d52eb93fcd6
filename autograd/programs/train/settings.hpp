#pragma once

#include <autograd/dtype.hpp>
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
  std::optional<bool> no_flip;
  std::optional<std::string> train_split;
  std::optional<std::string> val_split;  ///< An empty name stands for none.
  std::optional<bool> by_extension;      ///< Pictures are known by their names alone, as in runs of release 0.1.

  [[nodiscard]] autograd::Metadata to_metadata() const;
  /// Throws autograd::FileError, which names `file`, if the metadata is not that of a run.
  [[nodiscard]] static Recipe from_metadata(const autograd::Metadata& metadata, const std::string& file);

  /// Takes the flags that `saved` has. If one was given with another value, says which; else returns nothing.
  [[nodiscard]] std::string take(const Recipe& saved);
};

struct Settings {
  Recipe recipe;
  std::optional<std::string> weights;
  std::optional<std::string> classes;
  std::string device = "auto";
  std::optional<autograd::DType> dtype;
  std::optional<int> workers;
  std::optional<std::string> out;
  int save_every = 300;  ///< In seconds.
  bool resume = false;
  bool overwrite = false;
};

/// A path need not be UTF-8, which metadata must be, so bytes beyond ASCII are written as in a URL.
[[nodiscard]] std::string escaped(const std::string& path);
[[nodiscard]] std::string unescaped(const std::string& text);

}  // namespace programs
