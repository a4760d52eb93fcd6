#include "byte_pairs.hpp"

#include <queue>

namespace programs {
namespace {

std::uint64_t pair_key(std::uint64_t left, std::uint64_t right) { return (left << 32U) | right; }

/// A merge is written as ["a", "b"], or in older files as "a b".
std::pair<std::string, std::string> sides_of(const Json& merge) {
  if (!merge.is_string()) return {merge.at(0), merge.at(1)};
  const auto& text = merge.get_ref<const std::string&>();
  const std::size_t space = text.find(' ');
  if (space == std::string::npos) refuse("the merge", merge);
  return {text.substr(0, space), text.substr(space + 1)};
}

}  // namespace

BytePairs::BytePairs(const Json& model) : takes_whole_words_(field_or(model, "ignore_merges", false)) {
  if (const Json& type = field(model, "type"); !type.is_null() && type != "BPE") refuse("the model", type);
  allow_only(model, "dropout", {0});
  allow_only(model, "continuing_subword_prefix", {""});
  allow_only(model, "end_of_word_suffix", {""});
  for (const auto& entry : model.at("vocab").items()) {
    ids_.emplace(entry.key(), entry.value());
    tokens_.emplace(entry.value(), entry.key());
  }
  for (int byte = 0; byte < 256; ++byte) {
    if (ids_.contains(utf8(Text{letter_of(byte)}))) continue;
    allow_only(model, "byte_fallback", {false});
    allow_only(model, "unk_token");
  }

  const auto id_of = [&](const std::string& token) {
    const auto found = ids_.find(token);
    if (found == ids_.end()) throw std::runtime_error(fmt::format("a merge needs '{}', which the vocab lacks", token));
    return found->second;
  };
  std::size_t rank = 0;
  merges_.reserve(model.at("merges").size());
  for (const Json& merge : model.at("merges")) {
    const auto [left, right] = sides_of(merge);
    merges_[pair_key(id_of(left), id_of(right))] = {rank++, id_of(left + right)};
  }
}

void BytePairs::encode(const Text& word, std::vector<std::int64_t>& ids) const {
  if (const auto whole = takes_whole_words_ ? ids_.find(utf8(word)) : ids_.end(); whole != ids_.end()) {
    ids.push_back(whole->second);
    return;
  }
  // A linked list and a queue, since a word can be as long as the text.
  struct Part {
    std::uint32_t id;
    std::int32_t previous;
    std::int32_t next;  ///< -1 once it has joined the part before it.
  };
  std::vector<Part> parts;
  std::int32_t count = 0;
  for (std::int32_t i = 0; i < word.length(); ++i) {
    const auto letter = ids_.find(utf8(Text{word[i]}));
    if (letter == ids_.end()) continue;
    parts.push_back({letter->second, count - 1, count + 1});
    ++count;
  }

  const auto merge_at = [&](std::int32_t left) -> const Merge* {
    if (left < 0 || parts[left].next < 0 || parts[left].next == count) return nullptr;
    const auto found = merges_.find(pair_key(parts[left].id, parts[parts[left].next].id));
    return found == merges_.end() ? nullptr : &found->second;
  };
  using RankAndPlace = std::pair<std::size_t, std::int32_t>;
  std::priority_queue<RankAndPlace, std::vector<RankAndPlace>, std::greater<>> queue;
  const auto offer = [&](std::int32_t left) {
    if (const Merge* const merge = merge_at(left)) queue.emplace(merge->rank, left);
  };
  for (std::int32_t i = 0; i < count; ++i) offer(i);
  while (!queue.empty()) {
    const auto [rank, left] = queue.top();
    queue.pop();
    const Merge* const merge = merge_at(left);
    if (merge == nullptr || merge->rank != rank) continue;
    Part& part = parts[left];
    part.id = merge->id;
    part.next = std::exchange(parts[part.next].next, -1);
    if (part.next < count) parts[part.next].previous = left;
    offer(part.previous);
    offer(left);
  }
  for (std::int32_t i = 0; i < count; i = parts[i].next) ids.push_back(parts[i].id);
}

std::string BytePairs::token(std::int64_t id) const {
  const auto found = tokens_.find(id);
  return found == tokens_.end() ? "" : found->second;
}

}  // namespace programs
