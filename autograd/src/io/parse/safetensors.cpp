#include "io/parse/safetensors.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <tuple>

#include "io/parse/numbers.hpp"
#include "io/parse/refusal.hpp"

namespace autograd::detail::safetensors {
namespace {

using nlohmann::json;
using Counts = std::vector<std::int64_t>;

/// What the header has said of one tensor so far.
struct Fields {
  std::optional<std::string> dtype;
  std::optional<Counts> shape;
  std::optional<Counts> offsets;
};

Entry entry_of(const std::string& name, const Fields& fields) {
  expect(fields.dtype && fields.shape && fields.offsets, "'{}' needs a dtype, a shape and data_offsets", name);
  const auto* const type = std::ranges::find(types, *fields.dtype, &Type::name);
  if (type == types.end()) {
    std::array<std::string_view, types.size()> known;
    std::ranges::transform(types, known.begin(), &Type::name);
    refuse("'{}' has dtype {}, expected one of {}", name, *fields.dtype, fmt::to_string(fmt::join(known, ", ")));
  }
  const Counts& offsets = *fields.offsets;
  expect(offsets.size() == 2 && offsets[0] <= offsets[1], "the data_offsets of '{}' are not a start and an end", name);
  const std::optional<std::int64_t> count = checked_count(*fields.shape);
  expect(count.has_value(), "the size of '{}' overflows", name);
  expect(*count * type->bytes == offsets[1] - offsets[0], "'{}' of shape {} needs {} bytes and has {}", name,
         *fields.shape, *count * type->bytes, offsets[1] - offsets[0]);
  return {name, type->dtype, *fields.shape, offsets[0], offsets[1]};
}

/// Takes the header token by token, so it stops at the first that is out of place and builds no tree.
class HeaderReader final : public json::json_sax_t {
 public:
  explicit HeaderReader(Contents& contents) : contents_(contents) {}

  bool null() override { return (depth_ == in_header && name_ == metadata_key) || other(); }
  bool boolean(bool /*value*/) override { return other(); }
  bool number_integer(std::int64_t /*value*/) override { return other(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return other(); }
  bool binary(binary_t& /*value*/) override { return other(); }

  bool number_unsigned(std::uint64_t value) override {
    if (depth_ != in_field || list() == nullptr || value > INT64_MAX) return other();
    Counts& counts = **list();
    expect(counts.size() < most_stored_dimensions, "the {} of '{}' has more than {} numbers", field_, name_,
           most_stored_dimensions);
    counts.push_back(static_cast<std::int64_t>(value));
    return true;
  }

  bool string(std::string& value) override {
    if (depth_ == in_entry && name_ == metadata_key) {
      contents_.metadata[field_] = std::move(value);
    } else if (depth_ == in_entry && field_ == "dtype") {
      fields_.dtype = std::move(value);
    } else {
      return other();
    }
    return true;
  }

  bool key(std::string& text) override {
    if (depth_ == in_header) {
      expect(names_.insert(text).second, "its header names '{}' twice", text);
      name_ = std::move(text);
      fields_ = {};
    } else if (depth_ == in_entry) {
      field_ = std::move(text);
    }
    return true;
  }

  bool start_object(std::size_t /*size*/) override { return (depth_ < in_entry || other()) && descend(); }

  bool end_object() override {
    if (depth_-- == in_entry && name_ != metadata_key) contents_.entries.push_back(entry_of(name_, fields_));
    return true;
  }

  bool start_array(std::size_t /*size*/) override {
    if (depth_ != in_entry || list() == nullptr) return other() && descend();
    *list() = Counts{};
    return descend();
  }

  bool end_array() override {
    --depth_;
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/, const json::exception& /*error*/) override {
    refuse("its header is not valid JSON, at byte {}", position);
  }

 private:
  static constexpr int in_header = 1;
  static constexpr int in_entry = 2;
  static constexpr int in_field = 3;
  static constexpr int deepest = 8;

  /// Where the present field's numbers go, if it is a list that we know.
  std::optional<Counts>* list() {
    if (name_ == metadata_key) return nullptr;
    if (field_ == "shape") return &fields_.shape;
    return field_ == "data_offsets" ? &fields_.offsets : nullptr;
  }

  /// Refuses a value unless it belongs to a field that we do not know.
  bool other() {
    expect(name_ != metadata_key, "its metadata is not a map of strings");
    expect(depth_ >= in_entry && field_ != "dtype", "'{}' has no dtype", name_);
    expect(list() == nullptr, "the {} of '{}' is not a list of whole numbers below 2^63", field_, name_);
    return true;
  }

  bool descend() {
    expect(++depth_ <= deepest, "its header is nested more than {} deep", deepest);
    return true;
  }

  Contents& contents_;
  int depth_ = 0;
  std::set<std::string> names_;
  std::string name_;
  std::string field_;
  Fields fields_;
};

void check_coverage(Contents& contents, std::int64_t present) {
  std::ranges::sort(contents.entries, {}, [](const Entry& e) { return std::tie(e.begin, e.end, e.name); });
  std::int64_t covered = 0;
  for (const Entry& entry : contents.entries) {
    expect(entry.begin == covered, "'{}' starts at byte {}, not {}: tensors overlap or leave a gap", entry.name,
           entry.begin, covered);
    covered = entry.end;
  }
  expect(covered <= present, "it is cut short: its tensors need {} bytes and it has {}", covered, present);
  expect(covered == present, "{} bytes follow its last tensor", present - covered);
}

}  // namespace

std::int64_t head_bytes(std::string_view lead) {
  const std::uint64_t length = unsigned_from(lead, std::endian::little);
  return std::max(length <= longest_header ? length_bytes + length : 0, telling_bytes);
}

Contents parse(std::string_view head, std::int64_t file_bytes) {
  if (head.size() <= length_bytes || head[length_bytes] != '{' || head[length_bytes - 1] != 0) {
    refuse_kind(head, "a safetensors file");
  }
  const std::uint64_t length = unsigned_from(head.substr(0, length_bytes), std::endian::little);
  expect(length <= longest_header, "its header claims {} bytes, and the limit is {}", length, longest_header);
  expect(length <= head.size() - length_bytes, "it is cut short inside its header of {} bytes", length);

  Contents contents{{}, {}, static_cast<std::int64_t>(length_bytes + length)};
  HeaderReader reader{contents};
  json::sax_parse(head.substr(length_bytes, length), &reader);
  check_coverage(contents, file_bytes - contents.data_start);
  return contents;
}

}  // namespace autograd::detail::safetensors
