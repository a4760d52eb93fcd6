#include "resume.hpp"

#include <algorithm>
#include <autograd/error.hpp>
#include <cctype>
#include <set>
#include <sstream>

#include "common/class_names.hpp"

namespace programs {
namespace {

namespace ag = autograd;
namespace fs = std::filesystem;
using Names = std::vector<std::string>;

/// The entries of Data::census, each followed by a slash, which no folder has in its name.
constexpr const char* census_key = "cudnnxx.train.census";

[[noreturn]] void refuse_resuming(const std::string& file, const std::string& reason) {
  throw ag::Error(fmt::format(
      "--resume: the run in '{}' {}. To start a new run from its weights, give that file as --weights", file, reason));
}

/// The first few of `entries` that `others` lacks.
std::string only_in(Names entries, const std::set<std::string>& others) {
  constexpr std::size_t most_named = 3;
  std::erase_if(entries, [&](const std::string& entry) { return others.contains(entry); });
  if (entries.size() > most_named) {
    entries.resize(most_named);
    entries.emplace_back("...");
  }
  return entries.empty() ? "nothing" : fmt::to_string(fmt::join(entries, ", "));
}

void check_census(const std::string& file, const std::string& saved, const Names& now) {
  Names then;
  std::istringstream entries{unescaped(saved)};
  for (std::string entry; std::getline(entries, entry, '/');) then.push_back(entry);
  if (then == now) return;
  refuse_resuming(file, fmt::format("is for other classes or numbers of images: it had {} where the data has {}",
                                    only_in(then, {now.begin(), now.end()}), only_in(now, {then.begin(), then.end()})));
}

// Checkpoints of release 0.1 have no census, and do not say which folders and files their examples were. These three
// functions give what they lack.

std::string split_named(const fs::path& root, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    for (const fs::path& folder : folders_in(root)) {
      const auto is_same = [](unsigned char c, char lower) { return std::tolower(c) == lower; };
      if (std::ranges::equal(folder.filename().native(), name, is_same) && !folders_in(folder).empty()) {
        return folder.filename();
      }
    }
  }
  return {};
}

void migrate_recipe(Recipe& old) {
  old.no_flip = false;
  if (recognise(*old.data).kind != Source::Kind::pictures) return;
  const std::string train = split_named(*old.data, {"train", "training"});
  old.train_split = train.empty() ? "." : train;
  old.val_split = train.empty() ? "" : split_named(*old.data, {"val", "valid", "validation", "test", "testing"});
  old.by_extension = true;
}

/// The names may have come from --classes, so only one that has moved to another label shows a change.
Names migrate_names(const std::string& file, const Names& names, const Data& data) {
  if (names.size() != data.classes.size()) {
    refuse_resuming(file, fmt::format("has {} classes, and the data has {}", names.size(), data.classes.size()));
  }
  if (data.files.empty()) return names;
  if (std::ranges::is_permutation(names, data.classes)) return data.classes;
  for (std::size_t label = 0; label < names.size(); ++label) {
    if (names[label] == data.classes[label] || std::ranges::count(names, data.classes[label]) == 0) continue;
    refuse_resuming(file, fmt::format("has the class '{}' where the data has '{}'", names[label], data.classes[label]));
  }
  return names;
}

}  // namespace

ag::Metadata describe_run(const Recipe& recipe, const Card& card, const Data& data) {
  ag::Metadata metadata = card.to_metadata();
  metadata.merge(recipe.to_metadata());
  for (const std::string& entry : data.census) metadata[census_key] += escaped(entry) + '/';
  return metadata;
}

void SavedRun::restore(Recipe& recipe) const {
  Recipe saved = Recipe::from_metadata(metadata, file);
  if (recipe.data) saved.data = recipe.data;
  if (!metadata.contains(census_key)) migrate_recipe(saved);
  if (const std::string change = recipe.take(saved); !change.empty()) refuse_resuming(file, change);
}

Card SavedRun::card_for(const Data& data, const std::optional<std::string>& names) const {
  std::optional<Card> card = read_card(metadata, file);
  if (!card) throw ag::FileError(fmt::format("'{}' is not from cudnnxx-train", file));
  const auto size_of = [](const Preprocessing& input) {
    return fmt::format("{}x{}x{}", input.channels, input.size.height, input.size.width);
  };
  if (size_of(card->input) != size_of(data.input)) {
    refuse_resuming(file, fmt::format("is for images of {}, not {}", size_of(card->input), size_of(data.input)));
  }
  if (!metadata.contains(census_key)) {
    card->classes = migrate_names(file, card->classes, data);
    return *card;
  }
  check_census(file, metadata.at(census_key), data.census);
  // A file that only repeats the names must pass, also one that release 0.1 read in another order.
  if (names && fs::exists(*names) &&
      !std::ranges::is_permutation(read_class_names(*names, data.classes).names, card->classes)) {
    refuse_resuming(file, fmt::format("has other class names than '{}'", *names));
  }
  return *card;
}

}  // namespace programs
