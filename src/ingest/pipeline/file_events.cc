#include "ingest/pipeline/file_events.h"

#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>

#include <algorithm>

#include "base/hash.h"
#include "ingest/pipeline/evolution.h"

namespace calve::ingest {
namespace {

/// Floats and widths are left out of it, so that widening a column leaves the mark as it is.
EventMark mark_of(const Schema& schema, const arrow::RecordBatch& batch, std::int64_t row) {
  EventMark mark;
  for (int i = 0; i < std::ssize(schema.fields); ++i) {
    const Field& field = schema.fields[i];
    if (is_nested(field.type) || is_floating(field.type) || field.id >= first_input_field_id) continue;
    const Value value = data::value_at(*batch.column(i), row);
    if (!is_null(value)) mark[field.id] = static_cast<std::uint16_t>(murmur3(to_text(value, field.type)));
  }
  return mark;
}

bool marks_agree(const EventMark& stored, const EventMark& found, const Schema& schema) {
  return std::ranges::all_of(stored, [&](const auto& entry) {
    const auto other = found.find(entry.first);
    return other == found.end() ? find_field(schema, entry.first) == nullptr : other->second == entry.second;
  });
}

bool is_removal(const arrow::RecordBatch& batch, std::int64_t row) {
  const auto& kinds = static_cast<const arrow::Int8Array&>(*batch.columns().back());
  return kinds.Value(row) == std::to_underlying(input::EventKind::remove);
}

}  // namespace

FileEvents::FileEvents(SourceContext context)
    : context_(std::move(context)), columns_(context_.config, *context_.table.current()) {}

void FileEvents::open(SourceFile file, std::int64_t skip, EventMark mark) {
  file_ = std::move(file);
  records_.reset();
  waiting_ = nullptr;
  given_ = skip;
  mark_ = std::move(mark);
  may_add_fields_ = context_.config.schema_evolution == SchemaEvolution::add;
  start_decoding();
  if (may_add_fields_ && context_.config.source.read.format == "debezium-json") widen_as_declared();
}

// A double would pass for a float, so no refused record can be waited for.
void FileEvents::widen_as_declared() {
  const Schema declared = input::infer_event_schema(file_->info, file_->root(), context_.config.source.read,
                                                    context_.table.format_version(), context_.storage,
                                                    context_.resources, source_fields(plan_).fields);
  context_.table.plan_evolution(wider_fields(plan_, declared));
  start_decoding();
}

Schema FileEvents::record_schema() {
  if (!records_) {
    records_ =
        input::infer_event_schema(file_->info, file_->root(), context_.config.source.read,
                                  context_.table.format_version(), context_.storage, context_.resources);
  }
  return *records_;
}

void FileEvents::start_decoding() {
  stream_ = nullptr;
  schema_ = context_.table.current();
  plan_ = columns_.plan(*schema_, [this] { return record_schema(); });
  input::EventOptions options = plan_.decode;
  options.read = context_.config.source.read;
  if (context_.config.schema_evolution == SchemaEvolution::ignore)
    options.unknown_field = input::UnknownField::ignore;
  if (!may_add_fields_) options.on_bad_record = context_.on_bad_record;
  to_skip_ = given_;
  // Opening may fail on a header, which `decode_next` must see as it sees a bad record.
  stream_ = [this, options = std::move(options), batches = data::BatchStream()]() mutable {
    if (!batches) {
      batches = data::read_ahead(
          input::read_events(file_->info, file_->root(), options, context_.storage, context_.resources),
          context_.resources);
    }
    return batches();
  };
}

data::Batch FileEvents::skip_to_next() {
  for (data::Batch batch = stream_(); batch; batch = stream_()) {
    const std::int64_t skipped = std::min(to_skip_, batch->num_rows());
    if (skipped > 0 && skipped == to_skip_ &&
        !marks_agree(mark_, mark_of(plan_.decode.schema, *batch, skipped - 1), plan_.decode.schema)) {
      break;
    }
    to_skip_ -= skipped;
    if (skipped == batch->num_rows()) continue;
    waiting_bytes_per_row_ = (data::retained_bytes(*batch) / batch->num_rows()) + 1;
    return skipped == 0 ? batch : batch->Slice(skipped);
  }
  if (to_skip_ > 0) {
    bad_input(
        "the first ", given_, " events of ", quote(file_->info.path),
        " are in the table, but the file no longer starts with them; undo the change to those, or rename "
        "the file to have all of it read as a new one");
  }
  return nullptr;
}

// Finding new fields takes a pass over the file, so it is made only after a record has been refused.
data::Batch FileEvents::decode_next() {
  try {
    return skip_to_next();
  } catch (const Error& error) {
    if (!may_add_fields_ || error.code() != ErrorCode::bad_input) throw;
  }
  may_add_fields_ = false;
  stream_ = nullptr;
  context_.table.plan_evolution(new_fields(plan_, record_schema()));
  start_decoding();
  return skip_to_next();
}

data::Batch FileEvents::convert(const data::Batch& decoded) {
  return to_good_events(plan_, decoded, [&](std::int64_t row, std::string text, std::string_view cause) {
    const std::int64_t event = given_ + row + 1;
    if (!context_.on_bad_record) {
      bad_input(quote(file_->info.path), ", event ", event, ' ', quote(text), ": ", cause);
    }
    context_.on_bad_record({file_->info.path, event, cat("event ", event, ": ", cause), std::move(text)});
  });
}

Pulled FileEvents::pull(std::int64_t max_events) {
  if (!waiting_) waiting_ = decode_next();
  if (std::exchange(announced_, schema_) != schema_) return {.schema = schema_};
  Pulled pulled{.schema = schema_};
  if (waiting_) {
    const std::int64_t rows = waiting_->num_rows();
    std::int64_t count = std::min(max_events, rows);
    // An update that changes the key is a removal and then an upsert.
    if (count < rows && is_removal(*waiting_, count - 1) && !is_removal(*waiting_, count)) ++count;
    if (data::Batch events = convert(count == rows ? waiting_ : waiting_->Slice(0, count))) {
      pulled.events.push_back(std::move(events));
    }
    pulled.bytes_held = count * waiting_bytes_per_row_;
    mark_ = mark_of(plan_.decode.schema, *waiting_, count - 1);
    given_ += count;
    // Looking ahead lets the last events of a file end it, whatever limit they reach.
    waiting_ = count == rows ? decode_next() : waiting_->Slice(count);
  }
  if (!waiting_) {
    pulled.ends_file = true;
    pulled.bytes_read = file_->info.size_bytes;
    stream_ = nullptr;
    file_.reset();
  }
  return pulled;
}

}  // namespace calve::ingest
