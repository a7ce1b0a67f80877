import java.sql.*;

/** Prints what pgJDBC finds of the table kinds. Takes a JDBC URL. */
public class PgwireClient {
  public static void main(String[] args) throws SQLException {
    try (Connection conn = DriverManager.getConnection(args[0])) {
      DatabaseMetaData meta = conn.getMetaData();
      print(meta.getTables(conn.getCatalog(), conn.getSchema(), "%", new String[] {"TABLE"}), "TABLE_NAME");
      print(meta.getColumns(null, null, "kinds", "c\\_%"), "TYPE_NAME");
      print(meta.getPrimaryKeys(null, null, "kinds"), "COLUMN_NAME");
      print(meta.getIndexInfo(null, null, "kinds", false, false), "COLUMN_NAME");
      conn.setAutoCommit(false);
      PreparedStatement select = conn.prepareStatement("SELECT c_decimal FROM kinds WHERE c_date = ? ORDER BY id");
      select.setFetchSize(1);
      select.setDate(1, Date.valueOf("2024-01-02"));
      print(select.executeQuery(), "c_decimal");
    }
  }

  static void print(ResultSet rows, String column) throws SQLException {
    while (rows.next()) {
      System.out.print(rows.getString(column) + " ");
    }
    System.out.println();
  }
}
