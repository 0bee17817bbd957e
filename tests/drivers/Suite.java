import java.io.PrintStream;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.sql.*;
import java.time.LocalDate;
import java.time.OffsetDateTime;
import java.time.format.DateTimeFormatter;
import java.util.HexFormat;
import java.util.UUID;
import org.postgresql.util.PGobject;

/** Runs suite.tsv with JDBC, and prints what each statement gives. */
class Suite {
    static final DateTimeFormatter MOMENT = DateTimeFormatter.ofPattern("yyyy-MM-dd HH:mm:ssx");

    /** Enough for the driver to go over to a named statement and the binary format. */
    static final int REPEATS = 7;

    public static void main(String[] login) throws Exception {
        var env = System.getenv();
        var url = "jdbc:postgresql://%s:%s/%s"
            .formatted(env.get("PGHOST"), env.get("PGPORT"), env.get("PGDATABASE"));
        var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        try (var connection = DriverManager.getConnection(url, env.get("PGUSER"), env.get("PGPASSWORD"))) {
            var call = connection.prepareStatement("SELECT bsse_login(?, ?, ?)");
            for (int i = 0; i < 3; i++) call.setString(i + 1, login[i]);
            call.execute();
            for (var line : new String(System.in.readAllBytes(), StandardCharsets.UTF_8).split("\n")) {
                out.println(run(connection, line.split("\t")));
            }
            batch(connection);
        }
    }

    static String run(Connection connection, String[] fields) {
        try (var statement = connection.prepareStatement(fields[0].replaceAll("\\$\\d+", "?"))) {
            for (int i = 2; i < fields.length; i++) {
                statement.setObject(i - 1, read(connection, fields[i].split(":", 2)));
            }
            if (!statement.execute()) return "-";
            if (fields[1].equals("any")) return "any";
            var first = write(statement.getResultSet());
            for (int i = 0; fields[0].startsWith("SELECT") && i < REPEATS; i++) {
                var again = write(statement.executeQuery());
                if (!again.equals(first)) return first + " and then " + again;
            }
            return first;
        } catch (SQLException error) {
            return "error:" + error.getSQLState();
        }
    }

    static Object read(Connection connection, String[] value) throws SQLException {
        if (value.length == 1) return null;
        var text = value[1];
        return switch (value[0]) {
            case "int4" -> Integer.valueOf(text);
            case "int8" -> Long.valueOf(text);
            case "numeric" -> new BigDecimal(text);
            case "float8" -> Double.valueOf(text);
            case "bool" -> text.equals("t");
            case "date" -> LocalDate.parse(text);
            case "timestamptz" -> OffsetDateTime.parse(text, MOMENT);
            case "uuid" -> UUID.fromString(text);
            case "bytea" -> HexFormat.of().parseHex(text.substring(2));
            case "text[]" -> connection.createArrayOf("text", text.replaceAll("[{}]", "").split(","));
            case "jsonb" -> {
                var document = new PGobject();
                document.setType("jsonb");
                document.setValue(text);
                yield document;
            }
            default -> text;
        };
    }

    static String write(ResultSet rows) throws SQLException {
        if (!rows.next()) return "-";
        // The driver calls the type of a column that has a sequence "serial"; none here has one.
        var type = rows.getMetaData().getColumnTypeName(1).replace("_text", "text[]");
        return type + ":" + switch (type) {
            case "bool" -> rows.getBoolean(1) ? "t" : "f";
            case "timestamptz" -> rows.getObject(1, OffsetDateTime.class).format(MOMENT);
            case "bytea" -> "\\x" + HexFormat.of().formatHex(rows.getBytes(1));
            case "text[]" -> "{" + String.join(",", (String[]) rows.getArray(1).getArray()) + "}";
            default -> rows.getObject(1);
        };
    }

    static void batch(Connection connection) throws SQLException {
        connection.setAutoCommit(false);
        connection.setTransactionIsolation(Connection.TRANSACTION_SERIALIZABLE);
        var insert = connection.prepareStatement("INSERT INTO pet (id, name) VALUES (?, ?)");
        for (int id = 10; id < 210; id++) {
            insert.setInt(1, id);
            insert.setString(2, "marmoset " + id);
            insert.addBatch();
        }
        insert.executeBatch();
        var select = connection.prepareStatement("SELECT name FROM pet WHERE id >= 10 ORDER BY id");
        select.setFetchSize(7);
        var rows = select.executeQuery();
        for (int id = 10; id < 210; id++) {
            if (!rows.next() || !rows.getString(1).equals("marmoset " + id)) throw new AssertionError(id);
        }
        connection.commit();
    }
}
