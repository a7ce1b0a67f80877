import java.util.Map;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/** Gives {@link Answers} to lines of {"path": ...}, the folder of a Hudi table, which may have Hudi's "options" and a condition, "where". */
public class Reader {
  record Request(String path, Map<String, String> options, String where) {}

  public static void main(String[] args) throws Exception {
    Answers answers = new Answers();
    SparkSession spark = Answers.spark().config("spark.serializer", "org.apache.spark.serializer.KryoSerializer").getOrCreate();
    answers.serve(Request.class, request -> {
      Dataset<Row> rows = spark.read().format("hudi").options(request.options == null ? Map.of() : request.options).load(request.path);
      return Answers.collect(request.where == null ? rows : rows.where(request.where));
    });
  }
}
