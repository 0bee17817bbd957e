//! Plants a marker on its way to a protected column, and looks for it in what would be sent.

use fastrand::Rng;

use super::{Connection, rendered};
use crate::Origin;

const MARKER: &str = "zq7marker";

/// In the templates, `@v` is the value, `@c` the protected column, `@t` its table, and `@p` a
/// condition that compares the two. Those of the second list of each pair are never safe.
const SPELLINGS: &[&str] = &["'@m'", "E'@m\\n'", "$q$@m$q$", "U&'@m' UESCAPE '!'", "'é'\n'@m'"];
const VALUES: [&[&str]; 2] = [
    &[
        "(@v)",
        "(@v)::varchar(20)",
        "CAST(@v AS text)",
        "coalesce(NULL, @v)",
        "CASE WHEN 1 = 1 THEN @v END",
        "(SELECT @v)",
        "(SELECT x FROM (VALUES (1, @v), (2, 'other')) v (i, x) WHERE i = 1)",
        "(WITH w AS (SELECT @v AS x) SELECT * FROM w)",
        "(SELECT NULL UNION ALL SELECT @v)",
        "(SELECT u FROM unnest(ARRAY[@v]) u)",
        "/* @m */ @v",
    ],
    &["lower(@v)", "(@v || '')", "(ARRAY[@v])[1]", "nullif(@v, '')", "(ROW(@v)).f1", "\"@m\""],
];
const COLUMNS: [&[&str]; 2] = [
    &["tag", "k.tag", "coalesce(@c, NULL)", "(SELECT @c)", "CASE WHEN true THEN @c END"],
    &["tga", "x.tag", "(@c)::text", "concat(@c)", "(k).tag", "to_jsonb(k)", "(@c COLLATE \"C\")"],
];
const TABLES: [&[&str]; 2] = [
    &[
        "keeper",
        "public.keeper",
        "(SELECT * FROM @t k)",
        "(SELECT id, memo AS tag FROM keeper)",
        "(wings JOIN @t k USING (id))",
        "(WITH c AS (SELECT id, tag FROM @t k) TABLE c)",
    ],
    &["keepr", "(SELECT id, concat(tag) AS tag FROM keeper)"],
];
const CONDITIONS: [&[&str]; 2] = [
    &[
        "@c = @v",
        "@v < @c",
        "@c IN ('a', @v)",
        "@c = ANY (ARRAY[@v])",
        "@c BETWEEN 'a' AND @v",
        "@c ILIKE @v ESCAPE '!'",
        "@c IS DISTINCT FROM @v",
        "(1, @c) = (1, @v)",
        "@c IN (SELECT @v)",
        "CASE @c WHEN @v THEN true END",
        "nullif(@c, @v) IS NULL",
        "NOT (@p) OR 1 = 2",
        "EXISTS (SELECT WHERE @p)",
    ],
    &["@c ~ @v", "position(@v IN @c) > 0", "@c = = @v", "JSON_ARRAY(@p) IS NULL"],
];
const STATEMENTS: [&[&str]; 2] = [
    &[
        "SELECT 1 FROM @t k WHERE @p",
        "SELECT @p FROM @t k",
        "SELECT count(*) FILTER (WHERE @p) FROM @t k",
        "SELECT FROM @t k JOIN pg_am ON @p",
        "SELECT FROM @t k ORDER BY @p",
        "SELECT row_number() OVER (PARTITION BY @p) FROM @t k",
        "SELECT FROM @t k GROUP BY ROLLUP (@p)",
        "EXPLAIN DELETE FROM keeper k WHERE @p",
        "UPDATE keeper SET (wing, memo) = (1, @v)",
        "INSERT INTO keeper VALUES (1, 'a'), (2, @v)",
        "INSERT INTO keeper (tag) SELECT @v",
        "INSERT INTO keeper AS k VALUES (1) ON CONFLICT (id) DO UPDATE SET tag = @v RETURNING @p",
        "MERGE INTO keeper k USING wings ON @p WHEN NOT MATCHED THEN INSERT (memo) VALUES (@v)",
        "COPY (SELECT FROM @t k WHERE @p) TO STDOUT",
        "CREATE TABLE n AS SELECT FROM @t k WHERE @p",
        "ALTER TABLE keeper ALTER tag SET DEFAULT (@v)",
        "SELECT * FROM bsse_search(@v)",
        "SELECT bsse_login('k', 'm', @v)",
        "PREPARE p AS SELECT FROM @t k WHERE @p",
    ],
    &["DO $do$ BEGIN UPDATE keeper SET tag = @v; END $do$", "CREATE VIEW n AS SELECT @p FROM @t k"],
];

fn pick(rng: &mut Rng, [safe, never]: [&[&'static str]; 2]) -> &'static str {
    let list = if rng.u8(..12) == 0 { never } else { safe };
    list[rng.usize(..list.len())]
}

fn expand(rng: &mut Rng, template: &str, depth: usize) -> String {
    let mut parts = template.split('@');
    let mut sql = parts.next().unwrap().to_owned();
    for part in parts {
        let leaf = depth > 4 || rng.bool();
        let next = match &part[..1] {
            "m" => MARKER,
            "v" if leaf => SPELLINGS[rng.usize(..SPELLINGS.len())],
            "v" => pick(rng, VALUES),
            "c" if leaf => "tag",
            "c" => pick(rng, COLUMNS),
            "t" if leaf => "keeper",
            "t" => pick(rng, TABLES),
            _ => pick(rng, CONDITIONS),
        };
        sql += &(expand(rng, next, depth + 1) + &part[1..]);
    }
    sql
}

#[test]
fn a_marker_never_survives() {
    let connections = [Connection::new(), Connection::extended()];
    let (mut sealed, mut refused) = (0, 0);
    for seed in 0..2000 {
        let mut rng = Rng::with_seed(seed);
        let template = pick(&mut rng, STATEMENTS);
        let sql = expand(&mut rng, template, 0);
        let seen = match connections[rng.usize(..2)].plan(&sql) {
            Ok(plan) => {
                assert!(!plan.is_verbatim(), "seed {seed}: {sql}");
                let statement = &plan.statements[0];
                let mut origins = statement.parameters.iter().map(|parameter| &parameter.origin);
                let hoisted =
                    origins.any(|o| matches!(o, Origin::Literal(t) if t.contains(MARKER)));
                sealed +=
                    usize::from(hoisted || statement.literals().any(|l| l.text.contains(MARKER)));
                assert!(Connection::parses(&rendered(&plan)), "seed {seed}: {sql}");
                rendered(&plan)
            }
            Err(refusal) => {
                refused += 1;
                format!("{refusal:?}")
            }
        };
        assert!(!seen.contains(MARKER), "seed {seed}: {sql}\n{seen}");
    }
    assert!(sealed > 1000 && refused > 200, "{sealed} sealed, {refused} refused");
}

/// Damage may well send the marker elsewhere. It must not make the analysis fail.
#[test]
fn damaged_statements_get_an_answer() {
    let connection = Connection::new();
    for seed in 0..2000 {
        let mut rng = Rng::with_seed(seed);
        let template = pick(&mut rng, STATEMENTS);
        let sql = expand(&mut rng, template, 2);
        let mut words: Vec<&str> = sql.split(' ').collect();
        let (a, b) = (rng.usize(..words.len()), rng.usize(..words.len()));
        words[a] = if rng.bool() { words[b] } else { "" };
        let sql = words.join(" ");
        // A panic would be caught and reported as this code.
        assert_ne!(connection.outcome(&sql), "!54000", "seed {seed}: {sql}");
    }
}
