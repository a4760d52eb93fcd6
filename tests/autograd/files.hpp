// For the tests of files and datasets.
#pragma once

#include <filesystem>
#include <string>

#include "helpers.hpp"

std::string contents(const std::filesystem::path& path);

/// Writes `bytes`, making the folders on the way, and returns `path`.
std::filesystem::path put(const std::filesystem::path& path, const std::string& bytes);

/// A file of files/.
std::filesystem::path sample_file(const std::string& name);

/// What files/make.py stored under `prefix`, without it.
ag::StateDict expected_under(const std::string& prefix);

/// Ends a test case that needs libjpeg-turbo and libpng, which then counts as skipped.
#define NEEDS_PICTURES()                                                                   \
  if (!ag::is_supported(ag::ImageFormat::jpeg) || !ag::is_supported(ag::ImageFormat::png)) \
  return ::testing::skip("no libjpeg-turbo or no libpng")
