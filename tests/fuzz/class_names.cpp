#include "common/class_names.hpp"

#include <algorithm>
#include <stdexcept>

#include "common/text.hpp"
#include "target.hpp"

void check(std::string_view file) try {
  const std::vector<std::string> lines = programs::parse_class_names(programs::decode_text(std::string{file}));
  std::vector<std::string> sorted = lines;
  std::ranges::sort(sorted);
  for (const auto& classes : {sorted, programs::numbered_classes(std::ssize(lines))}) {
    const std::vector<std::string> names = programs::match_classes(lines, classes).names;
    promise(names.size() == classes.size());
    for (const std::string& name : names) {
      promise(!name.empty() && name.find_first_of(std::string_view{"\0\r\n", 3}) == std::string::npos);
    }
  }
} catch (const std::runtime_error& refusal) {
  promise(*refusal.what() != '\0');
}
