#include "splits.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <autograd/error.hpp>
#include <cctype>
#include <cstdint>
#include <map>
#include <string_view>
#include <tuple>

namespace programs {
namespace {

namespace fs = std::filesystem;

/// What a name suggests. A run is judged on the first of these that it has, after `training`.
enum class Role : std::uint8_t { training, validation, none, test };

/// By whole words: "seg_train" and "TrainSet" are for training, and "strain" is not.
Role role_of(std::string_view name) {
  using enum Role;
  static const std::map<std::string, Role> roles{
      {"train", training},        {"training", training}, {"trainset", training}, {"val", validation},
      {"valid", validation},      {"valset", validation}, {"dev", validation},    {"eval", validation},
      {"evaluation", validation}, {"test", test},         {"testing", test},      {"testset", test},
      {"validation", validation}, {"holdout", test},      {"pred", test},         {"predict", test},
      {"unlabeled", test},        {"unlabelled", test}};
  std::vector<std::string> words(1);
  unsigned char last = 0;
  for (const unsigned char c : name) {
    if (std::isalpha(c) == 0 || (std::isupper(c) != 0 && std::islower(last) != 0)) words.emplace_back();
    if (std::isalpha(c) != 0) words.back() += static_cast<char>(std::tolower(c));
    last = c;
  }
  const auto word = std::ranges::find_if(words, [&](const std::string& w) { return roles.contains(w); });
  return word == words.end() ? none : roles.at(*word);
}

struct Folder {
  std::string name;
  std::int64_t pictures = 0;  ///< At any depth.
  std::int64_t loose = 0;     ///< Of those, the ones in no folder of this.
  std::vector<Folder> folders{};

  void add(std::string_view path) {
    ++pictures;
    const std::size_t slash = path.find('/');
    if (slash == std::string_view::npos) {
      ++loose;
      return;
    }
    const std::string_view first = path.substr(0, slash);
    if (folders.empty() || folders.back().name != first) folders.push_back({std::string{first}});
    folders.back().add(path.substr(slash + 1));
  }

  [[nodiscard]] bool has(const std::string& folder) const {
    return std::ranges::find(folders, folder, &Folder::name) != folders.end();
  }
  [[nodiscard]] bool could_hold_classes() const { return 2 * loose < pictures; }
};

/// A folder, or what it only wraps, as an unpacked archive often does.
struct Part {
  Part(const Folder& outer, fs::path where) : folder(&outer), path(std::move(where)), role(role_of(outer.name)) {
    while (folder->could_hold_classes() && folder->folders.size() == 1 && folder->folders[0].folders.size() > 1) {
      folder = folder->folders.data();
      path /= folder->name;
    }
  }

  [[nodiscard]] std::string name() const { return path.empty() ? "." : path.string(); }
  [[nodiscard]] bool is_named() const { return role != Role::none; }

  /// Whether its folders are those of `other`, or for the most part. One is enough if it is named as a split.
  [[nodiscard]] bool mirrors(const Part& other) const {
    const auto shared =
        std::ranges::count_if(folder->folders, [&](const Folder& f) { return other.folder->has(f.name); });
    const auto least = is_named() ? 1 : std::max<std::int64_t>(2, (std::ssize(folder->folders) / 2) + 1);
    return folder->could_hold_classes() && shared >= least;
  }

  const Folder* folder;
  fs::path path;
  Role role;
};

/// The best to train on is the least.
auto training_rank(const Part& part) {
  const bool is_possible = part.folder->could_hold_classes() && part.folder->folders.size() > 1;
  return std::tuple{!is_possible, part.role != Role::training, part.is_named(), -part.folder->pictures};
}

bool is_split(const Part& train, const std::vector<Part>& others, const std::vector<Part>& mirrors) {
  // As in cats/train and cats/test.
  if (std::ranges::all_of(train.folder->folders, [](const Folder& f) { return role_of(f.name) != Role::none; })) {
    return false;
  }
  const bool is_among_its_classes =
      std::ranges::count_if(others, [&](const Part& part) { return train.folder->has(part.folder->name); }) > 1;
  if (train.role == Role::training) {
    return !mirrors.empty() || is_among_its_classes || std::ranges::all_of(others, &Part::is_named);
  }
  if (is_among_its_classes) {
    throw autograd::FileError(
        fmt::format("--data: '{}' has the classes that lie beside it; move those into a folder 'train'", train.name()));
  }
  // More than three alike are sooner classes that have each been sorted in one way.
  return std::ranges::any_of(mirrors, &Part::is_named) ||
         (!mirrors.empty() && mirrors.size() <= 2 && 2 * mirrors.size() >= others.size());
}

Splits choose(const Part& top) {
  std::vector<Part> others;
  others.reserve(top.folder->folders.size());
  for (const Folder& folder : top.folder->folders) others.emplace_back(folder, top.path / folder.name);
  const auto best = std::ranges::min_element(others, {}, training_rank);
  const Part train = std::move(*best);
  others.erase(best);
  if (std::get<0>(training_rank(train))) return {top.name()};

  std::vector<Part> mirrors;
  std::ranges::copy_if(others, std::back_inserter(mirrors), [&](const Part& part) { return part.mirrors(train); });
  if (!is_split(train, others, mirrors)) {
    if (train.is_named() || !mirrors.empty()) {
      fmt::print(
          "notice: '{}' is taken as one class. If the folders in it are the classes, give it as --train-split.\n",
          train.name());
    }
    return {top.name()};
  }

  std::erase_if(mirrors, [](const Part& part) { return part.role == Role::training; });
  const auto held = std::ranges::min_element(mirrors, {}, &Part::role);
  const bool has_held = held != mirrors.end();
  if (train.role != Role::training || (has_held && !held->is_named())) {
    fmt::print(
        "notice: '{}' is taken as the training split{}, as it has the same folders as its neighbours.\n"
        "        If those are the classes, give --train-split {}\n",
        train.name(), has_held ? fmt::format(" and '{}' as the one to judge on", held->name()) : "", top.name());
  }
  return {train.name(), has_held ? held->name() : ""};
}

}  // namespace

Splits find_splits(const fs::path& root, const std::vector<std::string>& pictures) {
  const std::size_t prefix = (root / "").native().size();
  Folder tree;
  for (const std::string_view picture : pictures) tree.add(picture.substr(prefix));
  const Part top{tree, {}};
  if (!top.path.empty() && role_of(top.folder->name) != Role::training) {
    fmt::print("notice: all the pictures are in '{}', so the classes are looked for there.\n", top.name());
  }
  return choose(top);
}

bool is_named_test(const fs::path& split) { return role_of(split.filename().native()) == Role::test; }

}  // namespace programs
