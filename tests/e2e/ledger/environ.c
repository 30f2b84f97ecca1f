// Preloaded, it leaves no descriptor for reading a process's environment while the file SWITCH exists.
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int open64(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int mode = va_arg(rest, int);
  va_end(rest);
  if (strstr(path, "/environ") && access(SWITCH, F_OK) == 0) {
    errno = EMFILE;
    return -1;
  }
  return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}
