#include "broker/api/rocketmq/remoting/net/poller.h"

#include <glog/logging.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>

namespace escrow::api::rocketmq::remoting {
namespace {

constexpr int kEventsPerPoll = 256;

bool Control(int set, int operation, int descriptor, std::uint32_t events, std::uint64_t id) {
  epoll_event event{.events = events, .data = {.u64 = id}};
  return ::epoll_ctl(set, operation, descriptor, &event) == 0;
}

}  // namespace

Poller::Poller(std::function<void()> wake)
    : sockets_(::epoll_create1(EPOLL_CLOEXEC)),
      outer_(::epoll_create1(EPOLL_CLOEXEC)),
      stop_(::eventfd(0, EFD_CLOEXEC)) {
  PCHECK(Control(outer_, EPOLL_CTL_ADD, stop_, EPOLLIN, stop_) &&
         Control(outer_, EPOLL_CTL_ADD, sockets_, EPOLLIN | EPOLLONESHOT, sockets_));
  thread_ = std::thread([this, wake = std::move(wake)] {
    ::pthread_setname_np(::pthread_self(), "escrow-poller");
    for (epoll_event event{};;) {
      if (::epoll_wait(outer_, &event, 1, /*timeout=*/-1) != 1) continue;
      if (event.data.u64 == static_cast<std::uint64_t>(stop_)) return;
      wake();
    }
  });
}

Poller::~Poller() {
  ::eventfd_write(stop_, 1);
  thread_.join();
  for (const int descriptor : {sockets_, outer_, stop_}) ::close(descriptor);
}

bool Poller::Watch(int socket, std::uint64_t id) const {
  return Control(sockets_, EPOLL_CTL_ADD, socket, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, id);
}

void Poller::Poll(absl::FunctionRef<void(std::uint64_t, bool)> on_ready) const {
  std::array<epoll_event, kEventsPerPoll> events;  // NOLINT(*-member-init)
  const int count = ::epoll_wait(sockets_, events.data(), kEventsPerPoll, /*timeout=*/0);
  for (int i = 0; i < count; ++i) {
    on_ready(events[i].data.u64, (events[i].events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0);
  }
  PCHECK(Control(outer_, EPOLL_CTL_MOD, sockets_, EPOLLIN | EPOLLONESHOT, sockets_));
}

}  // namespace escrow::api::rocketmq::remoting
