// Preloaded, it makes the wall clock 30 s fast for as long as the file SWITCH exists.
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
  int kept = errno, is_ahead = clock == CLOCK_REALTIME && access(SWITCH, F_OK) == 0;
  errno = kept;
  int result = syscall(SYS_clock_gettime, clock, time);
  if (result == 0 && is_ahead) time->tv_sec += 30;
  return result;
}
