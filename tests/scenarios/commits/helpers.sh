# shellcheck shell=bash
# Short spellings for scenarios on the table db.t (id, part), which is partitioned by part.

new_table() { calve create db.t --schema 'id bigint, part int' --partition-by part "$@" >/dev/null; }

# put 1,1+2,1 OPTION…: writes the rows (1, 1) and (2, 1).
put() {
  local rows=$1
  shift
  tr + '\n' <<<"id,part+$rows" | calve write db.t - --format csv "$@" >/dev/null
}

quietly() { calve --quiet "$@" >/dev/null; }
ids() { calve scan db.t --select id --format csv "$@" | tail -n +2 | sort -n | xargs; }

# column snapshots operation: the values of some columns of `inspect`.
column() { calve inspect db.t "$1" --select "$2" --format csv | tail -n +2; }
# The id of the snapshot that was made nth, or last.
snapshot() { column snapshots snapshot_id | sed -n "${1:-\$}p"; }
snapshots() { column snapshots snapshot_id | wc -l; }
data_files() { find warehouse -name '*.parquet' | wc -l; }
