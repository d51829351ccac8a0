#include "tools/escrowctl/render/screen.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <optional>

#include "absl/strings/str_split.h"
#include "tools/escrowctl/cli/text.h"

namespace escrow::ctl {
namespace {

// The alternate screen, no cursor and no wrapping of lines; and back.
constexpr std::string_view kEnterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr std::string_view kLeaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l";
constexpr std::array kEndingSignals = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

// Set before the signal handlers that read it.
std::optional<termios> keyboard_before;

void WriteToScreen(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(STDOUT_FILENO, bytes.data(), bytes.size());
    if (written <= 0) return;
    bytes.remove_prefix(written);
  }
}

// Safe in a signal handler.
void RestoreTerminal() {
  if (keyboard_before) ::tcsetattr(STDIN_FILENO, TCSANOW, &*keyboard_before);
  WriteToScreen(kLeaveScreen);
}

void RestoreAndEnd(int signal) {
  RestoreTerminal();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

winsize TerminalSize() {
  winsize size{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0)
    return size;
  return {.ws_row = 24, .ws_col = 80};
}

}  // namespace

bool Screen::IsAvailable() {
  const char* kind = std::getenv("TERM");
  return ::isatty(STDOUT_FILENO) == 1 && kind != nullptr && std::string_view(kind) != "dumb";
}

Screen::Screen() {
  termios keyboard{};
  has_keyboard_ = ::tcgetattr(STDIN_FILENO, &keyboard) == 0;
  if (has_keyboard_) keyboard_before = keyboard;
  for (const int signal : kEndingSignals) std::signal(signal, RestoreAndEnd);
  if (has_keyboard_) {
    keyboard.c_lflag &= ~(ICANON | ECHO);
    keyboard.c_cc[VMIN] = 1;
    // Ctrl-Z would leave the shell on this screen.
    keyboard.c_cc[VSUSP] = _POSIX_VDISABLE;
    ::tcsetattr(STDIN_FILENO, TCSANOW, &keyboard);
  }
  WriteToScreen(kEnterScreen);
}

Screen::~Screen() {
  RestoreTerminal();
  for (const int signal : kEndingSignals) std::signal(signal, SIG_DFL);
}

std::size_t Screen::Height() { return TerminalSize().ws_row; }

void Screen::Draw(const Report& report) {
  const winsize size = TerminalSize();
  const std::vector<std::string> lines = absl::StrSplit(report.text(), '\n');
  std::string frame;
  for (std::size_t row = 0; row < size.ws_row; ++row) {
    frame += "\x1b[" + std::to_string(row + 1) + ";1H\x1b[K";
    if (row >= lines.size()) continue;
    const bool fits = CountCharacters(lines[row]) <= size.ws_col;
    frame += fits ? lines[row] : Shortened(lines[row], std::max(size.ws_col - 3, 1));
  }
  WriteToScreen(frame);
}

Screen::Event Screen::Wait(std::chrono::steady_clock::time_point until) {
  // SIGWINCH might go to one of gRPC's threads, so the size is looked at instead.
  constexpr std::chrono::milliseconds kPollInterval{200};
  const winsize before = TerminalSize();
  do {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(until - std::chrono::steady_clock::now());
    pollfd keyboard = {.fd = has_keyboard_ ? STDIN_FILENO : -1, .events = POLLIN};
    if (::poll(&keyboard, 1, static_cast<int>(std::clamp(left, {}, kPollInterval).count())) > 0) {
      char key = 0;
      has_keyboard_ = ::read(STDIN_FILENO, &key, 1) == 1;
      if (key == 'q' || key == 'Q') return Event::kQuit;
    }
    const winsize now = TerminalSize();
    if (now.ws_row != before.ws_row || now.ws_col != before.ws_col) return Event::kRedraw;
  } while (std::chrono::steady_clock::now() < until);
  return Event::kTimeIsUp;
}

}  // namespace escrow::ctl
