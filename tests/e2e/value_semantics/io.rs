//! Input, output and casts.

use bsse_tests::literals::{self, Rng};
use bsse_value::Kind;

use super::oracle::{Oracle, Outcome, assert_same};

const MOMENTS: [Kind; 3] = [Kind::Date, Kind::Timestamp, Kind::Timestamptz];

const ZONES: [&str; 12] = [
    "America/New_York",
    "Europe/Berlin",
    "Australia/Lord_Howe",
    "America/Sao_Paulo",
    "Pacific/Apia",
    "Europe/Dublin",
    "Asia/Kathmandu",
    "Etc/UTC",
    "-7",
    "5.5",
    "GMT-02:00",
    "+03:30",
];

/// What we and PostgreSQL make of each literal.
fn read(oracle: &mut Oracle, kind: Kind, literals: &[String]) -> Vec<(String, Outcome, Outcome)> {
    let expression = oracle.describe_sql(kind, &format!("a::{kind}"));
    let theirs = oracle.evaluate(&expression, literals);
    let ours = |literal| oracle.describe(kind, kind.parse(literal, &oracle.settings));
    literals
        .iter()
        .zip(theirs)
        .map(|(literal, theirs)| (literal.clone(), ours(literal), theirs))
        .collect()
}

/// We read these too, whatever the server's version: a space before an exponent.
fn only_15_reads(kind: Kind, literal: &str) -> bool {
    let exponent = literal.split_once(['e', 'E']).map(|(_, exponent)| exponent);
    kind == Kind::Numeric && exponent.is_some_and(|text| text.starts_with(char::is_whitespace))
}

#[test]
fn names_and_oids_are_the_catalogs() {
    let mut oracle = Oracle::new();
    let mut known = 0;
    for row in oracle.sql.query("SELECT oid, typname FROM pg_type WHERE oid < 10000", &[]).unwrap()
    {
        let kind = Kind::from_oid(row.get(0));
        assert_eq!(kind, Kind::from_name(row.get(1)));
        known += usize::from(kind.is_some_and(|kind| kind.oid() == Some(row.get(0))));
    }
    assert_eq!(known, Kind::all().filter_map(Kind::oid).count());
}

#[test]
fn valid_literals_read_and_print_alike() {
    let (mut oracle, mut rng) = (Oracle::new(), Rng::with_seed(1));
    for kind in Kind::all() {
        let cases = read(&mut oracle, kind, &literals::valid(kind, 1000, &mut rng));
        assert_eq!(cases.iter().find(|(_, _, theirs)| theirs.is_err()), None);
        assert_same(kind.name(), cases);
    }
    oracle.set("bytea_output", "escape");
    assert_same(
        "escape",
        read(&mut oracle, Kind::Bytea, &literals::valid(Kind::Bytea, 200, &mut rng)),
    );
}

#[test]
fn invalid_literals_get_the_same_sqlstate() {
    let mut oracle = Oracle::new();
    let mut cases = Vec::new();
    for kind in Kind::all() {
        let literals: Vec<_> = literals::invalid(kind).into_iter().map(String::from).collect();
        cases.extend(read(&mut oracle, kind, &literals));
    }
    assert_eq!(cases.iter().find(|(_, _, theirs)| theirs.is_ok()), None);
    assert_same("invalid literals", cases);
}

#[test]
fn a_damaged_literal_is_refused_or_means_the_same() {
    let (mut oracle, mut rng) = (Oracle::new(), Rng::with_seed(2));
    let others = Kind::all().filter(|kind| !MOMENTS.contains(kind)).map(|kind| (kind, "ISO, MDY"));
    let moments =
        MOMENTS.map(|kind| ["ISO, MDY", "ISO, DMY", "ISO, YMD"].map(|style| (kind, style)));
    for (kind, style) in others.chain(moments.into_iter().flatten()) {
        oracle.set("DateStyle", style);
        let sound = literals::valid(kind, 30, &mut rng);
        let damaged =
            sound.iter().cycle().take(8000).map(|literal| literals::damage(literal, &mut rng));
        let accepted: Vec<_> = damaged
            .filter(|literal| kind.parse(literal, &oracle.settings).is_ok())
            .filter(|literal| !only_15_reads(kind, literal))
            .collect();
        assert_same(&format!("{kind}, {style}"), read(&mut oracle, kind, &accepted));
    }
}

#[test]
fn the_largest_and_smallest_numerics_survive() {
    let literals = ["9e131071", "-1e-16383", "0e-16383", "0e999999999"].map(String::from);
    assert_same("numeric", read(&mut Oracle::new(), Kind::Numeric, &literals));
}

#[test]
fn floats_print_the_same_digits() {
    let (mut oracle, mut rng) = (Oracle::new(), Rng::with_seed(3));
    // Ties and halfway points need short decimals, or floats with few bits after the point. At
    // a power of two, the gap below is half the gap above.
    let mut floats: Vec<f64> = (0..2046).map(|power| f64::from_bits(power << 52)).collect();
    for _ in 0..5000 {
        floats.push(format!("{}e{}", rng.u16(..), rng.u8(..30)).parse().unwrap());
        floats.push((rng.u64(..) >> rng.u8(..45)) as f64 / f64::from(1 << rng.u8(..12)));
    }
    let literals: Vec<_> = floats.iter().map(|float| format!("{float:e}")).collect();
    for kind in [Kind::Float4, Kind::Float8] {
        assert_same(kind.name(), read(&mut oracle, kind, &literals));
    }
}

#[test]
fn time_zones_and_date_styles_are_followed() {
    let (mut oracle, mut rng) = (Oracle::new(), Rng::with_seed(4));
    let styles = ["ISO", "SQL", "Postgres", "German"];
    let styles = ["MDY", "DMY", "YMD"].map(|order| styles.map(|style| format!("{style}, {order}")));
    for (zone, style) in ZONES.iter().zip(styles.as_flattened()) {
        oracle.set("TimeZone", zone);
        for style in ["ISO, MDY", style] {
            oracle.set("DateStyle", style);
            for kind in MOMENTS {
                let what = format!("{kind} in {zone}, {style}");
                let literals = literals::valid(kind, 100, &mut rng);
                assert_same(&what, read(&mut oracle, kind, &literals));

                // What was printed need not read back, but it must not be misread.
                let settings = &oracle.settings;
                let printed: Vec<_> = (literals.iter())
                    .filter_map(|literal| {
                        kind.print(&kind.parse(literal, settings).ok()?, settings).ok()
                    })
                    .filter(|printed| kind.parse(printed, settings).is_ok())
                    .collect();
                assert_same(&what, read(&mut oracle, kind, &printed));
            }
        }
    }
}

#[test]
fn zone_abbreviations_mean_the_same() {
    let mut oracle = Oracle::new();
    let mut literals =
        oracle.sql.rows("SELECT '2001-05-14 09:00 ' || abbrev FROM pg_timezone_abbrevs");
    literals.retain(|literal| Kind::Timestamptz.parse(literal, &oracle.settings).is_ok());
    assert_same("abbreviations", read(&mut oracle, Kind::Timestamptz, &literals));

    // These have meanings of their own, some of them several, which PostgreSQL 18 prefers.
    let years = ["1800", "1898", "1930", "1957", "2001", "9000"];
    let literals = years.map(|year| literals.iter().map(|literal| literal.replace("2001", year)));
    let literals: Vec<_> = literals.into_iter().flatten().collect();
    for zone in [
        "Asia/Shanghai",
        "Asia/Seoul",
        "Asia/Manila",
        "America/Havana",
        "Pacific/Honolulu",
        "UTC+3",
    ] {
        oracle.set("TimeZone", zone);
        assert_same(zone, read(&mut oracle, Kind::Timestamptz, &literals));
    }
}

#[test]
fn damaged_binary_values_are_received_alike() {
    let (mut oracle, mut rng) = (Oracle::new(), Rng::with_seed(5));
    for kind in Kind::ENCRYPTED {
        oracle.sql.run(&format!("CREATE TABLE received_{kind} (v {kind})"));
        let description = oracle.describe_sql(kind, "v");
        let mut cases = Vec::new();
        for literal in literals::valid(kind, 50, &mut rng) {
            let mut binary = kind.parse(&literal, &oracle.settings).unwrap();
            match rng.usize(..binary.len() + 2) {
                at if at < binary.len() => binary[at] ^= 1 << rng.u8(..8),
                at if at == binary.len() => binary.push(rng.u8(..)),
                _ => drop(binary.pop()),
            }
            let field = [&[0, 1][..], &(binary.len() as u32).to_be_bytes(), &binary].concat();
            let copy = format!("COPY received_{kind} FROM STDIN (FORMAT binary)");
            let mut writer = oracle.sql.copy_in(&copy).unwrap();
            let stream = [&b"PGCOPY\n\xff\r\n\0"[..], &[0; 8], &field, &[0xFF; 2]].concat();
            std::io::Write::write_all(&mut writer, &stream).unwrap();
            let take = format!("DELETE FROM received_{kind} RETURNING {description}");
            // PostgreSQL's codes for a short or unknown format are those of its protocol.
            let theirs =
                writer.finish().map_err(|_| String::new()).map(|_| oracle.sql.value(&take));
            let ours = oracle.describe(kind, kind.receive(&binary)).map_err(|_| String::new());
            cases.push((hex::encode(binary), ours, theirs));
        }
        assert_same(kind.name(), cases);
    }
}

#[test]
fn assignment_casts_give_the_same_values() {
    let (mut oracle, mut rng) = (Oracle::new(), Rng::with_seed(6));
    for to in Kind::ENCRYPTED {
        oracle.sql.run(&format!("CREATE TABLE assigned_{to} (v {to})"));
    }
    let sources = Kind::all().filter(|kind| !matches!(kind, Kind::Interval | Kind::Inet));
    let sources = sources.map(|from| (from, "UTC", &Kind::ENCRYPTED[..]));
    let zoned =
        MOMENTS.map(|from| ZONES.map(|zone| (from, zone, &[Kind::Date, Kind::Timestamptz][..])));
    for (from, zone, targets) in sources.chain(zoned.into_iter().flatten()) {
        oracle.set("TimeZone", zone);
        let mut literals = literals::valid(from, 60, &mut rng);
        // West of Greenwich PostgreSQL casts its first instant to a date that it cannot read.
        literals.retain(|literal| zone == "UTC" || literal != "4714-11-24 BC");
        for &to in targets {
            let description = oracle.describe_sql(to, "v");
            let insert = format!(
                "INSERT INTO assigned_{to} VALUES (a::{from}) RETURNING {description} INTO r"
            );
            let theirs = oracle.execute(&insert, &literals, &literals);
            let settings = &oracle.settings;
            let cases = literals.iter().zip(theirs).map(|(literal, theirs)| {
                let converted = from
                    .parse(literal, settings)
                    .and_then(|plain| from.convert(&plain, to, settings));
                (literal, oracle.describe(to, converted), theirs)
            });
            assert_same(&format!("{from} to {to} in {zone}"), cases);
        }
    }
}
