import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;

/**
 * Runs Debezium's embedded engine: PROPERTIES COUNT [OUTPUT].
 *
 * <p>After COUNT events it prints the seconds since the first, and ends. Events go to OUTPUT as JSON lines;
 * without one they are neither converted nor written.
 */
public final class RunDebezium {
  private final CountDownLatch done = new CountDownLatch(1);
  private final Writer output;
  private long left;
  private long firstNanos;
  private long lastNanos;

  private RunDebezium(long count, Writer output) {
    this.left = count;
    this.output = output;
  }

  public static void main(String[] arguments) throws Exception {
    Properties properties = new Properties();
    properties.load(Files.newBufferedReader(Path.of(arguments[0])));
    Writer output = arguments.length > 2 ? Files.newBufferedWriter(Path.of(arguments[2])) : null;
    RunDebezium run = new RunDebezium(Long.parseLong(arguments[1]), output);
    if (output == null) {
      run.until(DebeziumEngine.create(Connect.class).using(properties));
    } else {
      run.until(DebeziumEngine.create(Json.class).using(properties));
    }
    System.out.println((run.lastNanos - run.firstNanos) / 1e9);
    System.exit(0);
  }

  private <T> void until(DebeziumEngine.Builder<ChangeEvent<T, T>> builder) throws Exception {
    DebeziumEngine.ChangeConsumer<ChangeEvent<T, T>> consumer = this::take;
    DebeziumEngine.CompletionCallback onEnd =
        (succeeded, message, error) -> {
          if (done.getCount() == 0) return;
          System.err.println(message);
          if (error != null) error.printStackTrace();
          System.exit(1);
        };
    try (DebeziumEngine<ChangeEvent<T, T>> engine = builder.using(onEnd).notifying(consumer).build()) {
      new Thread(engine).start();
      done.await();
    }
  }

  private <T> void take(List<ChangeEvent<T, T>> events, DebeziumEngine.RecordCommitter<ChangeEvent<T, T>> offsets)
      throws InterruptedException {
    if (events.isEmpty()) return;
    if (firstNanos == 0) firstNanos = System.nanoTime();
    if (output != null) write(events);
    offsets.markProcessed(events.get(events.size() - 1));
    offsets.markBatchFinished();
    lastNanos = System.nanoTime();
    left -= events.size();
    if (left <= 0) done.countDown();
  }

  private <T> void write(List<ChangeEvent<T, T>> events) {
    try {
      for (ChangeEvent<T, T> event : events) output.append(String.valueOf(event.value())).append('\n');
      output.flush();
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
