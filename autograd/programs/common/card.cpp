#include "card.hpp"

#include <autograd/error.hpp>
#include <nlohmann/json.hpp>

#include "network.hpp"

namespace programs {
namespace {

using nlohmann::json;

constexpr const char* key = "cudnnxx.classifier";
constexpr int version = 1;

// The names of folders and files may be in any encoding.
std::string dump(const json& value) { return value.dump(-1, ' ', false, json::error_handler_t::replace); }

void expect(bool holds, std::string_view otherwise) {
  if (!holds) throw autograd::Error(std::string{otherwise});
}

Card parse(const std::string& text) {
  const json fields = json::parse(text, [](int depth, json::parse_event_t, json&) {
    expect(depth <= 8, "it is nested more than 8 deep");
    return true;
  });
  expect(fields.at("version") == version, "it is from a later version of this program; upgrade it");
  Card card{fields.at("model"),
            {fields.at("channels"),
             {fields.at("height").get<std::int64_t>(), fields.at("width").get<std::int64_t>()},
             fields.at("crop_fraction"),
             fields.at("mean"),
             fields.at("std"),
             std::nullopt},
            fields.at("classes")};
  // Weights with none were trained on pictures whose alpha was dropped.
  if (const json grey = fields.value("background", json{}); !grey.is_null())
    card.input.background = grey.get<std::uint8_t>();
  expect(is_model(card.model), fmt::format("its model '{}' is not one of {}", card.model, model_names()));
  expect(card.input.channels == 1 || card.input.channels == 3, "its channels are neither 1 nor 3");
  expect(!card.classes.empty(), "it has no classes");
  return card;
}

}  // namespace

autograd::Metadata Card::to_metadata() const {
  return {{key, dump({{"version", version},
                      {"model", model},
                      {"channels", input.channels},
                      {"height", input.size.height},
                      {"width", input.size.width},
                      {"crop_fraction", input.crop_fraction},
                      {"mean", input.mean},
                      {"std", input.std},
                      {"background", input.background ? json(*input.background) : json{}},
                      {"classes", classes}})}};
}

std::optional<Card> read_card(const autograd::Metadata& metadata, const std::string& file) {
  if (!metadata.contains(key)) return std::nullopt;
  try {
    return parse(metadata.at(key));
  } catch (const std::exception& error) {
    throw autograd::FileError(fmt::format("cannot read the metadata {} of '{}': {}", key, file, error.what()));
  }
}

std::string json_string(const std::string& text) { return dump(text); }

}  // namespace programs
