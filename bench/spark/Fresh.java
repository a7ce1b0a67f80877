import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;

/** Fresh METADATA QUERY: times a scan of an Iceberg table, in turns with one of a copy that Spark has just written. */
public class Fresh {
  private static final int WARM_UPS = 3, TURNS = 7;

  public static void main(String[] args) throws Exception {
    var spark = LocalSpark.reading().getOrCreate();
    var table = spark.read().format("iceberg").load(args[0]);
    table.writeTo("default_iceberg.copies.fresh").using("iceberg").createOrReplace();
    var both = Arrays.asList(table, spark.table("default_iceberg.copies.fresh"));
    String query = Files.readString(Path.of(args[1]));

    double[][] seconds = new double[2][TURNS];
    for (int turn = -WARM_UPS; turn < TURNS; turn++) {
      for (int i = 0; i < 2; i++) {
        both.get(i).createOrReplaceTempView("t");
        long start = System.nanoTime();
        spark.sql(query).collectAsList();
        seconds[i][Math.max(turn, 0)] = (System.nanoTime() - start) / 1e9;
      }
    }
    Arrays.sort(seconds[0]);
    Arrays.sort(seconds[1]);
    double left = seconds[0][TURNS / 2], fresh = seconds[1][TURNS / 2];
    System.out.printf("{\"scan_s\":%.2f,\"fresh_scan_s\":%.2f,\"scan_ratio\":%.2f}%n", left, fresh, left / fresh);
    System.exit(0);
  }
}
