import java.io.IOException;
import java.io.Serializable;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.time.LocalDate;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.core.memory.MemorySegmentFactory;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonFactory;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonParser;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonToken;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.data.binary.BinaryRowData;
import org.apache.flink.table.data.binary.BinarySegmentUtils;
import org.apache.flink.table.runtime.typeutils.RowDataSerializer;
import org.apache.flink.table.types.logical.LogicalTypeRoot;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.types.RowKind;
import org.apache.flink.util.Collector;

/** The two pipelines of bench/workloads/ for Flink: from JSON, through keyed state, to rows to upsert. */
public final class FlinkMerges {
  public static final JsonFactory JSON = new JsonFactory();

  public interface Merge extends Serializable {
    /** Reads the event at whose opening brace the parser stands. */
    RowData parse(JsonParser json) throws IOException;

    DataStream<RowData> apply(DataStream<RowData> events);

    /** The sink wants the partition's source column among them. */
    List<String> equalityColumns();
  }

  /** Streams an object's members into a row, with no tree in between. */
  private static final class RowReader implements Serializable {
    private final HashMap<String, Integer> positions = new HashMap<>();
    private final LogicalTypeRoot[] kinds;

    RowReader(RowType type) {
      kinds = new LogicalTypeRoot[type.getFieldCount()];
      for (int i = 0; i < kinds.length; i++) {
        positions.put(type.getFieldNames().get(i), i);
        kinds[i] = type.getTypeAt(i).getTypeRoot();
      }
    }

    GenericRowData read(JsonParser json) throws IOException {
      GenericRowData row = new GenericRowData(kinds.length);
      for (String name; (name = json.nextFieldName()) != null; ) {
        int position = positions.get(name);
        if (json.nextToken() != JsonToken.VALUE_NULL) row.setField(position, value(json, kinds[position]));
      }
      return row;
    }

    private static Object value(JsonParser json, LogicalTypeRoot kind) throws IOException {
      return switch (kind) {
        case BIGINT -> json.getLongValue();
        case DOUBLE -> json.getDoubleValue();
        case VARCHAR -> StringData.fromString(json.getText());
        case TIMESTAMP_WITH_LOCAL_TIME_ZONE -> TimestampData.fromEpochMillis(epochMillis(json.getText()));
        default -> throw new IllegalArgumentException("cannot read a " + kind);
      };
    }

    /** Takes 2026-01-01T00:00:00.000Z by position, since Instant.parse would cost more than the JSON. */
    private static long epochMillis(String text) {
      if (text.length() != 24) return Instant.parse(text).toEpochMilli();
      long days = LocalDate.of(number(text, 0, 4), number(text, 5, 7), number(text, 8, 10)).toEpochDay();
      long minutes = (days * 24 + number(text, 11, 13)) * 60 + number(text, 14, 16);
      return (minutes * 60 + number(text, 17, 19)) * 1000 + number(text, 20, 23);
    }

    private static int number(String text, int start, int end) {
      return Integer.parseInt(text, start, end, 10);
    }
  }

  /** adstream.yaml. The state is each request's row in Flink's binary form, before the lookup. */
  public static final class Ads extends RichFlatMapFunction<RowData, RowData> implements Merge {
    private static final int REQUEST_ID = 0, REQUEST_TIME = 1, AD_ID = 2;
    private static final int IMPRESSION_TIME = 9, CLICK_TIME = 10, CONVERSION_TIME = 11;
    private static final int CAMPAIGN_ID = 13, ADVERTISER = 14;
    private static final int MICROS = 6;

    private record Ad(Long campaign, StringData advertiser) {}

    private final RowType type;
    private final RowReader reader;
    private final String adsFile;
    private transient Map<Long, Ad> ads;
    private transient RowData.FieldGetter[] getters;
    private transient RowDataSerializer serializer;
    private transient ValueState<byte[]> stored;

    public Ads(RowType type, Path adsFile) {
      this.type = type;
      this.reader = new RowReader(type);
      this.adsFile = adsFile.toString();
    }

    @Override
    public RowData parse(JsonParser json) throws IOException {
      return reader.read(json);
    }

    @Override
    public DataStream<RowData> apply(DataStream<RowData> events) {
      return events
          .keyBy(Ads::key, Types.<Tuple2<String, Long>>TUPLE(Types.STRING, Types.LONG))
          .flatMap(this, events.getType());
    }

    @Override
    public List<String> equalityColumns() {
      return List.of("request_id", "request_time");
    }

    private static Tuple2<String, Long> key(RowData row) {
      return Tuple2.of(
          row.getString(REQUEST_ID).toString(), row.getTimestamp(REQUEST_TIME, MICROS).getMillisecond());
    }

    @Override
    public void open(OpenContext context) throws IOException {
      List<String> lines = Files.readAllLines(Path.of(adsFile));
      ads = new HashMap<>();
      for (String line : lines.subList(1, lines.size())) {
        String[] cells = line.split(",");
        byte[] advertiser = StringData.fromString(cells[2]).toBytes();
        ads.put(Long.valueOf(cells[0]), new Ad(Long.valueOf(cells[1]), StringData.fromBytes(advertiser)));
      }
      getters = new RowData.FieldGetter[CAMPAIGN_ID];
      for (int i = 0; i < getters.length; i++) getters[i] = RowData.createFieldGetter(type.getTypeAt(i), i);
      serializer = new RowDataSerializer(type);
      stored = getRuntimeContext().getState(new ValueStateDescriptor<>("row", byte[].class));
    }

    @Override
    public void flatMap(RowData event, Collector<RowData> out) throws IOException {
      GenericRowData row = new GenericRowData(type.getFieldCount());
      for (int i = 0; i < getters.length; i++) row.setField(i, getters[i].getFieldOrNull(event));
      byte[] bytes = stored.value();
      if (bytes != null) {
        BinaryRowData old = new BinaryRowData(row.getArity());
        old.pointTo(MemorySegmentFactory.wrap(bytes), 0, bytes.length);
        for (int i = 0; i < getters.length; i++) {
          row.setField(i, merged(i, getters[i].getFieldOrNull(old), row.getField(i)));
        }
      }
      BinaryRowData binary = serializer.toBinaryRow(bytes == null ? event : row);
      stored.update(
          BinarySegmentUtils.copyToBytes(binary.getSegments(), binary.getOffset(), binary.getSizeInBytes()));

      Ad ad = ads.get(row.getField(AD_ID));
      if (ad != null) {
        row.setField(CAMPAIGN_ID, ad.campaign());
        row.setField(ADVERTISER, ad.advertiser());
      }
      out.collect(row);
    }

    private static Object merged(int column, Object old, Object fresh) {
      if (old == null || fresh == null) return fresh == null ? old : fresh;
      return switch (column) {
        case IMPRESSION_TIME -> isEarlier(old, fresh) ? old : fresh;
        case CLICK_TIME, CONVERSION_TIME -> isEarlier(old, fresh) ? fresh : old;
        default -> fresh;
      };
    }

    private static boolean isEarlier(Object time, Object other) {
      return ((TimestampData) time).compareTo((TimestampData) other) < 0;
    }
  }

  /**
   * orders_cdc.yaml. The sink deletes only within a partition, and a change does not name the region that
   * the order was in, so that is the state.
   */
  public static final class Orders extends RichFlatMapFunction<RowData, RowData> implements Merge {
    private static final int ORDER_ID = 0, REGION = 1;
    private static final String NO_REGION = ""; // A null state means that there is no such order.

    private final RowReader reader;
    private transient ValueState<String> stored;

    public Orders(RowType type) {
      reader = new RowReader(type);
    }

    @Override
    public RowData parse(JsonParser json) throws IOException {
      RowData before = null;
      RowData after = null;
      for (String name; (name = json.nextFieldName()) != null; ) {
        if (json.nextToken() != JsonToken.START_OBJECT) continue;
        if (name.equals("after")) after = reader.read(json);
        else if (name.equals("before")) before = reader.read(json);
        else json.skipChildren();
      }
      if (after != null) return after;
      before.setRowKind(RowKind.DELETE);
      return before;
    }

    @Override
    public DataStream<RowData> apply(DataStream<RowData> events) {
      return events.keyBy(row -> row.getLong(ORDER_ID), Types.LONG).flatMap(this, events.getType());
    }

    @Override
    public List<String> equalityColumns() {
      return List.of("order_id", "region");
    }

    @Override
    public void open(OpenContext context) {
      stored = getRuntimeContext().getState(new ValueStateDescriptor<>("region", Types.STRING));
    }

    @Override
    public void flatMap(RowData change, Collector<RowData> out) throws IOException {
      String old = stored.value();
      String region = null;
      if (change.getRowKind() != RowKind.DELETE) {
        region = change.isNullAt(REGION) ? NO_REGION : change.getString(REGION).toString();
      }
      if (old != null && !old.equals(region)) {
        GenericRowData removal = new GenericRowData(RowKind.DELETE, change.getArity());
        removal.setField(ORDER_ID, change.getLong(ORDER_ID));
        removal.setField(REGION, old.equals(NO_REGION) ? null : StringData.fromString(old));
        out.collect(removal);
      }
      if (region == null) {
        stored.clear();
        return;
      }
      if (!region.equals(old)) stored.update(region.intern());
      out.collect(change);
    }
  }
}
