#include "common/class_names.hpp"

#include "target.hpp"

void check(std::string_view file) {
  for (const std::string& name : programs::parse_class_names(std::string{file})) {
    promise(!name.empty() && name.find_first_of(std::string_view{"\0\r\n", 3}) == std::string::npos);
  }
}
