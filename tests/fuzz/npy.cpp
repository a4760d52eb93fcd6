#include "stored_array.hpp"

void check(std::string_view file) { check_array(autograd::detail::parse_npy(file)); }
