import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

/** A name node and a data node in one process, on loopback. Arguments: the RPC port and the HTTP port. */
public class HdfsServer {
  public static void main(String[] ports) throws Exception {
    String folder = Path.of("").toAbsolutePath().toString();
    HdfsConfiguration settings = new HdfsConfiguration();
    settings.set("fs.defaultFS", "hdfs://127.0.0.1:" + ports[0]);
    settings.set("dfs.namenode.http-address", "127.0.0.1:" + ports[1]);
    settings.set("dfs.datanode.hostname", "127.0.0.1");
    for (String address : new String[] {"address", "ipc.address", "http.address"}) {
      settings.set("dfs.datanode." + address, "127.0.0.1:0");
    }
    settings.set("hadoop.tmp.dir", folder);
    settings.set("dfs.replication", "1");
    settings.set("dfs.namenode.safemode.extension", "0");
    settings.set("dfs.namenode.redundancy.considerLoad", "false");
    settings.set("dfs.namenode.edits.noeditlogchannelflush", "true");
    settings.set("dfs.client.block.write.locateFollowingBlock.initial.delay.ms", "10");
    settings.set("dfs.client.block.write.locateFollowingBlock.retries", "20");
    settings.set("dfs.datanode.du.reserved", "0");
    settings.set("dfs.blocksize", "8388608");

    DefaultMetricsSystem.setMiniClusterMode(true);
    NameNode.format(settings);
    NameNode names = NameNode.createNameNode(new String[0], settings);
    DataNode data = DataNode.createDataNode(new String[0], settings);
    while (!data.isDatanodeFullyStarted() || names.getNamesystem().getCapacityTotal() == 0) {
      Thread.sleep(50);
    }
    Files.createFile(Path.of("ready"));
    names.join();
  }
}
