import com.sun.management.OperatingSystemMXBean;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.common.JobStatus;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.ConfigurationUtils;
import org.apache.flink.runtime.execution.ExecutionState;
import org.apache.flink.runtime.executiongraph.AccessExecutionGraph;
import org.apache.flink.runtime.executiongraph.AccessExecutionVertex;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.jobmaster.JobResult;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonParser;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.source.legacy.SourceFunction;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.RowType;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.flink.CatalogLoader;
import org.apache.iceberg.flink.FlinkSchemaUtil;
import org.apache.iceberg.flink.TableLoader;
import org.apache.iceberg.flink.sink.IcebergSink;
import org.apache.iceberg.jdbc.JdbcCatalog;

/**
 * Upserts a stream in a Flink mini-cluster, one commit a slice: SETTINGS TABLE SLICES TRIAL WAREHOUSE.
 *
 * <p>SETTINGS is a file of Flink's options, and SLICES a folder. The first slices go to the warehouse TRIAL
 * first, to warm the JVM. It prints the seconds from the first event to the last commit, then the CPU seconds,
 * then the seconds of pauses for garbage collection.
 */
@SuppressWarnings("deprecation") // A SourceFunction is the short way to put a barrier between two files.
public final class RunFlink {
  private static final int WARM_UP_SLICES = 8;
  // The mini-cluster's tasks run in this JVM, so the source and `run` can share these.
  private static final Semaphore ALL_RUNNING = new Semaphore(0);
  private static final Semaphore SLICE_READ = new Semaphore(0);
  private static final Semaphore BARRIER_SENT = new Semaphore(0);
  private static volatile Clocks start;

  private record Clocks(long epochMillis, long cpuNanos, long pauseMillis) {
    static Clocks now() {
      return new Clocks(
          System.currentTimeMillis(),
          ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class).getProcessCpuTime(),
          ManagementFactory.getGarbageCollectorMXBeans().stream()
              .mapToLong(GarbageCollectorMXBean::getCollectionTime)
              .sum());
    }
  }

  /** Reads in order. After a slice it waits only for the checkpoint's barrier, not for its commit. */
  private record Slices(List<String> files, FlinkMerges.Merge merge)
      implements SourceFunction<RowData>, CheckpointedFunction {
    @Override
    public void run(SourceContext<RowData> out) throws Exception {
      ALL_RUNNING.acquire();
      start = Clocks.now();
      for (String file : files) {
        try (JsonParser json = FlinkMerges.JSON.createParser(Path.of(file).toFile())) {
          synchronized (out.getCheckpointLock()) {
            while (json.nextToken() != null) out.collect(merge.parse(json));
          }
        }
        SLICE_READ.release();
        BARRIER_SENT.acquire();
      }
    }

    @Override
    public void snapshotState(FunctionSnapshotContext context) {
      BARRIER_SENT.release();
    }

    @Override
    public void initializeState(FunctionInitializationContext context) {}

    @Override
    public void cancel() {}
  }

  public static void main(String[] arguments) {
    try {
      Properties properties = new Properties();
      properties.load(Files.newBufferedReader(Path.of(arguments[0])));
      Configuration settings = ConfigurationUtils.createConfiguration(properties);
      MiniCluster cluster =
          new MiniCluster(
              new MiniClusterConfiguration.Builder()
                  .setConfiguration(settings)
                  .setNumSlotsPerTaskManager(Integer.parseInt(properties.getProperty("parallelism.default")))
                  .build());
      cluster.start();
      List<String> slices;
      try (Stream<Path> files = Files.list(Path.of(arguments[2]))) {
        slices = files.map(Path::toString).sorted().toList();
      }
      run(cluster, settings, loader(arguments[3], arguments[1]), slices.subList(0, WARM_UP_SLICES));
      System.out.println(run(cluster, settings, loader(arguments[4], arguments[1]), slices));
      System.exit(0);
    } catch (Throwable error) {
      error.printStackTrace();
      System.exit(1); // The cluster's threads would keep the JVM alive.
    }
  }

  private static TableLoader loader(String warehouse, String table) {
    org.apache.hadoop.conf.Configuration hadoop = new org.apache.hadoop.conf.Configuration();
    hadoop.set("fs.file.impl", LocalFiles.class.getName());
    Map<String, String> options =
        Map.of(
            "uri", "jdbc:sqlite:" + warehouse + "/catalog.db?busy_timeout=60000",
            "warehouse", "file://" + warehouse);
    return TableLoader.fromCatalog(
        CatalogLoader.custom("default", options, hadoop, JdbcCatalog.class.getName()),
        TableIdentifier.parse(table));
  }

  private static JobGraph job(Configuration settings, TableLoader loader, Table table, List<String> slices) {
    RowType type = FlinkSchemaUtil.convert(table.schema());
    FlinkMerges.Merge merge =
        table.name().endsWith(".orders")
            ? new FlinkMerges.Orders(type)
            : new FlinkMerges.Ads(type, Path.of(slices.get(0)).getParent().resolveSibling("ads.csv"));
    StreamExecutionEnvironment flink = new StreamExecutionEnvironment(settings);
    DataStream<RowData> events =
        flink.addSource(new Slices(List.copyOf(slices), merge), InternalTypeInfo.of(type));
    IcebergSink.forRowData(merge.apply(events))
        .tableLoader(loader.clone())
        .upsert(true)
        .equalityFieldColumns(merge.equalityColumns())
        .append();
    return flink.getStreamGraph().getJobGraph();
  }

  private static boolean allRunning(AccessExecutionGraph graph) {
    for (AccessExecutionVertex task : graph.getAllExecutionVertices()) {
      if (task.getExecutionState() != ExecutionState.RUNNING) return false;
    }
    return graph.getState() == JobStatus.RUNNING;
  }

  private static String run(MiniCluster cluster, Configuration settings, TableLoader loader, List<String> slices)
      throws Exception {
    loader.open();
    Table table = loader.loadTable();
    BARRIER_SENT.drainPermits();
    JobID id = cluster.submitJob(job(settings, loader, table, slices)).get().getJobID();
    CompletableFuture<JobResult> result = cluster.requestJobResult(id);
    while (!result.isDone() && !allRunning(cluster.getExecutionGraph(id).get())) Thread.sleep(50);
    ALL_RUNNING.release();
    for (int done = 0; done < slices.size() && !result.isDone(); ) {
      if (!SLICE_READ.tryAcquire(1, TimeUnit.SECONDS)) continue;
      cluster.triggerCheckpoint(id).get();
      done++;
    }
    result.get().toJobExecutionResult(RunFlink.class.getClassLoader());
    Clocks end = Clocks.now();
    table.refresh();
    return (table.currentSnapshot().timestampMillis() - start.epochMillis()) / 1e3
        + " " + (end.cpuNanos() - start.cpuNanos()) / 1e9
        + " " + (end.pauseMillis() - start.pauseMillis()) / 1e3;
  }
}
