#include "tools/escrowctl/commands/messages/send_events.h"

#include <span>
#include <thread>

#include "common/request_checks.h"
#include "tools/escrowctl/cli/failure.h"

namespace escrow::ctl {

absl::StatusOr<v1::SendResponse> SendWithRetries(Client& client, const v1::SendRequest& request,
                                                 const std::string& remedy) {
  constexpr std::chrono::milliseconds kPause(100);
  constexpr int kMostTries = 600;
  for (int tries = 1;; ++tries) {
    auto sent = client.Change(&Broker::Send, request, remedy);
    if (RefusalCode(sent.status()) != v1::Error::RETRY_LATER || tries == kMostTries) return sent;
    std::this_thread::sleep_for(kPause);
  }
}

absl::Status SendEvents(Context& context, const std::string& topic, const EventFile& file) {
  const std::size_t total = file.messages.size();
  Json duplicates = Json::array();
  for (std::size_t done = 0; done < total;) {
    const auto rest = std::span(file.messages).subspan(done);
    const auto batch = rest.first(request_limits::CountFitting(rest));
    v1::SendRequest request;
    request.mutable_messages()->Add(batch.begin(), batch.end());
    const auto sent =
        SendWithRetries(context.client, request,
                        "It is safe to repeat the command within the broker's --dedup-window.");
    if (!sent.ok()) {
      return Prefixed(sent.status(), "stopped at line ", file.lines[done], ", after ", done, " of ",
                      total, " events");
    }
    for (std::size_t i = 0; i < batch.size(); ++i, ++done) {
      if (!sent->placements().at(static_cast<int>(i)).duplicate()) continue;
      const v1::Event& event = batch[i].event();
      duplicates.push_back(
          {{"line", file.lines[done]}, {"source", event.source()}, {"id", event.id()}});
    }
  }

  const std::size_t taken = total - duplicates.size();
  Report report;
  report.Line(absl::StrCat("Sent ", taken, " of ", total, " events to ", topic, "."));
  if (!duplicates.empty()) {
    report.Line("The broker had seen these before, and dropped them as duplicates:");
    report.Table(duplicates, {{"LINE", "line"}, {"SOURCE", "source"}, {"ID", "id"}});
  }
  return context.output.Print({{"topic", topic}, {"sent", taken}, {"duplicates", duplicates}},
                              report);
}

}  // namespace escrow::ctl
