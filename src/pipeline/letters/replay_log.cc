#include "pipeline/letters/replay_log.h"

#include <algorithm>
#include <utility>

#include "maintain/cleanup/thinning.h"
#include "source/stored_state.h"

namespace calve::pipeline {
namespace {

constexpr std::string_view replay_kind = "replay";

ReplayLog::Round read_round(const codec::Json& json) {
  ReplayLog::Round round{.epoch = json.at("epoch").as_long(),
                         .until_ms = json.find_long("until").value_or(0)};
  for (const codec::Json& id : json.items_of("ids")) round.ids.emplace_back(id.as_text());
  for (const codec::Json& each : json.items_of("mended")) {
    round.mended.push_back(
        {cat(each.at("key").as_text()),
         {each.at("number").as_long(), cat(each.at("file").as_text()), each.at("line").as_long(),
          each.at("offset").as_long(), each.at("time").as_long()},
         each.at("removes").as_bool(),
         each.at("partial").as_bool()});
  }
  return round;
}

void write_round(codec::JsonWriter& out, const ReplayLog::Round& round) {
  out.begin_object().member("epoch", round.epoch).member("until", round.until_ms).key("ids").begin_array();
  for (const std::string& id : round.ids) out.text(id);
  out.end_array().key("mended").begin_array();
  for (const auto& [key, place, removes, is_partial] : round.mended) {
    out.begin_object()
        .member("key", key)
        .member("number", place.file_number)
        .member("file", place.file_number < 0 ? place.file : "");
    out.member("line", place.line).member("offset", place.offset).member("time", place.time_ms);
    out.key("removes").boolean(removes).key("partial").boolean(is_partial).end_object();
  }
  out.end_array().end_object();
}

}  // namespace

std::string replay_stream_id(const TableConfig& config) { return config.pipeline + "#replay"; }

ReplayLog::ReplayLog(const TableConfig& config, const plan::TableView& table)
    : config_(config),
      stored_(commit::find_position(table, config.branch, replay_stream_id(config))),
      restarts_(stored_restarts(config, *table.metadata)) {
  if (!stored_.latest) return;
  // Where expiry hides how far a rollback went, a letter that may still be in the table must not come twice.
  const std::int64_t last = stored_.rolled_back
                                ? std::max(stored_.epoch_on_branch, stored_.epoch_at_most).value_or(-1)
                                : stored_.latest->epoch;
  source::read_state(stored_.latest->state, replay_kind, [&](const codec::Json& json) {
    for (const codec::Json& each : json.items_of("rounds")) rounds_.push_back(read_round(each));
  });
  std::erase_if(rounds_, [&](const Round& round) { return round.epoch > last; });
  for (const Round& round : rounds_) {
    ids_.insert_range(round.ids);
    until_ms_ = std::max(until_ms_, round.until_ms);
  }
}

std::vector<ReplayLog::Mended> ReplayLog::mended() const {
  std::vector<Mended> all;
  for (const Round& round : rounds_) all.append_range(round.mended);
  return all;
}

commit::Change ReplayLog::with(Round round) const {
  round.epoch = stored_.latest ? stored_.latest->epoch + 1 : 0;
  codec::JsonWriter json;
  json.begin_object().key("rounds").begin_array();
  for (const Round& each : rounds_) write_round(json, each);
  write_round(json, round);
  commit::Change change;
  change.position = {replay_stream_id(config_), round.epoch,
                     source::write_state(replay_kind, json.end_array().end_object().finish())};
  change.exclusive = true;
  change.known_rollback = stored_.rollback();
  change.snapshot_properties.emplace(maintain::pipeline_key, config_.pipeline);
  return change;
}

}  // namespace calve::pipeline
