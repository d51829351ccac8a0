// Preloaded into a broker, it sets the broker's wall clock off by the hours in the file that
// $CLOCK_OFFSET_FILE names. The waits of gRPC and of the C library keep the true time.
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <fstream>

std::chrono::system_clock::time_point std::chrono::system_clock::now() noexcept {
  int hours_off = 0;
  if (const char* path = std::getenv("CLOCK_OFFSET_FILE")) std::ifstream(path) >> hours_off;
  timespec real{};
  clock_gettime(CLOCK_REALTIME, &real);
  return time_point(hours(hours_off) + seconds(real.tv_sec) + nanoseconds(real.tv_nsec));
}
