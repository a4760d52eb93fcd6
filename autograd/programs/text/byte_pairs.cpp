#include "byte_pairs.hpp"

#include <optional>
#include <queue>

namespace programs {

BytePairs::BytePairs(const Json& model) : takes_whole_words_(field_or(model, "ignore_merges", false)) {
  if (const Json& type = field(model, "type"); !type.is_null() && type != "BPE") refuse("the model", type);
  allow_only(model, "dropout", {0});
  allow_only(model, "continuing_subword_prefix", {""});
  allow_only(model, "end_of_word_suffix", {""});
  ids_.reserve(model.at("vocab").size());
  for (const auto& [token, id] : model.at("vocab").get_ref<const Json::object_t&>()) {
    if (!id.is_number_unsigned() || id >= 1U << 24U) refuse("the token id", id);
    ids_.emplace(token, id);
    tokens_.resize(std::max(tokens_.size(), id.get<std::size_t>() + 1));
    tokens_[id] = token;
  }
  for (int byte = 0; byte < 256; ++byte) {
    if (ids_.contains(utf8(Text{letter_of(byte)}))) continue;
    allow_only(model, "byte_fallback", {false});
    allow_only(model, "unk_token");
  }
  ranks_.reserve(model.at("merges").size());
  for (std::size_t rank = 0; const Json& merge : model.at("merges")) {
    // It is ["a", "b"], or in older files "a b".
    ranks_[merge.is_string() ? merge.get<std::string>()
                             : merge.at(0).get<std::string>() + ' ' + merge.at(1).get<std::string>()] = rank++;
  }
}

void BytePairs::encode(const Text& word, std::vector<std::int64_t>& ids) const {
  if (const auto whole = takes_whole_words_ ? ids_.find(utf8(word)) : ids_.end(); whole != ids_.end()) {
    ids.push_back(whole->second);
    return;
  }
  // A linked list and a queue, since a word can be as long as the text.
  struct Part {
    std::string token;
    std::int32_t previous;
    std::int32_t next;  ///< -1 once it has joined the part before it.
  };
  std::vector<Part> parts;
  std::int32_t count = 0;
  for (std::int32_t i = 0; i < word.length(); ++i) {
    std::string letter = utf8(Text{word[i]});
    if (!ids_.contains(letter)) continue;
    parts.push_back({std::move(letter), count - 1, count + 1});
    ++count;
  }

  const auto rank_at = [&](std::int32_t left) -> std::optional<std::size_t> {
    if (left < 0 || parts[left].next < 0 || parts[left].next == count) return std::nullopt;
    const auto found = ranks_.find(parts[left].token + ' ' + parts[parts[left].next].token);
    return found == ranks_.end() ? std::nullopt : std::optional{found->second};
  };
  using RankAndPlace = std::pair<std::size_t, std::int32_t>;
  std::priority_queue<RankAndPlace, std::vector<RankAndPlace>, std::greater<>> queue;
  const auto offer = [&](std::int32_t left) {
    if (const auto rank = rank_at(left)) queue.emplace(*rank, left);
  };
  for (std::int32_t i = 0; i < count; ++i) offer(i);
  while (!queue.empty()) {
    const auto [rank, left] = queue.top();
    queue.pop();
    if (rank_at(left) != rank) continue;
    Part& part = parts[left];
    part.token += parts[part.next].token;
    part.next = std::exchange(parts[part.next].next, -1);
    if (part.next < count) parts[part.next].previous = left;
    offer(part.previous);
    offer(left);
  }
  for (std::int32_t i = 0; i < count; i = parts[i].next) {
    const auto found = ids_.find(parts[i].token);
    if (found == ids_.end())
      throw autograd::FileError(fmt::format("the tokenizer's merges make '{}', which its vocab lacks", parts[i].token));
    ids.push_back(found->second);
  }
}

std::string BytePairs::token(std::int64_t id) const { return id >= 0 && id < std::ssize(tokens_) ? tokens_[id] : ""; }

}  // namespace programs
