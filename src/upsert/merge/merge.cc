#include "upsert/merge/merge.h"

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>

#include <algorithm>

#include "base/assert.h"
#include "columns/change_batch.h"
#include "columns/gather.h"
#include "columns/row_appender.h"
#include "upsert/cache/row_cache.h"
#include "upsert/cache/row_digests.h"
#include "upsert/merge/row_merger.h"
#include "upsert/radix_sort.h"

namespace calve::upsert {
namespace {

std::uint64_t rank_of(const Match& match) { return (match.file->serial << 32) | match.position; }

bool written_before(const Match& a, const Match& b) {
  return std::pair(a.file->task.file.data_sequence_number, rank_of(a)) <
         std::pair(b.file->task.file.data_sequence_number, rank_of(b));
}

/// These rows of `events` lie in the merge input from `first_row` on.
void note_absent_cells(const ChangeBatch& events, std::span<const std::int32_t> rows, std::size_t first_row,
                       MergeInput& input) {
  for (const AbsentCells& absent : events.absent_cells()) {
    std::vector<Absence>& cells = input.cells[absent.field_id];
    cells.resize(input.stored.size() + input.events.size());
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (absent.contains(rows[i])) cells[first_row + i] = absent.why;
    }
  }
}

/// The masks of the cells that an event must have if its key is new. `RowMerger` checks them.
std::vector<AbsentCells> needed_cells(const Rules& rules, const ChangeBatch& events) {
  std::vector<AbsentCells> needed = events.absent_cells();
  std::erase_if(needed, [&](const AbsentCells& absent) {
    return absent.why != Absence::unavailable && !find_field(rules.schema, absent.field_id)->required;
  });
  return needed;
}

/// Whether the stored rows, which are the first of `rows`, have the keys of the events that they match.
bool have_matched_keys(const Rules& rules, const Chunk& chunk, std::span<const Match> matches,
                       const arrow::RecordBatch& rows) {
  const std::vector<KeyHash> read = hash_keys(rules, rows);
  for (std::size_t i = 0; i < matches.size(); ++i) {
    const auto [event, position, file] = matches[i];
    const bool omits_key = file->copy && !file->is_spilled();
    if (omits_key && position >= file->copy->key_hashes.size()) continue;
    if ((omits_key ? file->copy->key_hashes[position] : read[i]) != chunk.hashes[event]) return false;
  }
  return true;
}

/// Marks the matches whose keys' events all give every cell.
std::vector<std::uint8_t> find_replaced(const Rules& rules, const Chunk& chunk, const MergePlan& plan) {
  std::vector<std::uint8_t> is_replaced(plan.matches.size());
  if (!rules.replaces_rows) return is_replaced;
  std::vector<std::uint8_t> is_partial;
  for (std::size_t batch = 0; batch < chunk.batches.size(); ++batch) {
    const std::span<const ChangeKind> kinds = chunk.batches[batch].kinds();
    for (const AbsentCells& absent : chunk.batches[batch].absent_cells()) {
      is_partial.resize(chunk.next_of_key.size());
      for (std::int32_t row = 0; row < std::ssize(kinds); ++row) {
        if (!is_removal(kinds[row]) && absent.contains(row)) is_partial[chunk.batch_starts[batch] + row] = 1;
      }
    }
  }
  for (const KeyGroup& group : plan.groups) {
    if (group.matches != 1) continue;
    std::int32_t event = is_partial.empty() ? -1 : group.first_event;
    while (event >= 0 && is_partial[event] == 0) event = chunk.next_of_key[event];
    is_replaced[group.first_match] = static_cast<std::uint8_t>(event < 0);
  }
  return is_replaced;
}

}  // namespace

MergeInput gather_input(const plan::TableView& table, const Rules& rules, const Chunk& chunk,
                        const MergePlan& plan, std::span<const KeyGroup> groups, const Resources& resources) {
  MergeInput input;
  std::vector<Match> matches;
  std::vector<Ranked> stored;
  std::vector<Ranked> events;
  std::size_t digested = 0;
  for (const KeyGroup& group : groups) {
    for (const Match& match : std::span(plan.matches).subspan(group.first_match, group.matches)) {
      // The rows for which a digest will do come last.
      const bool by_digest =
          !match.file->copy && match.file->digests && plan.is_replaced[group.first_match] != 0;
      digested += static_cast<std::size_t>(by_digest);
      stored.push_back(
          {rank_of(match) | (std::uint64_t{by_digest} << 63), static_cast<std::int32_t>(matches.size())});
      matches.push_back(match);
    }
    const std::size_t before = events.size();
    for (std::int32_t event = group.first_event; event >= 0; event = chunk.next_of_key[event]) {
      events.push_back({static_cast<std::uint64_t>(event), static_cast<std::int32_t>(events.size())});
    }
    input.event_counts.push_back(static_cast<std::int32_t>(events.size() - before));
  }
  if (!std::ranges::is_sorted(stored, {}, &Ranked::rank)) radix_sort(stored);
  radix_sort(events);

  columns::RowAppender out(rules.stored_arrow, std::ssize(stored) + std::ssize(events));
  std::int32_t next_row = 0;
  std::vector<Match> sorted;
  input.stored.resize(stored.size());
  for (const Ranked& row : stored) {
    sorted.push_back(matches[row.item]);
    input.stored[row.item] = next_row++;
  }
  const std::span<const Match> fetched = std::span(sorted).first(sorted.size() - digested);
  fetch_rows(table, rules, fetched, out, resources);
  input.digests = {static_cast<std::int32_t>(fetched.size()),
                   fetch_digests(rules, std::span(sorted).last(digested), out)};

  input.events.resize(events.size());
  input.kinds.resize(events.size());
  std::vector<std::int32_t> rows;
  for (std::size_t batch = 0, next = 0; next < events.size(); ++batch) {
    const std::span<const ChangeKind> kinds = chunk.batches[batch].kinds();
    rows.clear();
    for (; next < events.size() && std::cmp_less(events[next].rank, chunk.batch_starts[batch + 1]); ++next) {
      rows.push_back(static_cast<std::int32_t>(events[next].rank) - chunk.batch_starts[batch]);
      input.events[events[next].item] = next_row++;
      input.kinds[events[next].item] = kinds[rows.back()];
    }
    if (rows.empty()) continue;
    out.append(columns::view_of(*chunk.batches[batch].packed(), rules.stored_arrow->num_fields()), rows);
    note_absent_cells(chunk.batches[batch], rows, next_row - rows.size(), input);
  }
  input.rows = out.finish();
  CALVE_ASSERT_SLOW(have_matched_keys(rules, chunk, fetched, *input.rows),
                    "a stored row has another key than its index entry");
  return input;
}

MergePlan plan_merge(const Rules& rules, const Chunk& chunk, std::vector<Match> matches) {
  std::vector<Ranked> order;
  order.reserve(matches.size());
  for (const Match& match : matches)
    order.push_back({rank_of(match), static_cast<std::int32_t>(order.size())});
  radix_sort(order);

  MergePlan plan{.needs_merge = std::vector<std::uint8_t>(chunk.next_of_key.size())};
  std::vector<Match> repeats;
  for (const Ranked& ranked : order) {
    const Match& match = matches[ranked.item];
    if (plan.needs_merge[match.event] != 0) repeats.push_back(match);
    plan.needs_merge[match.event] = 1;
  }
  std::ranges::sort(repeats, {}, &Match::event);
  plan.matches.reserve(matches.size());
  for (const Ranked& ranked : order) {
    const Match& match = matches[ranked.item];
    if (plan.needs_merge[match.event]++ != 1) {
      plan.needs_merge[match.event] = 2;  // The key has its group already.
      continue;
    }
    const auto first = static_cast<std::int32_t>(plan.matches.size());
    plan.matches.push_back(match);
    if (const auto others = std::ranges::equal_range(repeats, match.event, {}, &Match::event);
        !others.empty()) {
      plan.matches.insert(plan.matches.end(), others.begin(), others.end());
      std::sort(plan.matches.begin() + first, plan.matches.end(), written_before);
    }
    plan.groups.push_back({match.event, first, static_cast<std::int32_t>(plan.matches.size()) - first});
  }

  for (std::size_t batch = 0; batch < chunk.batches.size(); ++batch) {
    const std::span<const ChangeKind> kinds = chunk.batches[batch].kinds();
    const std::int32_t start = chunk.batch_starts[batch];
    const std::vector<AbsentCells> needed = needed_cells(rules, chunk.batches[batch]);
    for (std::int32_t event = start; event < chunk.batch_starts[batch + 1]; ++event) {
      if (plan.needs_merge[event] != 0) continue;
      const bool is_first = chunk.is_first_of_key[event] != 0;
      const bool is_whole_row = kinds[event - start] == ChangeKind::upsert &&
                                std::ranges::none_of(needed, [&](const AbsentCells& cells) {
                                  return cells.contains(event - start);
                                });
      if (is_first && is_whole_row && chunk.next_of_key[event] < 0) continue;
      plan.needs_merge[event] = 1;
      if (is_first) plan.groups.push_back({.first_event = event});
    }
  }
  plan.is_replaced = find_replaced(rules, chunk, plan);
  return plan;
}

Merged merge_keys(const plan::TableView& table, const Rules& rules, const Chunk& chunk, const MergePlan& plan,
                  std::span<const KeyGroup> groups, const Resources& resources) {
  MergeInput input = gather_input(table, rules, chunk, plan, groups, resources);
  RowMerger merger(rules, input.rows, std::move(input.cells));
  Merged merged{.events = std::ssize(input.events)};
  std::vector<const Match*> predecessors;  // For each row of the result.
  std::size_t next_stored = 0;
  std::size_t next_event = 0;
  for (std::size_t key = 0; key < groups.size(); ++key) {
    const Match* current = nullptr;
    std::int32_t current_row = -1;
    for (const Match& match : std::span(plan.matches).subspan(groups[key].first_match, groups[key].matches)) {
      const std::int32_t row = input.stored[next_stored++];
      const bool wins = current == nullptr || merger.supersedes(row, current_row);
      if (current != nullptr) merged.replaced.push_back(wins ? *current : match);
      if (!wins) continue;
      current = &match;
      current_row = row;
    }
    std::optional<std::int64_t> row_id =
        current != nullptr ? current->file->task.file.first_row_id : std::nullopt;
    if (row_id) *row_id += current->position;
    merger.begin_key(current_row, row_id);
    for (std::int32_t i = 0; i < input.event_counts[key]; ++i, ++next_event) {
      if (needs_existing_row(input.kinds[next_event])) merger.require_row(input.events[next_event]);
      if (is_removal(input.kinds[next_event])) {
        merger.remove(input.events[next_event]);
      } else {
        merger.upsert(input.events[next_event]);
      }
    }
    if (merger.keep_row()) {
      predecessors.push_back(current);
    } else if (current != nullptr) {
      merged.replaced.push_back(*current);
    }
  }

  const Batch rows = predecessors.empty() ? nullptr : merger.finish();
  const std::vector<std::uint8_t> unchanged =
      rows ? merger.unchanged(*rows, input.digests) : std::vector<std::uint8_t>();
  std::vector<std::int32_t> changed;
  for (std::int32_t row = 0; row < std::ssize(unchanged); ++row) {
    if (unchanged[row] != 0) continue;
    changed.push_back(row);
    if (predecessors[row] != nullptr) merged.replaced.push_back(*predecessors[row]);
  }
  CALVE_ASSERT(input.stored.size() + changed.size() == merged.replaced.size() + predecessors.size(),
               "each key that is left must have exactly one live row");
  if (!changed.empty()) merged.rows = columns::select_rows(rows, changed);
  return merged;
}

}  // namespace calve::upsert
