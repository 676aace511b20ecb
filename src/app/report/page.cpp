#include <set>

#include "app/report/charts.hpp"
#include "app/report/run_story.hpp"
#include "base/text.hpp"
#include "base/time_spent.hpp"
#include "run/options.hpp"

namespace stint {
namespace {

using Stories = std::span<const RunStory>;

constexpr std::string_view kPageStart = "<!doctype html>\n<!-- stint report -->\n";
constexpr std::string_view kStyle =
#include "page.css.inc"
    ;
constexpr std::string_view kScript =
#include "page.js.inc"
    ;
/// As many as the style has colours.
constexpr size_t kMostDrawn = 10;

double sum_over_launches(Stories stories, const std::function<double(const LaunchStory&)>& part) {
  double sum = 0;
  for (const RunStory& story : stories) {
    for (const LaunchStory& launch : story.launches) sum += part(launch);
  }
  return sum;
}

std::string share_text(std::optional<double> share) {
  return share ? fmt::format("{:.0f}%", 100 * *share) : "–";
}

Html cards(Stories stories) {
  const auto card = [](const std::string& label, const std::string& value) {
    return html("<div><strong>{}</strong>{}</div>", value, label);
  };
  const RunStatus& best = stories.front().status;
  double kept = 0;
  double allocated = 0;
  for (const RunStory& story : stories) {
    kept += story.status.goodput.value_or(0) * story.status.allocated_seconds;
    allocated += story.status.allocated_seconds;
  }
  const auto finished = std::ranges::count(
      stories, "finished", [](const RunStory& story) { return story.status.state; });
  const std::string epoch = best.epoch > 0 ? fmt::format(", epoch {}", best.epoch) : "";
  Html row = stories.size() == 1
                 ? card(fmt::format("at step {}{}", best.step, epoch), best.state)
                 : card("runs finished", fmt::format("{} of {}", finished, stories.size()));
  if (best.best_value)
    row += card("best " + best.best_metric, fmt::format("{:.4g}", *best.best_value));
  if (stories.size() == 1 && best.tokens) {
    row += card("tokens", rounded_count_text(static_cast<double>(*best.tokens)));
    if (best.tokens_per_sec) row += card("tokens/s", rounded_count_text(*best.tokens_per_sec));
    if (best.perplexity) row += card("perplexity", fmt::format("{:.4g}", *best.perplexity));
  }
  const auto launches = sum_over_launches(stories, [](const auto&) { return 1; });
  row += card(launches == 1 ? "launch" : "launches", fmt::format("{}", launches));
  row += card("training that was kept", rounded_duration_text(kept));
  row += card("work that was lost",
              rounded_duration_text(sum_over_launches(stories, &LaunchStory::lost)));
  if (allocated > 0) row += card("goodput: kept over allocated time", share_text(kept / allocated));
  return html(R"(<section class="cards">{}</section>)", row);
}

std::string setting_in(const RunStory& story, const std::string& name) {
  const Json value = story.settings.value(name, Json());
  if (!value.is_structured()) return value.is_null() ? "" : setting_text(value);
  // YAML's scalars are all text.
  std::string text = json_text(value);
  std::erase(text, '"');
  return text;
}

/// In the order of the flags.
std::vector<std::string> settings_that(bool differ, Stories stories) {
  std::vector<std::string> names;
  for (const Option& option : train_options()) {
    std::set<std::string> values;
    for (const RunStory& story : stories) {
      if (!story.settings.empty()) values.insert(setting_in(story, option.name));
    }
    if (option.name == "run-dir" || option.name == "log-dir" || values.empty() ||
        values == std::set{std::string()})
      continue;
    if (differ == (values.size() > 1)) names.push_back(option.name);
  }
  return names;
}

Html ranking(Stories stories) {
  const std::vector<std::string> names = settings_that(/*differ=*/true, stories);
  Html rows = html("<tr><th>#<th>Run");
  for (const std::string& name : names) rows += html("<th>{}", name);
  const bool has_tokens = stories.front().status.tokens.has_value();
  if (has_tokens) rows += html("<th>Tokens");
  rows += html("<th>Best<th>State<th>Step<th>Epoch<th>Restarts<th>Lost work<th>Goodput");
  for (size_t i = 0; i < stories.size(); ++i) {
    const RunStatus& status = stories[i].status;
    rows += html(R"(<tr><td>{}<td><i class="c{}"></i>{})",
                 status.rank ? std::to_string(*status.rank) : "–", std::min(i, kMostDrawn),
                 stories[i].name);
    for (const std::string& name : names) rows += html("<td>{}", setting_in(stories[i], name));
    if (has_tokens)
      rows += html("<td>{}", rounded_count_text(static_cast<double>(status.tokens.value_or(0))));
    rows +=
        html(R"(<td>{} <small>{}</small><td title="{}">{}<td>{}<td>{}<td>{}<td>{}<td>{})",
             status.best_value ? metric_text(*status.best_value) : "–", status.best_metric,
             status.reason, status.state, status.step, status.epoch, status.restarts,
             rounded_duration_text(sum_over_launches(stories.subspan(i, 1), &LaunchStory::lost)),
             share_text(status.goodput));
  }
  return html(R"(<figure class="wide"><table>{}</table></figure>)", rows);
}

Html chart_of(Stories stories, const std::string& title, const std::string& field,
              const std::string& fallback = "") {
  std::vector<ChartLine> lines;
  for (size_t i = 0; i < stories.size(); ++i) {
    const auto curve = stories[i].curves.find(stories[i].curves.contains(field) ? field : fallback);
    if (curve != stories[i].curves.end()) lines.push_back({stories[i].name, i, &curve->second});
  }
  return line_chart(title, lines, lower_is_better(field).value_or(false));
}

Html curves(Stories stories) {
  std::set<std::string> fields;
  for (const RunStory& story : stories) {
    for (const auto& [name, curve] : story.curves) fields.insert(name);
  }
  if (fields.contains("perplexity")) fields.insert("train_perplexity");
  Html charts = chart_of(stories, "Training loss", "loss", "train_loss");
  charts += chart_of(stories, "Validation loss", "val_loss");
  for (const auto& [prefix, side] : {std::pair{"val_", "Validation "}, {"train_", "Training "}}) {
    for (const std::string& field : fields) {
      const std::string metric = field.substr(field.find('_') + 1);
      if (field.starts_with(prefix) && metric != "loss")
        charts += chart_of(stories, side + metric,
                           field == "train_perplexity" ? "perplexity" : field, field);
    }
  }
  charts += chart_of(stories, "Learning rate", "lr");
  charts += stories.front().status.tokens
                ? chart_of(stories, "Tokens per second", "tokens_per_sec")
                : chart_of(stories, "Samples per second", "samples_per_sec");
  return html(R"(<section class="charts">{}</section>)", charts);
}

Html best_by_setting(Stories stories) {
  const RunStatus& best = stories.front().status;
  Html charts;
  for (const std::string& name : settings_that(/*differ=*/true, stories)) {
    std::vector<ChartDot> dots;
    for (size_t i = 0; i < stories.size(); ++i) {
      const RunStatus& own = stories[i].status;
      if (own.best_value && own.best_metric == best.best_metric)
        dots.push_back({stories[i].name, std::min(i, kMostDrawn), setting_in(stories[i], name),
                        *own.best_value});
    }
    charts += setting_chart(fmt::format("Best {} by {}", best.best_metric, name), name, dots,
                            best.lower_is_better);
  }
  return html(R"(<section class="charts">{}</section>)", charts);
}

Html time_use(Stories stories) {
  std::map<std::string, double> seconds;
  double total = 0;
  for (const RunStory& story : stories) {
    for (const auto& [name, part] : story.time_spent) {
      seconds[name] += part;
      total += part;
    }
  }
  if (total <= 0) return {};
  Html bar;
  Html legend;
  for (size_t i = 0; i < kActivityNames.size(); ++i) {
    const double share = seconds[std::string(kActivityNames[i])] / total;
    bar += html(R"(<i class="a{}" style="width:{:.2f}%"></i>)", i, 100 * share);
    legend += html(R"(<i class="a{}"></i>{} {} )", i, kActivityNames[i], share_text(share));
  }
  return html(R"(<figure><figcaption>Where training time went <small>{}</small></figcaption>)"
              R"(<div class="shares">{}</div></figure>)",
              legend, bar);
}

Html shared_settings(Stories stories) {
  Html list;
  const auto source =
      std::ranges::find_if(stories, [](const RunStory& story) { return !story.settings.empty(); });
  for (const std::string& name : settings_that(/*differ=*/false, stories))
    list += html("<div><dt>{}<dd>{}</div>", name, setting_in(*source, name));
  return html("<figure><figcaption>{}</figcaption><dl>{}</dl></figure>",
              stories.size() > 1 ? "Settings that all runs share" : "Settings", list);
}

}  // namespace

std::string report_page(const std::vector<RunStory>& stories) {
  constexpr size_t kMostTimelines = 40;
  const Stories all(stories);
  const RunStatus& first = all.front().status;
  const std::string title = all.size() == 1 ? all.front().name : fmt::format("{} runs", all.size());
  Html body = html("<h1>{} <small>Stint report</small></h1>{}", title, cards(all));
  if (all.size() > 1) body += ranking(all);
  if (all.size() == 1 && first.state != "finished" && !first.reason.empty())
    body += html("<p>{}</p>", first.reason);
  if (all.size() > kMostDrawn) {
    body += html("<p>Curves are drawn for the first {} runs, and launches for the first {}.</p>",
                 kMostDrawn, std::min(all.size(), kMostTimelines));
  }
  body += curves(all.first(std::min(all.size(), kMostDrawn)));
  if (all.size() > 1) body += best_by_setting(all);
  body += timeline(all.first(std::min(all.size(), kMostTimelines)));
  body += time_use(all);
  body += shared_settings(all);
  return html(
             R"({}<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">)"
             R"(<meta http-equiv="Content-Security-Policy" content="default-src 'none'; )"
             R"(style-src 'unsafe-inline'; script-src 'unsafe-inline'">)"
             "<title>{}</title><style>{}</style><main>{}</main>"
             R"(<div id="tip" hidden></div><script>{}</script></html>)"
             "\n",
             Html{std::string(kPageStart)}, title, Html{std::string(kStyle)}, body,
             Html{std::string(kScript)})
      .markup;
}

bool is_report_page(std::string_view text) { return text.starts_with(kPageStart); }

}  // namespace stint
