#include "ingest/kafka/topic_reader.h"

#include <algorithm>

#include "base/system.h"

namespace calve::ingest {
namespace {

using input::kafka::Cluster;
using input::kafka::Message;
using input::kafka::Place;
using input::kafka::Topic;

constexpr std::int64_t survey_every_ms = 2'000;
constexpr std::int64_t group_pause_ms = 2'000;
constexpr int group_last_wait_ms = 5'000;
constexpr std::int64_t max_poll_bytes = 4 << 20;

bool is_recreated(const TopicOffsets& known, const Topic& topic) {
  return (!known.id.empty() && !topic.id.empty() && known.id != topic.id) ||
         (known.id.empty() && topic.partitions < std::ssize(known.next));
}

std::string recreation(const std::string& topic) {
  return cat("topic ", quote(topic),
             " was deleted and created again, so the pipeline's offsets mean nothing");
}

}  // namespace

TopicReader::TopicReader(const KafkaConfig& config, KafkaOffsets offsets, Link link, bool wants_headers)
    : config_(config),
      link_(std::move(link)),
      wants_headers_(wants_headers),
      client_(config.client),
      offsets_(std::move(offsets)) {
  client_.buffer_bytes = link_.resources.memory_bytes;
  client_.should_stop = link_.resources.should_stop;
  tell_group(offsets_);
}

TopicReader::~TopicReader() {
  consumer_.reset();
  try {
    // One commit may be on its way, and then the last one goes.
    for (int round = 0; round < 3 && cluster_; ++round) {
      group_retry_ms_ = 0;
      serve_group(group_last_wait_ms);
    }
  } catch (const std::exception&) {
    return;  // The table has the offsets, and the next start tells the group.
  }
}

std::span<const Message> TopicReader::peek() {
  try {
    if (cluster_) serve_group(0);
    if (!consumer_ || !mark_ || steady_ms() - surveyed_ms_ >= survey_every_ms) survey();
    if (next_ == messages_.list.size()) {
      next_ = 0;
      was_full_ = consumer_->poll(messages_, std::min(max_poll_bytes, link_.resources.memory_bytes / 4));
    }
  } catch (const input::SourceDown&) {
    disconnect();
    throw;
  }
  return std::span(messages_.list).subspan(next_);
}

void TopicReader::advance(std::size_t count) {
  std::int64_t time_ms = 0;
  for (const Message& message : std::span(messages_.list).subspan(next_, count)) {
    std::int64_t& next = *next_of_place_[message.place];
    next = std::max(next, message.offset + (message.is_gap ? 0 : 1));
    if (message.time_ms > 0) time_ms = message.time_ms;
  }
  next_ += count;
  if (time_ms > 0) link_.health->read_up_to_ms = time_ms;
  report_lag();
}

void TopicReader::report_lag() const {
  std::int64_t unread = 0;
  for (std::size_t i = 0; i < ends_.size(); ++i)
    unread += std::max<std::int64_t>(ends_[i] - *next_of_place_[i], 0);
  link_.health->unread_messages = unread;
  if (unread == 0 && is_drained()) link_.health->read_up_to_ms = 0;
}

bool TopicReader::has_reached_mark() const {
  return mark_ && std::ranges::all_of(*mark_, [&](const Place& end) {
           const std::vector<std::int64_t>& next = offsets_.at(end.topic).next;
           return end.partition < std::ssize(next) && next[end.partition] >= end.offset;
         });
}

void TopicReader::disconnect() {
  consumer_.reset();
  cluster_.reset();
  messages_ = {};
  next_ = 0;
  const std::scoped_lock lock(group_mutex_);
  group_is_behind_ = !group_offsets_.empty();
}

std::vector<Place> TopicReader::places_of(const KafkaOffsets& offsets) const {
  std::vector<Place> places;
  for (const auto& [name, topic] : offsets) {
    if (!std::ranges::contains(config_.topics, name)) continue;
    for (int i = 0; i < std::ssize(topic.next); ++i) places.push_back({name, i, topic.next[i]});
  }
  return places;
}

void TopicReader::survey() {
  if (!cluster_) cluster_.emplace(client_);
  const std::vector<Topic> topics = cluster_->describe(config_.topics);
  client_.has_connected = true;
  std::string missing;
  for (std::size_t i = 0; i < topics.size(); ++i) {
    const std::string& name = config_.topics[i];
    if (topics[i].partitions == 0) {
      awaited_.insert(missing = name);
    } else if (adopt(name, topics[i])) {
      consumer_.reset();
    }
  }
  if (!missing.empty()) {
    throw input::SourceDown(
        cat("topic ", quote(missing), offsets_.contains(missing) ? " has been deleted" : " does not exist"));
  }
  const std::vector<std::int64_t> ends = cluster_->find_offsets(places_of(offsets_), Cluster::latest);
  if (!consumer_) {
    messages_ = {};
    next_ = 0;
    check_offsets(ends);
    consumer_.emplace(client_, places_of(offsets_), wants_headers_);
  }
  std::vector<Place> places = places_of(offsets_);
  next_of_place_.clear();
  for (std::size_t i = 0; i < places.size(); ++i) {
    next_of_place_.push_back(&offsets_.at(places[i].topic).next[places[i].partition]);
    places[i].offset = ends[i];
  }
  if (!mark_) mark_ = std::move(places);
  ends_ = ends;
  surveyed_ms_ = steady_ms();
  report_lag();
}

bool TopicReader::adopt(const std::string& name, const Topic& topic) {
  const auto known = offsets_.find(name);
  if (known != offsets_.end() && !is_recreated(known->second, topic)) {
    known->second.id = topic.id.empty() ? known->second.id : topic.id;
    if (topic.partitions <= std::ssize(known->second.next)) return false;
    // All of a new partition is unread, so `check_offsets` must see if some of it is gone.
    known->second.next.resize(topic.partitions, 0);
    return true;
  }
  const bool is_first = known == offsets_.end();
  if (!is_first) report_loss(recreation(name));
  std::vector<Place> places;
  for (int i = 0; i < topic.partitions; ++i) places.push_back({name, i});
  const std::int64_t start = is_first && !awaited_.contains(name) ? config_.start : Cluster::earliest;
  std::vector<std::int64_t> next = cluster_->find_offsets(places, start < 0 ? start : Cluster::latest);
  if (start >= 0) {
    const std::vector<std::int64_t> at_time = cluster_->find_offsets(places, start);
    for (std::size_t i = 0; i < next.size(); ++i)
      next[i] = at_time[i] < 0 ? next[i] : std::min(at_time[i], next[i]);
  }
  offsets_[name] = {.id = topic.id, .next = std::move(next)};
  has_chosen_ |= !is_first || config_.start != Cluster::earliest;
  mark_.reset();
  return true;
}

void TopicReader::check_offsets(const std::vector<std::int64_t>& ends) {
  const std::vector<Place> places = places_of(offsets_);
  const std::vector<std::int64_t> firsts = cluster_->find_offsets(places, Cluster::earliest);
  for (std::size_t i = 0; i < places.size(); ++i) {
    const auto& [topic, partition, next] = places[i];
    if (next >= firsts[i] && next <= std::max(ends[i], firsts[i])) continue;
    const std::string name = cat("partition ", partition, " of topic ", quote(topic));
    report_loss(next < firsts[i]
                    ? cat("offsets ", next, " to ", firsts[i] - 1, " of ", name,
                          " were deleted before the pipeline read them, probably by the topic's retention")
                    : cat(name, " ends at offset ", ends[i], ", but the pipeline has read it up to ", next,
                          ": the brokers have lost messages"));
    offsets_.at(topic).next[partition] = next < firsts[i] ? firsts[i] : ends[i];
    has_chosen_ = true;
    mark_.reset();
  }
}

void TopicReader::report_loss(const std::string& loss) {
  if (config_.accepts_loss) return link_.resources.warn(cat(loss, "; going on with what there is"));
  throw SourceHalted(
      cat(loss, "; start once with --set source.on-data-loss=continue to go on with what there is"));
}

void TopicReader::check_identity() {
  if (!consumer_) return;
  try {
    const std::vector<Topic> topics = cluster_->describe(config_.topics);
    for (std::size_t i = 0; i < topics.size(); ++i) {
      const std::string& name = config_.topics[i];
      if (topics[i].partitions > 0 && is_recreated(offsets_.at(name), topics[i]))
        report_loss(recreation(name));
    }
  } catch (const input::SourceDown&) {
    // The position has the old id, so connecting again will tell.
    disconnect();
  }
}

void TopicReader::tell_group(const KafkaOffsets& offsets) {
  if (!config_.tells_group) return;
  const std::scoped_lock lock(group_mutex_);
  group_offsets_ = places_of(offsets);
  group_is_behind_ = !group_offsets_.empty();
}

void TopicReader::serve_group(int wait_ms) {
  const std::optional<std::string> outcome = cluster_->finish_commit(wait_ms);
  const std::scoped_lock lock(group_mutex_);
  if (outcome && !outcome->empty()) {
    link_.resources.warn(
        cat("the consumer group does not take the offsets, which only lag monitors need: ", *outcome));
    group_is_behind_ = true;
    group_retry_ms_ = steady_ms() + group_pause_ms;
  }
  if (group_is_behind_ && steady_ms() >= group_retry_ms_)
    group_is_behind_ = !cluster_->start_commit(group_offsets_);
}

}  // namespace calve::ingest
