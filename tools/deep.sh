# shellcheck shell=bash
# The parts of `./run test --deep`, each a function deep_NAME. docs/guarantees.md says what they show.

deep_parts=(simulator properties processes growth sanitizers threads fuzzers)

deep_simulator() {
  build release simulate
  seq 0 5000 95000 | xargs -P "$(nproc)" -I FIRST simulate run FIRST 5000
  simulate sweep 0 100
  simulate repeat 0 1000
}

deep_properties() {
  build release test_model test_data test_upsert
  export CALVE_SLOW_ASSERTS=1
  CALVE_PRUNING_SEEDS=100000 test_model --gtest_brief=1
  CALVE_SEEDS=500 test_data --gtest_brief=1
  CALVE_SEEDS=200 test_upsert --gtest_brief=1
}

deep_processes() {
  use_spark_environment
  build release
  python -m pytest -q -m deep
}

deep_growth() {
  use_python_environment
  build release calve_cli
  python bench/main.py growth
}

# Clang, with the libraries of the build's GCC.
use_clang() {
  local gcc
  use_lint_environment
  use_build_environment
  gcc=$(dirname "$(g++ -print-libgcc-file-name)")
  CALVE_CLANG_FLAGS="--gcc-install-dir=$gcc --sysroot=$(g++ -print-sysroot) -isystem $CALVE_BUILD_PREFIX/include"
  export CALVE_CLANG_FLAGS
}

deep_sanitizers() {
  use_clang
  native_tests sanitize
}

# The simulator and the fuzzers' targets have no threads. The sanitizer cannot see the atomics of the packaged
# libraries, so it would blame their reference counts and Arrow's allocator.
deep_threads() {
  use_clang
  export TSAN_OPTIONS="halt_on_error=1 ignore_noninstrumented_modules=1 atexit_sleep_ms=0"
  TSAN_OPTIONS+=" suppressions='$PWD/tests/thread_suppressions.txt'"
  TSAN_OPTIONS+=" external_symbolizer_path='$PWD/tools/symbolizer/addr2line'"
  export ARROW_DEFAULT_MEMORY_POOL=system
  native_tests threads --exclude-regex '^(simulator|fuzz)'
}

# What a fuzzer has learnt stays in the cache for the next run. An input that fails is left in build/sanitize/.
deep_fuzzers() {
  local target corpus
  use_clang
  build sanitize fuzz
  for target in $(fuzz); do
    corpus=$CALVE_CACHE/fuzz/$target
    mkdir -p "$corpus"
    say "Fuzzing $target"
    fuzz --target="$target" "$corpus" -max_total_time="${CALVE_FUZZ_SECONDS:-60}" -timeout=20 -rss_limit_mb=4096 \
      -artifact_prefix="build/sanitize/$target-" -verbosity=0 -print_funcs=0 -print_final_stats=1
  done
}

# deep_tests [PART…]
deep_tests() {
  local part
  (($# > 0)) || set -- "${deep_parts[@]}"
  for part in "$@"; do
    [[ " ${deep_parts[*]} " == *" $part "* ]] || die "test --deep takes any of: ${deep_parts[*]}"
  done
  # Each part has a PATH of its own.
  for part in "$@"; do ("deep_$part"); done
}
