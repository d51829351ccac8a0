#include "tools/escrowctl/send_events.h"

#include <span>

#include "tools/escrowctl/events/message_limits.h"
#include "tools/escrowctl/failure.h"

namespace escrow::ctl {

absl::Status SendEvents(Context& context, const std::string& topic, const EventFile& file) {
  const std::size_t total = file.messages.size();
  Json duplicates = Json::array();
  for (std::size_t done = 0; done < total;) {
    const auto rest = std::span(file.messages).subspan(done);
    const auto batch = rest.first(CountForOneSend(rest));
    v1::SendRequest request;
    request.mutable_messages()->Add(batch.begin(), batch.end());
    const auto sent = context.client.Change(
        &Broker::Send, request,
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
