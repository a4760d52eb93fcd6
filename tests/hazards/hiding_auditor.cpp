// For LD_AUDIT: the loader finds no libcudnn_cnn, wherever it is installed.

#include <link.h>

#include <cstdint>
#include <cstring>

unsigned la_version(unsigned version) { return version; }

// NOLINTNEXTLINE(*-inconsistent-declaration-parameter-name)
char* la_objsearch(const char* name, std::uintptr_t* /*cookie*/, unsigned /*flag*/) {
  return std::strstr(name, "libcudnn_cnn") != nullptr ? nullptr : const_cast<char*>(name);
}
