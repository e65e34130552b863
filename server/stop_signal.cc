#include "server/stop_signal.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>

namespace opwelld {

StopSignal::StopSignal() : failed_(eventfd(0, EFD_CLOEXEC)) {
  // A log whose reader has gone must not end the daemon.
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t stopping;
  sigemptyset(&stopping);
  sigaddset(&stopping, SIGTERM);
  sigaddset(&stopping, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stopping, nullptr);
  signals_ = opwell::UniqueFd(signalfd(-1, &stopping, SFD_CLOEXEC));
}

void StopSignal::Fail(const absl::Status& why) {
  const std::scoped_lock lock(mutex_);
  failure_.Update(why);
  eventfd_write(failed_.get(), 1);
}

absl::Status StopSignal::Wait(bool watch_stdin) {
  std::array<pollfd, 3> polled = {{{signals_.get(), POLLIN},
                                   {failed_.get(), POLLIN},
                                   {watch_stdin ? STDIN_FILENO : -1, POLLIN}}};
  std::array<char, 256> ignored{};
  while (true) {
    if (poll(polled.data(), polled.size(), -1) < 0) continue;
    if (polled[0].revents != 0 || polled[1].revents != 0) break;
    if (read(STDIN_FILENO, ignored.data(), ignored.size()) <= 0) break;
  }
  const std::scoped_lock lock(mutex_);
  return failure_;
}

}  // namespace opwelld
