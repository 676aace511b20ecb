#include "metrics/tensorboard_log.hpp"

#include <cmath>

#include "base/clock.hpp"
#include "base/log.hpp"
#include "base/phase.hpp"
#include "base/text.hpp"
#include "metrics/event_file.hpp"
#include "metrics/metrics_log.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

constexpr std::string_view kEventsPrefix = "events.out.tfevents.";

/// Empty for a field that is not shown.
std::string tag_of(const std::string& event, const std::string& field) {
  if (event == "step") {
    if (field == "loss") return "training_loss";
    if (field == "lr") return "learning_rate";
    if (field.starts_with("train_")) return "training_" + field.substr(6);
    if (field == "perplexity") return "training_perplexity";
    const bool is_kept = field.ends_with("_per_sec") || field == "tokens" || field == "grad_norm" ||
                         field == "loss_scale";
    return is_kept ? field : "";
  }
  if (event == "log") return field == "event" || field == "step" || field == "seq" ? "" : field;
  if ((event != "epoch" && event != "validation") || field.ends_with("_examples")) return "";
  if (field.starts_with("val_")) return "validation_" + field.substr(4);
  return field.starts_with("train_") ? "epoch/training_" + field.substr(6) : "";
}

struct Point {
  int64_t step;
  event_file::Scalars values;
};

Point point_of(const Json& record) {
  Point point{field_of<int64_t>(record, "step"), {}};
  const auto event = field_of<std::string>(record, "event");
  for (const auto& item : record.items()) {
    const std::string tag = tag_of(event, item.key());
    if (!tag.empty())
      point.values.emplace_back(tag, item.value().is_number() ? item.value().get<double>() : NAN);
  }
  return point;
}

/// From the byte `from` on. Records of progress have no time, so they are spread evenly between
/// those that have.
void copy_history(const ReadableFile& metrics, WritableFile& events, int64_t from) {
  constexpr size_t kMostWaiting = 100'000;
  constexpr size_t kWriteAt = size_t{1} << 18U;
  std::vector<Point> waiting;
  std::string bytes;
  double since = 0;
  // A loader keeps what earlier files have up to this step.
  std::optional<int64_t> kept_until;
  const auto place_until = [&](double time) {
    for (size_t i = 0; i < waiting.size(); ++i) {
      const double share = static_cast<double>(i + 1) / static_cast<double>(waiting.size());
      bytes +=
          event_file::scalars(std::lerp(since, time, share), waiting[i].step, waiting[i].values);
      if (bytes.size() >= kWriteAt) events.append(bytes_of(std::exchange(bytes, {})));
    }
    waiting.clear();
    note_progress();
  };
  const auto copy = [&](const Json& record) {
    const auto step = field_of<int64_t>(record, "step");
    if (!kept_until && (from == 0 || record.contains("seq"))) {
      const bool goes_on =
          from > 0 || (field_of<std::string>(record, "event") == "start" && step > 0);
      kept_until = goes_on ? step : -1;
      since = from > 0 ? unix_time() : 0;
      bytes = event_file::opening(unix_time(), *kept_until + 1);
    }
    if (!kept_until || (from > 0 && step <= *kept_until)) return;
    if (Point point = point_of(record); !point.values.empty()) waiting.push_back(std::move(point));
    if (waiting.size() >= kMostWaiting) place_until(since);
    if (const auto time = field_of<double>(record, "time"); time > 0) {
      since = std::min(since, time);
      place_until(field_of<std::string>(record, "event") == "start" ? since : time);
      since = time;
    }
  };
  for_each_late_record(metrics, from, copy);
  place_until(since);
  events.append(bytes_of(bytes));
}

}  // namespace

TensorBoardLog::TensorBoardLog(FileSystem& files, const Path& run_directory, const Path& log_dir,
                               bool keeps_earlier) {
  // Other runs may use the same --log-dir, and keep their files.
  const std::string ending =
      log_dir.empty() ? ".stint"
                      : fmt::format(".stint-{:.8}", checksum_of(bytes_of(run_directory.string())));
  try {
    const Path folder = log_dir.empty() ? run_directory / "tensorboard" : log_dir;
    for (const std::string& name :
         keeps_earlier ? files.list(folder) : std::vector<std::string>()) {
      if (name.starts_with(kEventsPrefix) && name.ends_with(ending))
        files.rename(folder / name, folder / (name + ".kept"));
    }
    with_retries([&] { replace_file(files, folder, ending, run_directory / kMetricsFile); });
  } catch (const Error& error) {
    give_up(error);
  }
}

void TensorBoardLog::replace_file(FileSystem& files, const Path& folder, const std::string& ending,
                                  const Path& metrics) {
  files.make_directories(folder);
  std::vector<std::string> earlier = files.list(folder);
  std::erase_if(earlier, [&](const std::string& name) {
    return !name.starts_with(kEventsPrefix) ||
           !(name.ends_with(ending) || name.ends_with(ending + ".kept"));
  });
  // Loaders read files in the order of their names, and the last node's clock may have been ahead.
  auto number = static_cast<int64_t>(unix_time());
  for (const std::string& name : earlier)
    number = std::max(number, parse_integer(split(name, '.').at(3)).value_or(0) + 1);

  const Path draft = folder / (".draft" + ending);
  file_ = files.create(draft);
  // A long history would take seconds. The earlier files have it, but for what a kill may have
  // cost.
  constexpr int64_t kLateBytes = 4 << 20;
  const auto records = files.open(metrics);
  const bool adds =
      records->size() > kLateBytes && std::ranges::any_of(earlier, [&](const auto& name) {
        return files.open(folder / name)->size() > 0;
      });
  copy_history(*records, *file_, adds ? records->size() - kLateBytes : 0);
  files.rename(draft, folder / fmt::format("{}{:010}{}", kEventsPrefix, number, ending));
  // A loader that is watching would wait for ever for a file that is gone.
  for (const std::string& name : earlier) {
    if (adds || !name.ends_with(ending) || files.open(folder / name)->size() == 0) continue;
    files.create(draft);
    files.rename(draft, folder / name);
  }
}

void TensorBoardLog::add(const Json& record) {
  const Point point = point_of(record);
  if (!file_ || point.values.empty()) return;
  try {
    file_->append(bytes_of(event_file::scalars(unix_time(), point.step, point.values)));
  } catch (const Error& error) {
    give_up(error);
  }
}

void TensorBoardLog::give_up(const std::exception& error) {
  file_.reset();
  log::warn("TensorBoard gets no more until the next launch: {}", error.what());
}

}  // namespace stint
