#include "settings.hpp"

#include <autograd/error.hpp>
#include <cstdlib>
#include <sstream>

namespace programs {
namespace {

constexpr const char* data_key = "cudnnxx.train.data";

/// Visits every flag but the data, with its key.
template <class Self, class Visit>
void for_each_flag(Self& recipe, const Visit& visit) {
  const auto named = [&](std::string_view flag, auto& value) {
    visit(flag, fmt::format("cudnnxx.train.{}", flag), value);
  };
  named("model", recipe.model);
  named("epochs", recipe.epochs);
  named("batch-size", recipe.batch_size);
  named("lr", recipe.lr);
  named("image-size", recipe.image_size);
  named("seed", recipe.seed);
  named("deterministic", recipe.deterministic);
}

// A path need not be UTF-8, which metadata must be, so bytes beyond ASCII are written as in a URL.
std::string escaped(const std::string& path) {
  std::string text;
  for (const unsigned char c : path) text += c == '%' || c > '~' ? fmt::format("%{:02X}", c) : std::string(1, c);
  return text;
}

std::string unescaped(const std::string& text) {
  std::string path;
  for (std::size_t i = 0; i < text.size(); i += text[i] == '%' ? 3 : 1) {
    path += text[i] == '%' ? static_cast<char>(std::strtol(text.substr(i + 1, 2).c_str(), nullptr, 16)) : text[i];
  }
  return path;
}

}  // namespace

autograd::Metadata Recipe::to_metadata() const {
  autograd::Metadata metadata{{data_key, escaped(data.value())}};
  for_each_flag(*this, [&](std::string_view /*flag*/, const std::string& key, const auto& value) {
    if (value) metadata[key] = fmt::to_string(*value);
  });
  return metadata;
}

void Recipe::resume(const autograd::Metadata& saved, const std::string& file) {
  if (!saved.contains(data_key)) throw autograd::FileError(fmt::format("'{}' is not from cudnnxx-train", file));
  if (!data) data = unescaped(saved.at(data_key));
  for_each_flag(*this, [&]<class T>(std::string_view flag, const std::string& key, std::optional<T>& value) {
    if (!saved.contains(key)) return;
    T kept{};
    if (!(std::istringstream{saved.at(key)} >> std::boolalpha >> kept)) {
      throw autograd::FileError(fmt::format("the metadata {} of '{}' is damaged", key, file));
    }
    if (value.value_or(kept) != kept) {
      throw autograd::Error(
          fmt::format("--resume: --{} is {} in '{}', and cannot become {}. To start a new run from "
                      "its weights, give that file as --weights",
                      flag, kept, file, *value));
    }
    value = kept;
  });
}

}  // namespace programs
