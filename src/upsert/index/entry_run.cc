#include "upsert/index/entry_run.h"

#include <algorithm>
#include <functional>

#include "base/assert.h"

namespace calve::upsert {
namespace {

constexpr std::int64_t entry_bytes = sizeof(IndexEntry);
constexpr std::int64_t page_entries = 64;
constexpr std::int64_t blob_pages = 256;
constexpr std::size_t run_lookahead = 16;
constexpr std::int64_t max_pages_between =
    4;  // Reading this many unneeded pages costs less than another call.

std::uint64_t sort_key_of(const IndexEntry& entry) { return entry.hash.low; }

/// The index of the first item whose key is not less than `key`. Unlike `std::lower_bound` it does not branch
/// on the comparisons, which for hashes cannot be predicted.
template <typename Items, typename KeyOf = std::identity>
std::size_t branchless_lower_bound(const Items& sorted, std::uint64_t key, KeyOf key_of = {}) {
  std::size_t first = 0;
  for (std::size_t count = sorted.size(); count > 0; count /= 2) {
    first += (count - (count / 2)) * static_cast<std::size_t>(key_of(sorted[first + (count / 2)]) < key);
  }
  return first;
}

std::int64_t page_of(const Ranked& probe) { return static_cast<std::int64_t>(probe.rank); }

}  // namespace

/// Walks entries in memory or, a blob at a time, those of a run.
class EntryRun::Cursor {
 public:
  explicit Cursor(std::span<const IndexEntry> entries) : rest_(entries) {}
  explicit Cursor(const EntryRun& run) : blobs_(run.blobs_) { refill(); }

  [[nodiscard]] bool done() const { return rest_.empty(); }
  [[nodiscard]] const IndexEntry& entry() const { return rest_.front(); }
  void advance() {
    rest_ = rest_.subspan(1);
    if (rest_.empty()) refill();
  }

 private:
  void refill() {
    if (blobs_.empty()) return;
    buffer_.resize(blobs_[0].size_bytes() / entry_bytes);
    blobs_[0].read(0, blobs_[0].size_bytes(), buffer_.data());
    blobs_ = blobs_.subspan(1);
    rest_ = buffer_;
  }

  std::span<const SpillFile::Blob> blobs_;
  std::vector<IndexEntry> buffer_;
  std::span<const IndexEntry> rest_;
};

EntryRun::EntryRun(std::span<const IndexEntry> sorted, std::span<const EntryRun> older,
                   const FileDirectory& files, int filter_bits_per_key, SpillFile& file) {
  std::vector<Cursor> cursors;
  cursors.reserve(older.size() + 1);
  cursors.emplace_back(sorted);
  std::int64_t most_entries = std::ssize(sorted);
  for (const EntryRun& run : older) {
    cursors.emplace_back(run);
    most_entries += run.entries_;
  }
  filter_.resize((most_entries * filter_bits_per_key / 64) + 1);
  page_starts_.reserve((most_entries / page_entries) + 1);

  std::vector<IndexEntry> pending;
  while (true) {
    Cursor* least = nullptr;
    for (Cursor& cursor : cursors) {
      if (cursor.done()) continue;
      if (least == nullptr || cursor.entry().hash.low < least->entry().hash.low) least = &cursor;
    }
    if (least == nullptr) break;
    if (files.find_live(least->entry().row) != nullptr) pending.push_back(least->entry());
    least->advance();
    if (std::ssize(pending) == page_entries * blob_pages) store(pending, file);
  }
  if (!pending.empty()) store(pending, file);
}

void EntryRun::store(std::vector<IndexEntry>& entries, SpillFile& file) {
  CALVE_ASSERT_SLOW(std::ranges::is_sorted(entries, {}, sort_key_of) &&
                        (page_starts_.empty() || page_starts_.back() <= sort_key_of(entries[0])),
                    "a run of the key index is not sorted");
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const KeyHash hash = entries[i].hash;
    filter_[hash_bucket(hash.low, filter_.size())] |= filter_bits(hash);
    if (i % page_entries == 0) page_starts_.push_back(hash.low);
  }
  blobs_.emplace_back(
      file, std::string_view(reinterpret_cast<const char*>(entries.data()), entries.size() * entry_bytes));
  entries_ += std::ssize(entries);
  entries.clear();
}

std::int64_t EntryRun::count_live(const FileDirectory& files) const {
  std::int64_t count = 0;
  for (Cursor cursor(*this); !cursor.done(); cursor.advance())
    count += static_cast<int>(files.find_live(cursor.entry().row) != nullptr);
  return count;
}

std::vector<Ranked> EntryRun::probes_for(std::span<const KeyHash> hashes,
                                         std::span<const std::int32_t> events) const {
  std::vector<Ranked> probes;
  for (std::size_t i = 0; i < events.size(); ++i) {
    if (i + run_lookahead < events.size()) {
      __builtin_prefetch(&filter_[hash_bucket(hashes[events[i + run_lookahead]].low, filter_.size())]);
    }
    const KeyHash hash = hashes[events[i]];
    if ((filter_bits(hash) & ~filter_[hash_bucket(hash.low, filter_.size())]) != 0) continue;
    // A key's entries may begin on the page before the first that starts with it.
    const std::size_t page = branchless_lower_bound(page_starts_, hash.low);
    probes.push_back({std::max<std::size_t>(page, 1) - 1, events[i]});
  }
  radix_sort(probes);
  return probes;
}

void EntryRun::find(std::span<const KeyHash> hashes, std::span<const std::int32_t> events,
                    const FileDirectory& files, std::vector<Match>& out) const {
  const std::vector<Ranked> probes = probes_for(hashes, events);
  std::vector<IndexEntry> window;  // Holds the pages from `begin` to `end`, which lie in one blob.
  std::int64_t begin = 0;
  std::int64_t end = 0;
  const auto read_from = [&](std::int64_t page, std::span<const Ranked> coming) {
    begin = page;
    end = page + 1;
    for (const Ranked& probe : coming) {
      const std::int64_t next = page_of(probe);
      if (next > end + max_pages_between || next / blob_pages > begin / blob_pages) break;
      end = std::max(end, next + 1);
    }
    const std::int64_t count = std::min(end * page_entries, entries_) - (begin * page_entries);
    if (std::ssize(window) < count) window.resize(count);
    blobs_[begin / blob_pages].read((begin % blob_pages) * page_entries * entry_bytes, count * entry_bytes,
                                    window.data());
  };
  for (std::size_t i = 0; i < probes.size(); ++i) {
    if (i + run_lookahead < probes.size()) __builtin_prefetch(&hashes[probes[i + run_lookahead].item]);
    const std::int32_t event = probes[i].item;
    const KeyHash hash = hashes[event];
    for (std::int64_t page = page_of(probes[i]);
         page < std::ssize(page_starts_) && page_starts_[page] <= hash.low; ++page) {
      if (page < begin || page >= end) read_from(page, std::span(probes).subspan(i));
      const std::span entries(&window[(page - begin) * page_entries],
                              std::min(page_entries, entries_ - (page * page_entries)));
      for (const IndexEntry& entry :
           entries.subspan(branchless_lower_bound(entries, hash.low, sort_key_of))) {
        if (entry.hash.low != hash.low) break;
        if (entry.hash != hash) continue;
        if (DataFile* file = files.find_live(entry.row)) out.push_back({event, entry.row.position, file});
      }
    }
  }
}

}  // namespace calve::upsert
