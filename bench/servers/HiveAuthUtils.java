package org.apache.hadoop.hive.common.auth;

import java.net.InetSocketAddress;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.thrift.transport.TServerSocket;

/** The metastore has no option for the address that it binds, so this stands in for Hive's own class. */
public class HiveAuthUtils {
  public static TServerSocket getServerSocket(String host, int port) throws Exception {
    return new TServerSocket(new InetSocketAddress("127.0.0.1", port));
  }

  /** Creates the tables for locks, and serves. */
  public static void main(String[] arguments) throws Throwable {
    TxnDbUtil.prepDb(new HiveConf());
    HiveMetaStore.main(arguments);
  }
}
