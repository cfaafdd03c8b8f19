import static org.apache.iceberg.expressions.Expressions.*;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.iceberg.*;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.types.Conversions;
import org.apache.iceberg.types.Types.NestedField;

/**
 * Java Iceberg's side of bench/metadata.py. It answers each line of its input with one line. A request is a
 * verb, a warehouse and numbers, between tabs; a timed one's answer starts with its seconds.
 */
public class MetadataPeer {
  private static final TableIdentifier TABLE = TableIdentifier.of("db", "ads");
  private static final long HOUR_MICROS = 3_600_000_000L;
  private static final long USERS = 50_000_000;
  private static final Map<String, JdbcCatalog> CATALOGS = new HashMap<>();
  private static final Random RANDOM = new Random(1);

  /** Without its native library, Hadoop starts a process for each chmod. This writes no checksums either. */
  public static class PlainFiles extends RawLocalFileSystem {
    @Override
    public void setPermission(Path path, FsPermission permission) {}
  }

  public static void main(String[] arguments) throws IOException {
    for (Scanner input = new Scanner(System.in); input.hasNextLine(); ) {
      String[] words = input.nextLine().split("\t");
      JdbcCatalog catalog = CATALOGS.computeIfAbsent(words[1], MetadataPeer::open);
      long[] numbers = Arrays.stream(words).skip(2).mapToLong(Long::parseLong).toArray();
      System.out.println(switch (words[0]) {
        case "fill" -> fill(catalog, numbers[0], numbers[1], numbers[2], numbers[3]);
        case "commit" -> commit(catalog, numbers[0]);
        case "plan" -> plan(catalog, numbers);
        default -> throw new IllegalArgumentException(words[0]);
      });
    }
    System.exit(0);
  }

  private static JdbcCatalog open(String warehouse) {
    Configuration hadoop = new Configuration(false);
    hadoop.setClass("fs.file.impl", PlainFiles.class, RawLocalFileSystem.class);
    JdbcCatalog catalog = new JdbcCatalog();
    catalog.setConf(hadoop);
    catalog.initialize(
        "default", Map.of("uri", "jdbc:sqlite:" + warehouse + "/catalog.db", "warehouse", "file://" + warehouse));
    return catalog;
  }

  /** By appends that merge manifests, as Spark's do. */
  private static String fill(JdbcCatalog catalog, long firstHour, long hours, long files, long hoursInCommit) {
    Table table = catalog.loadTable(TABLE);
    for (long done = 0; done < hours; done += hoursInCommit) {
      AppendFiles append = table.newAppend();
      for (long hour = done; hour < Math.min(hours, done + hoursInCommit); hour++) {
        for (long file = 0; file < files; file++) append.appendFile(entry(table, firstHour + hour, file, files));
      }
      append.commit();
    }
    return "";
  }

  private static String commit(JdbcCatalog catalog, long hour) {
    DataFile file = entry(catalog.loadTable(TABLE), hour, 0, 1);
    long start = System.nanoTime();
    catalog.loadTable(TABLE).newFastAppend().appendFile(file).commit();
    return String.valueOf((System.nanoTime() - start) / 1e9);
  }

  /** Takes a user, and perhaps the first hour and the one after the last. The answer ends with the paths. */
  private static String plan(JdbcCatalog catalog, long[] numbers) throws IOException {
    Expression filter = equal("user_id", numbers[0]);
    if (numbers.length > 1) {
      filter = and(filter, greaterThanOrEqual("request_time", numbers[1] * HOUR_MICROS),
          lessThan("request_time", numbers[2] * HOUR_MICROS));
    }
    List<String> paths = new ArrayList<>();
    long start = System.nanoTime();
    try (CloseableIterable<FileScanTask> tasks = catalog.loadTable(TABLE).newScan().filter(filter).planFiles()) {
      for (FileScanTask task : tasks) paths.add(task.file().location());
    }
    return (System.nanoTime() - start) / 1e9 + "\t" + String.join("\t", paths);
  }

  /** Of a file that does not exist: the `index`th of an hour's `files`, which share out the users by range. */
  private static DataFile entry(Table table, long hour, long index, long files) {
    long rows = 900_000 + RANDOM.nextInt(200_000), bytes = 0;
    Map<Integer, Long> sizes = new HashMap<>(), values = new HashMap<>();
    Map<Integer, Long> nulls = new HashMap<>(), nans = new HashMap<>();
    Map<Integer, ByteBuffer> lower = new HashMap<>(), upper = new HashMap<>();
    for (NestedField column : table.schema().columns()) {
      int id = column.fieldId();
      boolean isSparse = Set.of("click_time", "conversion_time", "revenue_micros").contains(column.name());
      sizes.put(id, rows / (isSparse ? 20 : 1) + RANDOM.nextInt(100_000));
      bytes += sizes.get(id);
      values.put(id, rows);
      nulls.put(id, isSparse ? rows - RANDOM.nextInt(30_000) - 1 : 0);
      if (column.name().equals("score")) nans.put(id, 0L);
      List<Object> bounds = bounds(column, hour, USERS * index / files, USERS * (index + 1) / files);
      lower.put(id, Conversions.toByteBuffer(column.type(), bounds.get(0)));
      upper.put(id, Conversions.toByteBuffer(column.type(), bounds.get(1)));
    }
    PartitionData partition = new PartitionData(table.spec().partitionType());
    partition.set(0, (int) hour);
    String name = String.format("%05d-%s.parquet", index, new UUID(RANDOM.nextLong(), RANDOM.nextLong()));
    return DataFiles.builder(table.spec())
        .withPath(table.locationProvider().newDataLocation(table.spec(), partition, name))
        .withPartition(partition)
        .withFileSizeInBytes(bytes)
        .withMetrics(new Metrics(rows, sizes, values, nulls, nans, lower, upper))
        .withSplitOffsets(List.of(4L))
        .build();
  }

  private static List<Object> bounds(NestedField column, long hour, long firstUser, long endUser) {
    return switch (column.name()) {
      case "request_id" -> List.of("0000" + hex(), "ffff" + hex());
      case "user_id" -> within(firstUser, endUser, 10);
      case "country" -> List.of("CN", "US");
      case "device" -> List.of("android", "web");
      case "slot" -> List.of("sports/1", "world/99");
      case "advertiser" -> List.of("advertiser-0", "advertiser-98");
      case "score" -> List.of(RANDOM.nextDouble() / 1e4, 1 - RANDOM.nextDouble() / 1e4);
      default -> column.name().endsWith("_time")
          ? within(hour * HOUR_MICROS, (hour + 1) * HOUR_MICROS, 1_000_000)
          : within(0, 500_000, 100);
    };
  }

  private static List<Object> within(long first, long end, int slack) {
    return List.of(first + RANDOM.nextInt(slack), end - 1 - RANDOM.nextInt(slack));
  }

  private static String hex() {
    return String.format("%012x", RANDOM.nextLong() >>> 16);
  }
}
