#include "io/parse/refusal.hpp"

#include <algorithm>
#include <cctype>
#include <string>

namespace autograd::detail {
namespace {

bool is_pickle(std::string_view head) {
  const bool has_protocol = head.size() > 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5;
  return has_protocol && std::string_view{"\x8a\x95}](c"}.find(head[2]) != std::string_view::npos;
}

bool is_html(std::string_view head) {
  std::string text{head.substr(std::min(head.find_first_not_of(" \t\r\n\xef\xbb\xbf"), head.size()))};
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text.starts_with("<!doctype html") || text.starts_with("<html");
}

}  // namespace

void refuse_mistakes(std::string_view file) {
  const std::string_view head = file.substr(0, telling_bytes);
  const bool is_zip = head.starts_with("PK\x03\x04");
  const auto mentions = [&](std::string_view text) { return head.find(text) != std::string_view::npos; };
  expect(!head.empty(), "it is empty");
  expect(!head.starts_with("version https://git-lfs"),
         "it is a Git LFS pointer; run `git lfs pull` to fetch the real file");
  expect(!is_pickle(head) && !(is_zip && mentions("data.pkl")),
         "it is a PyTorch pickle (.pt, .pth, .bin); in Python, save its tensors with safetensors.torch.save_file");
  expect(!(is_zip && mentions(".npy")), "it is a NumPy archive (.npz); unzip it to get its .npy files");
  expect(!is_zip, "it is a ZIP archive; unpack it");
  expect(!is_html(head), "it is an HTML page, perhaps an error or a preview; download the file itself");
}

void refuse_kind(std::string_view file, std::string_view wanted) {
  refuse_mistakes(file);
  refuse("it is not {}", wanted);
}

}  // namespace autograd::detail
