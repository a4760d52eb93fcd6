// A safetensors file is the length of a JSON header as 8 little-endian bytes, the header, and the tensors' bytes.
#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>

#include "autograd/io/safetensors.hpp"
#include "compile/recorder.hpp"
#include "io/files.hpp"

namespace autograd {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

static_assert(std::endian::native == std::endian::little);
constexpr std::int64_t length_bytes = 8;
constexpr std::uint64_t longest_header = 100'000'000;
constexpr int deepest_header = 8;
constexpr const char* metadata_key = "__metadata__";
/// In the order of DType.
constexpr std::array<std::string_view, 8> type_names{"BOOL", "U8", "I32", "I64", "F16", "BF16", "F32", "F64"};

struct Entry {
  std::string name;
  detail::Layout layout;
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

int depth_of(std::string_view text) {
  int depth = 0;
  int deepest = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      quoted = !quoted;
    } else if (!quoted && (text[i] == '{' || text[i] == '[')) {
      deepest = std::max(deepest, ++depth);
    } else if (!quoted && (text[i] == '}' || text[i] == ']')) {
      --depth;
    }
  }
  return deepest;
}

/// Checks the whole header against the size of the file before it allocates any tensor.
class Reader {
 public:
  explicit Reader(const fs::path& path) : name_(path.string()) {
    std::error_code error;
    size_ = static_cast<std::int64_t>(fs::file_size(path, error));
    check(!error, "{}", error.message());
    file_.open(path, std::ios::binary);
    check(file_.is_open(), "{}", std::generic_category().message(errno));
  }

  StateDict read() {
    const json header = read_header();
    std::vector<Entry> entries;
    for (const auto& [name, fields] : header.items()) {
      if (name != metadata_key) entries.push_back(parse_entry(name, fields));
    }
    std::ranges::sort(entries, {}, [](const Entry& entry) { return std::tie(entry.begin, entry.end, entry.name); });

    std::int64_t covered = 0;
    for (const Entry& entry : entries) {
      check(entry.begin == covered, "'{}' starts at byte {}, not {}: tensors overlap or leave a gap", entry.name,
            entry.begin, covered);
      covered = entry.end;
    }
    const std::int64_t present = size_ - static_cast<std::int64_t>(file_.tellg());
    check(covered <= present, "it is cut short: its tensors need {} bytes and it has {}", covered, present);
    check(covered == present, "{} bytes follow its last tensor", present - covered);

    StateDict tensors;
    for (const Entry& entry : entries) {
      // A byte other than 0 or 1 is not a valid bool.
      detail::Layout stored = entry.layout;
      if (stored.dtype == boolean) stored.dtype = uint8;
      const Tensor tensor = detail::allocate(std::move(stored));
      read_bytes(detail::data_of(tensor), entry.end - entry.begin);
      tensors.insert_or_assign(entry.name, tensor.to(entry.layout.dtype));
    }
    return tensors;
  }

 private:
  template <class... Arguments>
  void check(bool holds, fmt::format_string<const Arguments&...> format, const Arguments&... arguments) const {
    if (!holds) detail::fail<FileError>("load", "cannot read '{}': {}", name_, fmt::format(format, arguments...));
  }

  void read_bytes(void* target, std::int64_t bytes) {
    check(file_.read(static_cast<char*>(target), bytes).good(), "it ended early, or the disk failed");
  }

  json read_header() {
    std::string head(std::min<std::int64_t>(size_, 512), '\0');
    read_bytes(head.data(), std::ssize(head));
    if (size_ <= length_bytes || head[length_bytes] != '{' || head[length_bytes - 1] != 0) {
      check(false, "{}",
            detail::recognise_mistake(head).value_or(size_ == 0 ? "it is empty" : "it is not a safetensors file"));
    }

    std::uint64_t length = 0;
    file_.seekg(0);
    read_bytes(&length, length_bytes);
    check(length <= longest_header, "its header claims {} bytes, and the limit is {}", length, longest_header);
    check(static_cast<std::int64_t>(length) <= size_ - length_bytes, "it is cut short inside its header of {} bytes",
          length);
    std::string text(length, '\0');
    read_bytes(text.data(), std::ssize(text));
    check(depth_of(text) <= deepest_header, "its header is nested more than {} deep", deepest_header);
    json header = json::parse(text, nullptr, false);
    check(header.is_object(), "its header is not valid JSON");
    return header;
  }

  [[nodiscard]] Shape parse_counts(const std::string& name, const json& fields, const char* key) const {
    const auto is_count = [](const json& value) {
      return value.is_number_unsigned() && value.get<std::uint64_t>() <= INT64_MAX;
    };
    const auto list = fields.find(key);
    check(list != fields.end() && list->is_array() && std::all_of(list->begin(), list->end(), is_count),
          "the {} of '{}' is not a list of whole numbers below 2^63", key, name);
    return list->get<Shape>();
  }

  [[nodiscard]] Entry parse_entry(const std::string& name, const json& fields) const {
    check(fields.is_object() && fields.contains("dtype") && fields["dtype"].is_string(), "'{}' has no dtype", name);
    const auto type = fields["dtype"].get<std::string>();
    const auto* const known = std::ranges::find(type_names, type);
    check(known != type_names.end(), "'{}' has dtype {}, expected one of {}", name, type, type_names);
    const Shape shape = parse_counts(name, fields, "shape");
    const Shape offsets = parse_counts(name, fields, "data_offsets");
    check(offsets.size() == 2 && offsets[0] <= offsets[1], "the data_offsets of '{}' are not a start and an end", name);

    Entry entry{name, {}, offsets[0], offsets[1]};
    try {
      entry.layout = detail::dense(shape, static_cast<DType>(known - type_names.begin()), Device::cpu());
    } catch (const InvalidArgument&) {
      check(false, "the size of '{}' overflows", name);
    }
    const std::int64_t bytes = entry.layout.numel() * element_size(entry.layout.dtype);
    check(bytes == entry.end - entry.begin, "'{}' of shape {} needs {} bytes and has {}", name, shape, bytes,
          entry.end - entry.begin);
    return entry;
  }

  std::string name_;
  std::int64_t size_ = 0;
  std::ifstream file_;
};

std::string header_for(const std::vector<StateDict::Entry>& entries) {
  json header{{metadata_key, {{"format", "pt"}}}};
  std::int64_t offset = 0;
  for (const auto& [name, tensor] : entries) {
    detail::require(name != metadata_key, "save", "the name '{}' is reserved", name);
    const std::int64_t end = offset + (tensor.numel() * element_size(tensor.dtype()));
    header[name] = {{"dtype", type_names[static_cast<std::size_t>(tensor.dtype())]},
                    {"shape", tensor.shape()},
                    {"data_offsets", {offset, end}}};
    offset = end;
  }
  try {
    std::string text = header.dump();
    text.resize((text.size() + length_bytes - 1) / length_bytes * length_bytes, ' ');
    return text;
  } catch (const json::type_error&) {
    detail::fail("save", "a tensor's name is not valid UTF-8");
  }
}

}  // namespace

void save(const StateDict& tensors, const fs::path& path, const Metadata& /*metadata*/) {
  detail::forbid_while_tracing("save");
  // With the widest types first, every tensor is aligned for readers that map the file.
  std::vector<StateDict::Entry> entries;
  for (const std::int64_t width : {8, 4, 2, 1}) {
    std::ranges::copy_if(tensors, std::back_inserter(entries),
                         [&](const auto& entry) { return element_size(entry.second.dtype()) == width; });
  }
  const std::string header = header_for(entries);
  const std::uint64_t length = header.size();

  detail::AtomicFile file{path};
  file.write(&length, length_bytes);
  file.write(header.data(), std::ssize(header));
  for (const auto& [name, tensor] : entries) {
    detail::require_memory("save", tensor);
    const Tensor values = tensor.detach().cpu().contiguous();
    file.write(detail::data_of(values), values.numel() * element_size(values.dtype()));
  }
  file.commit();
}

StateDict load(const fs::path& path) {
  const detail::Untraced untraced;
  return Reader{path}.read();
}

}  // namespace autograd
