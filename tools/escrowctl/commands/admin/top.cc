// escrowctl top: the broker, live.
#include <algorithm>
#include <cmath>
#include <thread>

#include "absl/strings/str_format.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/commands/admin/overview.h"
#include "tools/escrowctl/commands/nouns.h"
#include "tools/escrowctl/render/screen.h"

namespace escrow::ctl {
namespace {

struct TopArgs {
  std::chrono::milliseconds interval = std::chrono::seconds(1);
  std::optional<std::uint64_t> count;
};

// Null if the broker has restarted in between, and so has begun to count anew.
Json RatesBetween(const Json& before, const Json& now) {
  if (before.is_null() || before.at("serving_since_at_ms") != now.at("serving_since_at_ms")) {
    return nullptr;
  }
  const double seconds =
      (now.at("now_ms").get<double>() - before.at("now_ms").get<double>()) / 1000;
  if (seconds <= 0) return nullptr;
  Json rates;
  for (const auto& counter : now.at("counters").items()) {
    const auto earlier = before.at("counters").at(counter.key()).get<double>();
    rates[counter.key()] =
        std::round((counter.value().get<double>() - earlier) / seconds * 10) / 10;
  }
  return rates;
}

// Replaces `sample` by the next one, or leaves it as it is.
absl::Status TakeSample(Client& client, Json& sample) {
  ESCROW_ASSIGN_OR_RETURN(const Overview overview, FetchOverview(client));
  Json next = ToJson(overview);
  next["per_second"] = RatesBetween(sample, next);
  sample = std::move(next);
  return absl::OkStatus();
}

std::string AsRate(const Json& per_second) {
  const auto rate = per_second.get<double>();
  return absl::StrFormat("%.*f", rate > 0 && rate < 10 ? 1 : 0, rate);
}

void DescribeSample(const Json& sample, std::size_t rows, Report& report) {
  const Json& storage = sample.at("storage");
  const Json& oldest = sample.at("oldest_age_ms");
  const auto up_ms = sample.at("now_ms").get<std::int64_t>() -
                     sample.at("serving_since_at_ms").get<std::int64_t>();
  report.Line(absl::StrCat(AsTime(sample.at("now_ms")), "  up ", AsAge(up_ms), "  log ",
                           AsSize(storage.at("log_bytes")), "  free ",
                           AsSize(storage.at("free_bytes"))));
  report.Line(absl::StrCat("Undecided ", AsText(sample.at("undecided")), "  oldest ",
                           oldest.is_null() ? "-" : AsAge(oldest), "  parked ",
                           AsText(sample.at("parked")), "  largest lag ",
                           AsText(sample.at("largest_lag")), "  dead letters ",
                           AsText(sample.at("dead_letters"))));
  Json rates = sample.at("per_second");
  rates["unit"] = "per s";
  report.Line().Table(Json::array({rates}), {{"", "unit"},
                                             {"BEGUN", "begun", AsRate},
                                             {"COMMITTED", "committed", AsRate},
                                             {"ROLLED BACK", "rolled_back", AsRate},
                                             {"CHECKS", "checks", AsRate},
                                             {"SENT", "sent", AsRate},
                                             {"DELIVERED", "delivered", AsRate},
                                             {"ACKED", "acked", AsRate}});
  DescribeOverview(sample, rows, report);
}

// With as many rows of each table as there is room for.
Report FitToScreen(const Json& sample, const absl::Status& contact) {
  const std::size_t height = Screen::Height();
  for (std::size_t rows = std::min<std::size_t>(height, 40);; --rows) {
    Report report;
    if (contact.ok()) {
      report.Line("escrowctl top; q quits");
    } else {
      report.Line("NO CONTACT, still trying; q quits. The figures below are old.")
          .Line(std::string(contact.message()));
    }
    DescribeSample(sample, rows, report);
    if (rows == 1 || std::cmp_less_equal(std::ranges::count(report.text(), '\n'), height))
      return report;
  }
}

absl::Status WatchOnScreen(Context& context, const TopArgs& args, Json sample) {
  Screen screen;
  absl::Status contact;
  while (true) {
    const auto next = std::chrono::steady_clock::now() + args.interval;
    Screen::Event event = Screen::Event::kRedraw;
    while (event == Screen::Event::kRedraw) {
      Screen::Draw(FitToScreen(sample, contact));
      event = screen.Wait(next);
    }
    if (event == Screen::Event::kQuit) return absl::OkStatus();
    contact = TakeSample(context.client, sample);
  }
}

absl::Status PrintSamples(Context& context, const TopArgs& args, Json sample) {
  constexpr std::size_t kRowsPrinted = 10;
  const std::uint64_t count = args.count.value_or(1);
  for (std::uint64_t printed = 0; count == 0 || printed < count; ++printed) {
    std::this_thread::sleep_for(args.interval);
    ESCROW_RETURN_IF_ERROR(TakeSample(context.client, sample));
    Report report;
    if (printed > 0) report.Line();
    DescribeSample(sample, kRowsPrinted, report);
    ESCROW_RETURN_IF_ERROR(context.output.json() ? PrintJsonLine(sample)
                                                 : context.output.Print(sample, report));
  }
  return absl::OkStatus();
}

absl::Status Top(Context& context, const TopArgs& args) {
  Json sample;
  ESCROW_RETURN_IF_ERROR(TakeSample(context.client, sample));
  const bool live = Screen::IsAvailable() && !context.output.json() && !args.count;
  return (live ? WatchOnScreen : PrintSamples)(context, args, std::move(sample));
}

}  // namespace

void AddTop(Command& program) {
  Command& verb = program.Add("top", "Watch rates, waiting transactions and lag, live", R"(
On a terminal it fills the screen until q or Ctrl-C, and waits for a broker that goes away.
Elsewhere, or with --json or --count, it prints a sample after each interval: one, unless --count
says otherwise. In JSON each is a line. SENT counts the messages of plain sends.

Examples:
  escrowctl top
  escrowctl top --interval 10s --count 0 --json >> samples.jsonl)");
  TopArgs& args = verb.Runs(Top);
  verb.Duration("--interval", args.interval, "The time between samples",
                std::chrono::milliseconds(100), std::chrono::hours(1));
  verb.OptionalNumber("--count", args.count, "Print this many samples; 0 for no end");
}

}  // namespace escrow::ctl
