#include "settings.hpp"

#include <autograd/error.hpp>
#include <cstdlib>
#include <sstream>

namespace programs {
namespace {

/// Visits every flag, with its name and its member.
template <class Visit>
void for_each_flag(const Visit& visit) {
  visit("data", &Recipe::data);
  visit("model", &Recipe::model);
  visit("epochs", &Recipe::epochs);
  visit("batch-size", &Recipe::batch_size);
  visit("lr", &Recipe::lr);
  visit("image-size", &Recipe::image_size);
  visit("seed", &Recipe::seed);
  visit("deterministic", &Recipe::deterministic);
  visit("no-flip", &Recipe::no_flip);
  visit("train-split", &Recipe::train_split);
  visit("val-split", &Recipe::val_split);
  visit("by-extension", &Recipe::by_extension);
}

std::string key_of(std::string_view flag) { return fmt::format("cudnnxx.train.{}", flag); }

}  // namespace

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

autograd::Metadata Recipe::to_metadata() const {
  autograd::Metadata metadata;
  for_each_flag([&](std::string_view flag, auto member) {
    if (this->*member) metadata[key_of(flag)] = escaped(fmt::to_string(*(this->*member)));
  });
  return metadata;
}

Recipe Recipe::from_metadata(const autograd::Metadata& metadata, const std::string& file) {
  Recipe recipe;
  for_each_flag([&]<class T>(std::string_view flag, std::optional<T> Recipe::* member) {
    const auto found = metadata.find(key_of(flag));
    if (found == metadata.end()) return;
    T& value = (recipe.*member).emplace();
    if constexpr (std::same_as<T, std::string>) {
      value = unescaped(found->second);
    } else if (!(std::istringstream{found->second} >> std::boolalpha >> value)) {
      throw autograd::FileError(fmt::format("the metadata {} of '{}' is damaged", found->first, file));
    }
  });
  if (!recipe.data) throw autograd::FileError(fmt::format("'{}' is not from cudnnxx-train", file));
  return recipe;
}

std::string Recipe::take(const Recipe& saved) {
  std::string change;
  for_each_flag([&](std::string_view flag, auto member) {
    auto& given = this->*member;
    const auto& kept = saved.*member;
    if (given && kept && given != kept) {
      change = fmt::format("has --{} '{}', which cannot become '{}'", flag, *kept, *given);
    }
    if (kept) given = kept;
  });
  return change;
}

}  // namespace programs
