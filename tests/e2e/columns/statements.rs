//! Statements about a table `t (id, v)` whose results do not depend on the plan.

use bsse_tests::literal;
use bsse_tests::literals::{Rng, pattern, valid};
use bsse_value::Kind;

const COMPARISONS: [&str; 6] = ["=", "<>", "<", "<=", ">", ">="];

const FITS_FLOAT: &str =
    "v = 0 OR v BETWEEN 1e-300 AND 1e300 OR v BETWEEN -1e300 AND -1e-300 OR v >= 'Infinity'";

/// Generates conditions on a column of one kind.
pub struct Conditions<'a> {
    pub kind: Kind,
    /// The literals in the table, so that equalities have matches.
    pub stored: &'a [String],
    pub rng: &'a mut Rng,
}

/// An operand, as text, and its type unless the server is to infer it.
struct Operand {
    text: String,
    ty: Option<String>,
}

impl Conditions<'_> {
    /// Any comparison, as a statement.
    pub fn any(&mut self) -> String {
        let (ty, kind) = self.operand_type();
        let op = self.pick(&COMPARISONS);
        let not = self.pick(&["", "NOT "]);
        let matches_patterns = matches!(self.kind, Kind::Text | Kind::Citext | Kind::Bytea);
        let (condition, operands) = match self.rng.u8(..9) {
            0 => (format!("{not}v {op} $1"), self.scalars(1, ty, kind)),
            1 => (format!("$1 {op} v"), self.scalars(1, ty, kind)),
            2 => (format!("v {not}BETWEEN $1 AND $2"), self.scalars(2, ty, kind)),
            3 => (format!("v IS {not}DISTINCT FROM $1"), self.scalars(1, ty, kind)),
            4 => (format!("v {op} {}($1)", self.pick(&["ANY", "ALL"])), self.array(ty, kind)),
            5 => self.list(not),
            6 => (format!("(v, id) {op} ($1, 20)"), self.scalars(1, ty, kind)),
            7.. if matches_patterns => {
                let like =
                    if self.kind == Kind::Bytea { "LIKE" } else { self.pick(&["LIKE", "ILIKE"]) };
                let text = match self.kind {
                    Kind::Bytea => self.pick(&["%", "_", "a%", r"%\000", r"\\%", "__%"]).to_owned(),
                    _ => pattern(self.rng),
                };
                (format!("v {not}{like} $1"), vec![Operand { text, ty: ty.map(String::from) }])
            }
            _ => (format!("v {op} $1"), self.scalars(1, ty, kind)),
        };
        self.statement(&condition, &operands)
    }

    /// A comparison that a blind index might serve, as a statement.
    pub fn equality(&mut self) -> String {
        let (ty, kind) = self.operand_type();
        let (condition, operands) = match self.rng.u8(..4) {
            0 => ("v = $1".to_owned(), self.scalars(1, ty, kind)),
            1 => ("$1 = v".to_owned(), self.scalars(1, ty, kind)),
            2 => ("v = ANY($1)".to_owned(), self.array(ty, kind)),
            _ => self.list(""),
        };
        self.statement(&condition, &operands)
    }

    /// Puts the operands in as literals, or binds them.
    fn statement(&mut self, condition: &str, operands: &[Operand]) -> String {
        // A numeric that no float can hold would fail every such statement.
        let is_float = |o: &Operand| o.ty.as_ref().is_some_and(|ty| ty.starts_with("float"));
        let condition = match self.kind == Kind::Numeric && operands.iter().any(is_float) {
            true => &format!("CASE WHEN {FITS_FLOAT} THEN {condition} END"),
            false => condition,
        };
        let query = format!("SELECT id FROM t WHERE {condition} ORDER BY id");
        if self.rng.bool() {
            return operands.iter().enumerate().rfold(query, |query, (at, operand)| {
                let cast = operand.ty.as_ref().map_or(String::new(), |ty| format!("::{ty}"));
                query.replace(&format!("${}", at + 1), &(literal(&operand.text) + &cast))
            });
        }
        let types: Vec<_> = operands.iter().map(|o| o.ty.as_deref().unwrap_or("unknown")).collect();
        let values: Vec<_> = operands.iter().map(|operand| literal(&operand.text)).collect();
        let (types, values) = (types.join(", "), values.join(", "));
        format!("DEALLOCATE ALL; PREPARE q({types}) AS {query}; EXECUTE q({values})")
    }

    /// From nine items on, PostgreSQL hashes a list.
    fn list(&mut self, not: &str) -> (String, Vec<Operand>) {
        let len = self.pick(&[2, 3, 12]);
        let items: Vec<_> = (1..=len).map(|n| format!("${n}")).collect();
        let null = self.pick(&["", "", ", NULL"]);
        (format!("v {not}IN ({}{null})", items.join(", ")), self.scalars(len, None, self.kind))
    }

    fn scalars(&mut self, count: usize, ty: Option<&str>, kind: Kind) -> Vec<Operand> {
        (0..count).map(|_| Operand { text: self.value(kind), ty: ty.map(String::from) }).collect()
    }

    fn array(&mut self, ty: Option<&str>, kind: Kind) -> Vec<Operand> {
        let quote =
            |text: String| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""));
        let len = self.pick(&[0, 1, 3, 12]);
        let mut items: Vec<_> = (0..len).map(|_| quote(self.value(kind))).collect();
        items.extend(self.pick(&[None, None, Some("NULL")]).map(String::from));
        vec![Operand {
            text: format!("{{{}}}", items.join(",")),
            ty: ty.map(|ty| format!("{ty}[]")),
        }]
    }

    fn value(&mut self, kind: Kind) -> String {
        match kind == self.kind && self.rng.u8(..4) > 0 {
            true => self.rng.choice(self.stored).unwrap().clone(),
            false => {
                let values = valid(kind, 5, self.rng);
                self.rng.choice(values).unwrap()
            }
        }
    }

    /// A type that a driver might bind, and the kind of its literals.
    fn operand_type(&mut self) -> (Option<&'static str>, Kind) {
        if self.rng.u8(..3) == 0 {
            return (None, self.kind);
        }
        if self.kind == Kind::Text {
            return (Some(self.pick(&["text", "varchar", "name", "bpchar"])), Kind::Text);
        }
        let kind = self.pick(&comparable(self.kind));
        (Some(kind.name()), kind)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }
}

/// The kinds that a value of `kind` can be compared with.
pub fn comparable(kind: Kind) -> Vec<Kind> {
    use Kind::*;
    match kind {
        Int4 | Int8 | Numeric | Float8 => vec![Int2, Int4, Int8, Numeric, Float4, Float8],
        Date | Timestamptz => vec![Date, Timestamp, Timestamptz],
        _ => vec![kind],
    }
}

/// Statements that compare stored values with each other. `p` is a plain copy of `t`.
pub const AMONG_ROWS: [&str; 11] = [
    "SELECT id, v FROM t ORDER BY v, id",
    "SELECT id FROM t ORDER BY v DESC NULLS LAST, id LIMIT 7",
    "SELECT min(id), count(*) FROM t GROUP BY v ORDER BY 1",
    "SELECT count(DISTINCT v), (SELECT count(*) FROM (SELECT v FROM t UNION SELECT v FROM t) u) FROM t",
    "SELECT id, rank() OVER (ORDER BY v), count(*) OVER (PARTITION BY v) FROM t ORDER BY id",
    "SELECT a.id, b.id FROM t a JOIN t b USING (v) ORDER BY 1, 2",
    "SELECT a.id, b.id FROM p a FULL JOIN t b ON a.v = b.v ORDER BY 1, 2",
    "SELECT id FROM t WHERE v IN (SELECT v FROM t WHERE id % 3 = 0) ORDER BY id",
    "SELECT id FROM t WHERE v NOT IN (SELECT v FROM t WHERE id % 3 = 0 AND v IS NOT NULL) ORDER BY id",
    "SELECT min(id) FROM t GROUP BY ARRAY[v, v] ORDER BY ARRAY[v, v]",
    "SELECT id FROM t WHERE v = (SELECT greatest(a.v, b.v) FROM t a, t b WHERE a.id = 3 AND b.id = 4) ORDER BY id",
];

/// Aggregates. Where equal values are spelt differently, the results depend on the order of rows.
pub fn aggregates(kind: Kind) -> Vec<String> {
    let functions: &[_] = match kind {
        Kind::Bool | Kind::Bytea | Kind::Uuid | Kind::Jsonb => &[],
        _ if kind.sum_kind().is_some() => &["min", "max", "sum", "avg"],
        _ => &["min", "max"],
    };
    let uses = |f| {
        [
            format!("SELECT {f}(v) FROM t"),
            format!("SELECT {f}(v) FROM t WHERE id < 0 OR v IS NULL"),
            format!("SELECT {f}(v) FROM t WHERE id % 7 = 0"),
            format!("SELECT {f}(v ORDER BY id) FROM t GROUP BY id / 3 ORDER BY id / 3"),
            format!("SELECT {f}(v) OVER (ORDER BY id) FROM t WHERE id < 14 ORDER BY id"),
            format!(
                "SELECT {f}(v) OVER (ORDER BY id ROWS 2 PRECEDING) FROM t WHERE id < 14 ORDER BY id"
            ),
        ]
    };
    functions.iter().flat_map(uses).collect()
}
