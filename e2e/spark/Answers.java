import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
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
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/** Answers each line of standard input with a line of JSON, which has "rows" or "error". It is compiled against each version of Spark. */
final class Answers {
  interface Handler<R> {
    List<?> rows(R request) throws Exception;
  }

  private final PrintStream out = System.out;

  /** Takes standard output for itself, so make it before Spark starts. */
  Answers() {
    System.setOut(System.err);
  }

  static SparkSession.Builder spark() {
    // Generated code costs more than it saves on so few rows.
    return SparkSession.builder()
        .master("local[2]")
        .config("spark.ui.enabled", "false")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.sql.session.timeZone", "UTC")
        .config("spark.sql.datetime.java8API.enabled", "true")
        .config("spark.sql.codegen.wholeStage", "false")
        .config("spark.sql.codegen.factoryMode", "NO_CODEGEN");
  }

  /** Ends the process when its input does. */
  <R> void serve(Class<R> type, Handler<R> handler) throws IOException {
    ObjectMapper json = new ObjectMapper();
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      R request = json.readValue(line, type);
      Object answer;
      try {
        answer = Map.of("rows", handler.rows(request));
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

  static List<Object> collect(Dataset<Row> rows) {
    return rows.collectAsList().stream().map(Answers::spell).toList();
  }

  /** Spells a value as the expected rows do. */
  private static Object spell(Object value) {
    if (value instanceof Row row) {
      Map<String, Object> fields = new LinkedHashMap<>();
      for (String name : row.schema().fieldNames()) {
        fields.put(name, spell(row.getAs(name)));
      }
      return fields;
    } else if (value instanceof scala.collection.Iterable<?> items) {
      List<Object> list = new ArrayList<>();
      for (var each = items.iterator(); each.hasNext(); ) {
        list.add(spell(each.next()));
      }
      return list;
    } else if (value instanceof BigDecimal decimal) {
      return decimal.toPlainString();
    } else if (value instanceof LocalDateTime time) {
      return DateTimeFormatter.ISO_LOCAL_DATE_TIME.format(time);
    } else if (value instanceof Temporal || value instanceof scala.Tuple2) {
      return value.toString();
    }
    return value;
  }
}
