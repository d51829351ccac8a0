#include "tools/bench/compare/output/chart.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "tools/bench/compare/output/tables.h"

namespace escrow::bench {
namespace {

// Panels stand in two columns. All in pixels.
constexpr std::size_t kPanelWidth = 460;
constexpr std::size_t kNameWidth = 184;
constexpr double kLongestBar = 190;
constexpr std::size_t kLineHeight = 20;

const char* ColourOf(const Contender::Label& contender) {
  if (contender.name == "escrow" || contender.name == "unawaited") return "#2f81f7";
  return contender.name == "rocketmq" ? "#6cb0f5" : "#d9822b";
}

// `scale` is in pixels for each transaction a second. A bar that does not fit ends in a point.
std::string Bar(const Contender::Label& contender, const Spread& rate, double scale) {
  const std::string paint =
      contender.is_limit ? "fill-opacity='0.4'" : absl::StrFormat("fill='%s'", ColourOf(contender));
  const double end = std::min(rate.most * scale, kLongestBar);
  const std::string shape =
      rate.median * scale > kLongestBar
          ? absl::StrFormat("<path d='M0 -11H%.0fl10 7l-10 7H0z' %s/>", kLongestBar - 10, paint)
          : absl::StrFormat(
                "<rect y='-11' width='%.1f' height='14' %s/>"
                "<path d='M%.1f -4H%.1f' stroke='currentColor' stroke-width='2'/>",
                std::max(1.0, rate.median * scale), paint, rate.least * scale, end);
  return absl::StrFormat("<text x='-8' text-anchor='end'>%s</text>%s<text x='%.1f'>%s</text>",
                         contender.title, shape, end + 6, Rounded(rate.median));
}

// The texts are the program's own, and have no character that XML reserves.
std::string Panel(const Comparison& comparison, const Workload& workload) {
  std::vector<std::pair<Contender::Label, Spread>> bars;
  // The limits would dwarf the servers, so they set the scale only if they are alone.
  double most = 0;
  for (const Contender::Label& contender : comparison.contenders) {
    if (const std::optional<Spread> rate = comparison.RateOf(workload, contender.name)) {
      bars.emplace_back(contender, *rate);
      if (!contender.is_limit || bars.front().first.is_limit) most = std::max(most, rate->most);
    }
  }
  std::string svg =
      absl::StrFormat("<text font-size='14' font-weight='bold'>%s</text>\n", workload.title);
  std::size_t y = 0;
  for (const auto& [contender, rate] : bars) {
    y += kLineHeight;
    absl::StrAppendFormat(&svg, "<g transform='translate(%d %d)'>%s</g>\n", kNameWidth, y,
                          Bar(contender, rate, 0.85 * kLongestBar / most));
  }
  return svg;
}

}  // namespace

std::string Chart(const Comparison& comparison) {
  constexpr const char* kCaption =
      "Transactions per second: median and range. Each panel has its own scale, and a pointed bar "
      "goes beyond it.";
  const std::size_t panel_height = (comparison.contenders.size() + 2) * kLineHeight;
  std::string panels;
  std::size_t count = 0;
  for (const Workload& workload : comparison.workloads) {
    if (workload.rate > 0) continue;
    absl::StrAppendFormat(&panels, "<g transform='translate(%d %d)'>\n%s</g>\n",
                          8 + count % 2 * kPanelWidth, 52 + count / 2 * panel_height,
                          Panel(comparison, workload));
    ++count;
  }
  return absl::StrFormat(
      "<svg xmlns='http://www.w3.org/2000/svg' width='%1$d' height='%2$d' viewBox='0 0 %1$d %2$d' "
      "role='img' font-family='sans-serif' font-size='12' color='#757d88' fill='currentColor'>\n"
      "<title>%3$s</title>\n<text x='8' y='20'>%3$s</text>\n%4$s</svg>\n",
      2 * kPanelWidth + 8, 32 + (count + 1) / 2 * panel_height, kCaption, panels);
}

}  // namespace escrow::bench
