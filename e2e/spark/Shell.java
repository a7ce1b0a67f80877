import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.spark.Spark3Util;
import org.apache.iceberg.spark.actions.SparkActions;
import org.apache.spark.sql.SparkSession;

/**
 * Gives {@link Answers} to lines of {"sql": ...}, or {"catalog": {...}} to begin a session in which that is the catalog tarn,
 * or {"orphans": TABLE} to remove a table's orphan files of any age, which the procedure leaves to the Action API.
 */
public class Shell {
  record Request(String sql, Map<String, String> catalog, String orphans) {}

  private SparkSession spark = Answers.spark()
      .config("spark.sql.extensions", "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions")
      .config("spark.sql.shuffle.partitions", "1")
      .config("spark.sql.adaptive.enabled", "false")
      .getOrCreate();

  public static void main(String[] args) throws Exception {
    new Answers().serve(Request.class, new Shell()::rows);
  }

  private List<?> rows(Request request) throws Exception {
    if (request.catalog != null) {
      spark = spark.newSession();
      SparkSession.setActiveSession(spark);
      spark.conf().set("spark.sql.catalog.tarn", "org.apache.iceberg.spark.SparkCatalog");
      request.catalog.forEach((key, value) -> spark.conf().set("spark.sql.catalog.tarn." + key, value));
      return List.of();
    } else if (request.orphans != null) {
      var result = SparkActions.get(spark).deleteOrphanFiles(Spark3Util.loadIcebergTable(spark, request.orphans))
          .olderThan(System.currentTimeMillis()).usePrefixListing(true).execute();
      List<Object> rows = new ArrayList<>();
      result.orphanFileLocations().forEach(location -> rows.add(Map.of("location", location)));
      return rows;
    }
    return Answers.collect(spark.sql(request.sql));
  }
}
