#include "ingest/pipeline/feed_source.h"

#include <arrow/record_batch.h>

#include "base/system.h"
#include "codec/schema_json.h"
#include "ingest/pipeline/held_events.h"
#include "ingest/pipeline/shaper.h"
#include "ingest/pipeline/stream_state.h"

namespace calve::ingest {
namespace {

constexpr std::string_view feed_state_kind = "feed";

class FeedSource final : public EventSource {
 public:
  FeedSource(input::FeedConfig config, Shaper shaper, const SourceStart& start, const Link& link)
      : config_(std::move(config)),
        shaper_(std::move(shaper)),
        link_(link),
        backoff_(config_.name, link),
        watch_(start.watch),
        held_(link.resources) {
    if (start.rewind_to) {
      if (!start.rewind_to->empty()) position_ = *start.rewind_to;
    } else if (start.state) {
      read_state(*start.state, feed_state_kind, [&](const codec::Json& state) {
        position_ = state.find_text("position");
        if (const auto columns = state.find("columns")) {
          given_columns_ = std::make_shared<const Schema>(codec::read_schema(*columns));
        }
      });
    }
    reported_ = position_;
  }

  Pulled pull(std::int64_t max_events) override {
    if (!watch_ && has_caught_up_) return {.idle = true, .caught_up = true};
    try {
      if (!next_ && !fetch(max_events)) return {.idle = watch_};
      if (held_.empty()) {
        prepare(*next_);
        if (std::exchange(announced_, shaper_.schema()) != shaper_.schema()) return {.schema = announced_};
      }
      return take(*std::exchange(next_, std::nullopt));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::bad_input) throw;
      throw SourceHalted(error.what());
    }
  }

  SourcePosition position() override {
    reported_ = position_;
    reported_ms_ = steady_ms();
    codec::JsonWriter state;
    state.begin_object();
    if (position_) state.member("position", *position_);
    if (given_columns_) codec::write_schema(state.key("columns"), *given_columns_);
    return {.state = write_state(feed_state_kind, state.end_object().finish()),
            .cursor = position_.value_or("")};
  }

  bool has_news() override { return position_ != reported_; }
  void committed(const SourcePosition& /*position*/) override {}
  void mark_end() override { mark_ms_ = now_ms(); }

 private:
  /// False while the source is down.
  bool fetch(std::int64_t max_events) {
    if (backoff_.wait()) return false;
    try {
      if (!feed_) {
        feed_ = config_.open({position_, shaper_.key_sources(), link_.resources});
      }
      next_ = feed_->pull(max_events);
    } catch (const input::SourceDown& cause) {
      feed_.reset();
      std::ignore = held_.release();
      held_bytes_read_ = 0;
      backoff_.failed(cause);
      return false;
    }
    backoff_.succeeded();
    return true;
  }

  /// Between transactions, which is where the table's schema may change.
  void prepare(const input::Changes& changes) {
    if (!changes.rows && (!changes.schema || changes.schema == followed_)) return;
    if (changes.schema == followed_) return shaper_.refresh(schema_patience_ms);
    // Columns that the user has just dropped from the table must not be added again for no rows.
    if (!changes.rows && given_columns_ && given_columns_->fields == changes.schema->fields) return;
    shaper_.refresh();
    shaper_.follow(config_.name, given_columns_.get(), *changes.schema);
    followed_ = changes.schema;
  }

  Pulled take(const input::Changes& changes) {
    if (changes.rows && changes.rows->num_rows() > 0) {
      if (changes.schema != followed_) fail(config_.name, " has changed its columns inside a transaction");
      for (data::Batch& events : shaper_.convert(config_.name, changes.rows)) held_.add(std::move(events));
      held_bytes_read_ += std::max<std::int64_t>(changes.bytes_read, 1);
    }
    if (changes.source_time_ms > 0) link_.health->read_up_to_ms = changes.source_time_ms;
    if (!changes.position) return {};

    position_ = changes.position;
    if (followed_) given_columns_ = followed_;
    if (changes.caught_up) link_.health->read_up_to_ms = 0;
    // A busy source may never be drained, and yet get past the mark.
    const bool is_past_mark = has_caught_up_ && changes.source_time_ms > mark_ms_;
    has_caught_up_ |= changes.caught_up;
    Pulled pulled{.schema = announced_,
                  .bytes_held = held_.size_bytes(),
                  .bytes_read = std::exchange(held_bytes_read_, 0),
                  .truncates = changes.truncates,
                  .idle = changes.caught_up,
                  .caught_up = changes.caught_up || is_past_mark};
    pulled.events = held_.release();
    if (!pulled.events.empty()) pulled.source_time_ms = changes.source_time_ms;
    // Other tables' changes move the position too, and the source drops its old logs in the end.
    pulled.ends_checkpoint =
        pulled.bytes_read == 0 && has_news() && steady_ms() - reported_ms_ > quiet_commit_ms;
    return pulled;
  }

  const input::FeedConfig config_;
  Shaper shaper_;
  const Link link_;
  Backoff backoff_;
  const bool watch_;
  std::unique_ptr<input::ChangeFeed> feed_;
  std::optional<input::Changes> next_;  ///< Fetched, and waiting for its schema to be announced.
  HeldEvents held_;                     ///< Of a transaction that has not ended.
  std::int64_t held_bytes_read_ = 0;
  std::shared_ptr<const Schema> announced_;      ///< Of the table.
  std::shared_ptr<const Schema> followed_;       ///< Of the source, like the next.
  std::shared_ptr<const Schema> given_columns_;  ///< At `position_`.
  std::optional<std::string> position_;
  std::optional<std::string> reported_;
  std::int64_t reported_ms_ = steady_ms();
  std::int64_t mark_ms_ = INT64_MAX;
  bool has_caught_up_ = false;
};

}  // namespace

StreamConfig stream_of(input::FeedConfig feed) {
  StreamConfig stream{.name = feed.name, .is_table = true};
  stream.describe = [feed](const Link& link) {
    return Backoff(feed.name, link).persist([&] {
      return feed.open({.resources = link.resources})->definition();
    });
  };
  stream.open = [feed = std::move(feed)](Shaper shaper, const SourceStart& start, const Link& link) {
    return std::make_unique<FeedSource>(feed, std::move(shaper), start, link);
  };
  return stream;
}

}  // namespace calve::ingest
