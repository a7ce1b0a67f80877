import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.time.LocalDateTime;
import java.time.format.DateTimeFormatter;
import java.time.temporal.Temporal;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.spark.Spark3Util;
import org.apache.iceberg.spark.actions.SparkActions;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/**
 * Answers each line of standard input with a line of JSON, which has "rows" or "error".
 * A line is {"sql": ...}, or {"catalog": {...}} to begin a session in which that is the catalog tarn,
 * or {"orphans": TABLE} to remove a table's orphan files of any age, which the procedure leaves to the Action API.
 */
public class Shell {
  record Request(String sql, Map<String, String> catalog, String orphans) {}

  public static void main(String[] args) throws Exception {
    PrintStream out = System.out;
    System.setOut(System.err);
    // Generated code costs more than it saves on so few rows.
    SparkSession spark = SparkSession.builder()
        .master("local[2]")
        .config("spark.ui.enabled", "false")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.sql.extensions", "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions")
        .config("spark.sql.session.timeZone", "UTC")
        .config("spark.sql.datetime.java8API.enabled", "true")
        .config("spark.sql.shuffle.partitions", "1")
        .config("spark.sql.adaptive.enabled", "false")
        .config("spark.sql.codegen.wholeStage", "false")
        .config("spark.sql.codegen.factoryMode", "NO_CODEGEN")
        .getOrCreate();
    ObjectMapper json = new ObjectMapper();
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      Request request = json.readValue(line, Request.class);
      Object answer = Map.of();
      try {
        if (request.catalog != null) {
          spark = spark.newSession();
          SparkSession.setActiveSession(spark);
          spark.conf().set("spark.sql.catalog.tarn", "org.apache.iceberg.spark.SparkCatalog");
          for (var setting : request.catalog.entrySet()) {
            spark.conf().set("spark.sql.catalog.tarn." + setting.getKey(), setting.getValue());
          }
        } else if (request.orphans != null) {
          var result = SparkActions.get(spark).deleteOrphanFiles(Spark3Util.loadIcebergTable(spark, request.orphans))
              .olderThan(System.currentTimeMillis()).usePrefixListing(true).execute();
          List<Object> rows = new ArrayList<>();
          result.orphanFileLocations().forEach(location -> rows.add(Map.of("location", location)));
          answer = Map.of("rows", rows);
        } else {
          answer = Map.of("rows", spark.sql(request.sql).collectAsList().stream().map(Shell::spell).toList());
        }
      } catch (Exception e) {
        e.printStackTrace();
        StringBuilder causes = new StringBuilder();
        for (Throwable cause = e; cause != null; cause = cause.getCause()) {
          causes.append(cause.toString().lines().findFirst().orElse("")).append('\n');
        }
        answer = Map.of("error", causes.toString());
      }
      out.write(json.writeValueAsBytes(answer));
      out.println();
      out.flush();
    }
    System.exit(0);
  }

  /** Spells a value as the expected rows do. */
  static Object spell(Object value) {
    if (value instanceof Row row) {
      Map<String, Object> fields = new LinkedHashMap<>();
      for (String name : row.schema().fieldNames()) {
        fields.put(name, spell(row.getAs(name)));
      }
      return fields;
    } else if (value instanceof BigDecimal decimal) {
      return decimal.toPlainString();
    } else if (value instanceof LocalDateTime time) {
      return DateTimeFormatter.ISO_LOCAL_DATE_TIME.format(time);
    } else if (value instanceof Temporal || value instanceof scala.collection.Iterable) {
      return value.toString();
    }
    return value;
  }
}
