// Preloaded, it spins in a matrix product, as OpenBLAS does when it cannot map its buffers.
#include <unistd.h>

extern "C" void cblas_sgemm() {
  [[maybe_unused]] const ssize_t written = write(STDOUT_FILENO, "stuck\n", 6);
  for (;;) sleep(1);
}
