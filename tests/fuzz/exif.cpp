#include "io/parse/exif.hpp"

#include "target.hpp"

void check(std::string_view file) { autograd::detail::parse_exif(file); }
