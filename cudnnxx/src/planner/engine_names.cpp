// The forms that engines' names have, so that a misspelt one in a policy is an error rather than no exclusion.

#include <algorithm>
#include <array>
#include <charconv>

#include "base/errors.hpp"
#include "planner/filter.hpp"

namespace cudnnxx::detail {

namespace {

using Parts = std::vector<std::string_view>;

Parts split(std::string_view text, std::string_view separator) {
  Parts parts;
  for (std::size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + separator.size());
  }
  parts.push_back(text);
  return parts;
}

bool is_numbered(std::string_view text, std::string_view prefix = "") {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return text == "0" || (!text.empty() && text[0] != '0' && text.find_first_not_of("0123456789") == text.npos);
}

/// Such as "k2=3,k14=1".
bool are_knobs(std::string_view text) {
  return std::ranges::all_of(split(text, ","), [](std::string_view knob) {
    const Parts sides = split(knob, "=");
    return sides.size() == 2 && is_numbered(sides[0], "k") && (is_numbered(sides[1]) || is_numbered(sides[1], "-"));
  });
}

/// Such as "padded": what cudnnxx put around one of cuDNN's engines.
bool is_variant(std::string_view text) {
  return !text.empty() && text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_-") == text.npos;
}

/// The words that each part of a name can be, for the calls that are not cuDNN's numbered engines.
constexpr std::array<std::array<std::string_view, 3>, 3> calls{{
    {"classic",
     "implicit_gemm implicit_precomp_gemm gemm direct fft fft_tiling winograd winograd_nonfused algo_0 "
     "algo_1 algo_3",
     "default tensor_op tensor_op_allow_conversion fma"},
    {"classic", "spatial persistent per_activation transposed", "unfused"},
    {"cudnn tf32 bias deterministic", "direct packed widened converted"},
}};

bool names_one_engine(std::string_view name) {
  const Parts parts = split(name, ":");
  if (std::ranges::count(parts, "") > 0) return false;
  if (parts[0] == "steps") return true;
  if (is_numbered(parts[0], "eng")) {
    return std::all_of(parts.begin() + 1, parts.end(), [](auto part) { return are_knobs(part) || is_variant(part); });
  }
  return std::ranges::any_of(calls, [&](const auto& words) {
    return parts.size() <= words.size() &&
           std::equal(parts.begin(), parts.end(), words.begin(),
                      [](auto part, auto choices) { return std::ranges::count(split(choices, " "), part) > 0; });
  });
}

/// Such as "3 x 64 by eng5 + 1 x 8 by eng7".
bool names_slices(std::string_view name) {
  return std::ranges::all_of(split(name, " + "), [](std::string_view slices) {
    const Parts words = split(slices, " ");
    return words.size() == 5 && is_numbered(words[0]) && words[1] == "x" && is_numbered(words[2]) && words[3] == "by" &&
           names_one_engine(words[4]);
  });
}

template <class Integer>
Integer number_in(std::string_view digits) {
  Integer value = 0;
  require(std::from_chars(digits.data(), digits.data() + digits.size(), value).ec == std::errc{},
          "the number {} in the policy's engine is too large", digits);
  return value;
}

}  // namespace

std::optional<EngineChoice> choice_in(std::string_view name) {
  const Parts parts = split(name, ":");
  if (!is_numbered(parts[0], "eng")) return std::nullopt;
  EngineChoice choice{number_in<int>(parts[0].substr(3))};
  if (parts.size() == 1 || !are_knobs(parts[1])) return choice;
  for (const std::string_view knob : split(parts[1], ",")) {
    const Parts sides = split(knob, "=");
    choice.knobs.emplace_back(number_in<std::int16_t>(sides[0].substr(1)), number_in<int>(sides[1]));
  }
  return choice;
}

bool covers(std::string_view family, std::string_view name) {
  return name.starts_with(family) && (name.size() == family.size() || name[family.size()] == ':');
}

void check_policy(const Policy& policy) {
  require(policy.multiprocessors >= 0, "the policy's multiprocessors must not be negative, but they are {}",
          policy.multiprocessors);
  require(policy.engine.empty() || names_one_engine(policy.engine),
          "the policy asks for \"{}\", which no single engine is called; give a name such as \"eng28\" or "
          "\"eng28:k2=3\"",
          policy.engine);
  static_cast<void>(choice_in(policy.engine));
  for (const std::string& name : policy.exclude) {
    require(names_one_engine(name) || names_slices(name),
            "the policy excludes \"{}\", which no engine is called; give what a plan's engine() returns, or that up to "
            "a colon, such as \"eng28\" for \"eng28:k2=3\"",
            name);
  }
}

}  // namespace cudnnxx::detail
