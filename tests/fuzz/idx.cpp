#include "stored_array.hpp"

void check(std::string_view file) {
  std::string inflated;
  check_array(autograd::detail::parse_idx(file, inflated));
}
