#include "tokenizer.hpp"

#include <unicode/utf8.h>

#include <map>

#include "added_tokens.hpp"
#include "byte_pairs.hpp"

namespace programs {
namespace {

constexpr std::string_view replacement_character = "\xef\xbf\xbd";

/// Moves `at` past one character, or past the longest run that could have begun one. Says which it was.
bool skip_character(std::string_view bytes, std::size_t& at) {
  const auto* const data = reinterpret_cast<const std::uint8_t*>(bytes.data());
  UChar32 character = 0;
  U8_NEXT(data, at, bytes.size(), character);  // NOLINT(bugprone-inc-dec-in-conditions)
  return character >= 0;
}

/// The steps of one stage, in order. A "Sequence" keeps its own under `key`.
std::vector<Json> steps_of(const Json& stage, const char* key) {
  if (stage.is_null()) return {};
  std::vector<Json> steps;
  if (stage.at("type") != "Sequence") {
    steps.push_back(stage);
  } else {
    for (const Json& part : stage.at(key)) std::ranges::move(steps_of(part, key), std::back_inserter(steps));
  }
  return steps;
}

}  // namespace

struct Tokenizer::Steps {
  explicit Steps(const Json& json) : pairs(json.at("model")) {
    for (const Json& step : steps_of(field(json, "normalizer"), "normalizers")) normalizers.push_back(normalizer(step));
    const std::vector<Json> splits = steps_of(field(json, "pre_tokenizer"), "pretokenizers");
    std::ranges::transform(splits, std::back_inserter(pre_tokenizers), pre_tokenizer);
    if (std::ranges::count_if(splits, [](const Json& step) { return step.at("type") == "ByteLevel"; }) != 1)
      throw std::runtime_error("a pre_tokenizer without exactly one ByteLevel step is not supported");
    for (const Json& step : steps_of(field(json, "decoder"), "decoders"))
      if (step.at("type") != "ByteLevel") refuse("the decoder", step.at("type"));
    for (const Json& step : steps_of(field(json, "post_processor"), "processors")) add_post_processor(step);

    for (const Json& token : field(json, "added_tokens")) {
      allow_only(token, "single_word", {false});
      const Text content = Text::fromUTF8(added_bytes[token.at("id")] = token.at("content"));
      if (!field_or(token, "normalized", true)) {
        as_typed.add(content, token);
      } else {
        for (const Text& normal : apply_steps(normalizers, content)) as_normalized.add(normal, token);
      }
    }
  }

  void add_post_processor(const Json& step) {
    // It changes only offsets.
    if (step.at("type") == "ByteLevel") return;
    if (step.at("type") != "TemplateProcessing") refuse("the post-processor", step.at("type"));
    const Json& parts = step.at("single");
    const auto is_text = [](const Json& part) { return part.contains("Sequence"); };
    if (std::count_if(parts.begin(), parts.end(), is_text) != 1) refuse("the template", parts);
    std::vector<std::int64_t> first;
    std::vector<std::int64_t>* side = &first;
    for (const Json& part : parts) {
      if (is_text(part)) {
        side = &after;
        continue;
      }
      const std::string name = part.at("SpecialToken").at("id");
      for (const Json& id : step.at("special_tokens").at(name).at("ids")) side->push_back(id);
    }
    before.insert(before.begin(), first.begin(), first.end());
  }

  BytePairs pairs;
  std::vector<TextStep> normalizers;
  std::vector<TextStep> pre_tokenizers;
  AddedTokens as_typed;
  AddedTokens as_normalized;
  std::map<std::int64_t, std::string> added_bytes;
  std::vector<std::int64_t> before;
  std::vector<std::int64_t> after;
};

Tokenizer::Tokenizer(const std::filesystem::path& path) {
  std::error_code ignored;
  read_json(std::filesystem::is_directory(path, ignored) ? path / "tokenizer.json" : path,
            [&](const Json& json) { steps_ = std::make_shared<const Steps>(json); });
}

std::vector<std::int64_t> Tokenizer::encode(std::string_view text) const {
  if (text.size() >= 1U << 29U) throw autograd::InvalidArgument("encode: expected less than 512 MiB of text at once");
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t start = at;
    if (!skip_character(text, at))
      throw autograd::InvalidArgument(fmt::format("encode: byte {} of the text is not UTF-8", start + 1));
  }
  std::vector<std::int64_t> ids = steps_->before;
  const auto encode_words = [&](const Text& plain) {
    for (const Text& word : apply_steps(steps_->pre_tokenizers, plain)) steps_->pairs.encode(word, ids);
  };
  steps_->as_typed.split(Text::fromUTF8(text), ids, [&](const Text& typed) {
    for (const Text& normal : apply_steps(steps_->normalizers, typed))
      steps_->as_normalized.split(normal, ids, encode_words);
  });
  ids.insert(ids.end(), steps_->after.begin(), steps_->after.end());
  return ids;
}

std::string Tokenizer::bytes(std::int64_t id) const {
  const auto added = steps_->added_bytes.find(id);
  return added != steps_->added_bytes.end() ? added->second : bytes_of(steps_->pairs.token(id));
}

std::string TextStream::push(std::string_view bytes) {
  const std::string all = std::exchange(pending_, {}).append(bytes);
  std::string text;
  for (std::size_t at = 0; at < all.size();) {
    const std::size_t start = at;
    if (skip_character(all, at)) {
      text.append(all, start, at - start);
    } else if (at == all.size() && U8_IS_LEAD(all[start])) {
      pending_ = all.substr(start);
    } else {
      text += replacement_character;
    }
  }
  return text;
}

std::string TextStream::finish() {
  return std::string{std::exchange(pending_, {}).empty() ? "" : replacement_character};
}

}  // namespace programs
