//! The crate and the C client, which share no code, both give what `vectors.json` says.

use std::{path::Path, process::Command};

use bsse_device::{DeviceKey, Error, Filter, Reading, Shape, Word};
use serde_json::Value;

fn vectors(section: &str) -> Vec<Value> {
    let all: Value = serde_json::from_str(include_str!("../vectors.json")).unwrap();
    let cases = all[section].as_array().unwrap().clone();
    assert!(!cases.is_empty());
    cases
}

fn text<'a>(case: &'a Value, field: &str) -> &'a str {
    case[field].as_str().unwrap()
}

fn bytes<T: TryFrom<Vec<u8>>>(case: &Value, field: &str) -> T {
    hex::decode(text(case, field)).unwrap().try_into().ok().unwrap()
}

fn key_text(case: &Value) -> String {
    text(&vectors("keys")[case["key"].as_u64().unwrap() as usize], "text").to_owned()
}

fn key(case: &Value) -> DeviceKey {
    key_text(case).parse().unwrap()
}

/// Hands out the case's random bytes in order.
fn replay(case: &Value) -> impl FnMut(&mut [u8]) {
    let mut random = bytes::<Vec<u8>>(case, "random").into_iter();
    move |out| out.fill_with(|| random.next().unwrap())
}

#[test]
fn keys_are_written_as_listed_and_mistyped_ones_refused() {
    for case in vectors("keys") {
        let number = |field: &str| case[field].as_i64().unwrap() as i32;
        let shape = Shape::new(number("bits"), number("hashes")).unwrap();
        assert_eq!(shape.capacity(), number("capacity") as usize);
        let (values, words) = (bytes(&case, "value_key"), bytes(&case, "word_key"));
        let key =
            DeviceKey::new(bytes(&case, "keyring"), bytes(&case, "id"), shape, &values, &words);
        let mut written = String::new();
        key.expose(&mut written).unwrap();
        assert_eq!((&*written, written.len()), (text(&case, "text"), DeviceKey::TEXT_LEN));
    }
    for bad in vectors("bad_keys") {
        assert_eq!(bad.as_str().unwrap().parse::<DeviceKey>().err(), Some(Error::Key));
    }
}

#[test]
fn trapdoors_and_filters_are_as_listed() {
    for case in vectors("trapdoors") {
        let trapdoor = key(&case).trapdoor(Word::only(text(&case, "word").as_bytes()).unwrap());
        assert_eq!(hex::encode(trapdoor.expose()), case["trapdoor"]);
    }
    for case in vectors("filters") {
        let mut buffer = [0xff; Filter::MAX_LEN];
        let filter = key(&case).filter(text(&case, "text"), replay(&case), &mut buffer);
        assert_eq!(filter.ok().map(|f| f.to_string()).as_deref(), case["filter"].as_str());
    }
}

#[test]
fn values_are_as_listed() {
    for case in vectors("values") {
        let plain: Vec<u8> = bytes(&case, "plaintext");
        let reading = match text(&case, "type") {
            "text" => Reading::Text(str::from_utf8(&plain).unwrap()),
            "bytea" => Reading::Bytea(&plain),
            "int4" => Reading::Int4(i32::from_be_bytes(bytes(&case, "plaintext"))),
            "int8" => Reading::Int8(i64::from_be_bytes(bytes(&case, "plaintext"))),
            "float8" => Reading::Float8(f64::from_be_bytes(bytes(&case, "plaintext"))),
            "bool" => Reading::Bool(plain == [1]),
            "timestamptz" => Reading::Timestamptz(i64::from_be_bytes(bytes(&case, "plaintext"))),
            _ => Reading::Jsonb(str::from_utf8(&plain[1..]).unwrap()),
        };
        let mut buffer = [0xff; 1024];
        let sealed = key(&case).seal(reading, replay(&case), &mut buffer).unwrap();
        assert_eq!(sealed.to_string(), case["value"]);
    }
}

#[test]
fn the_c_client_agrees() {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("device-client");
    let mut cc = Command::new("cc");
    cc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/c/client.c")).arg("-o").arg(&program);
    assert!(cc.args(["-std=c11", "-lsodium", "-lcrypto"]).status().unwrap().success());
    let run = |arguments: &[&str]| {
        let output = Command::new(&program).args(arguments).output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        if output.status.success() { printed.trim_end().into() } else { Value::Null }
    };

    for case in vectors("trapdoors") {
        assert_eq!(run(&["trapdoor", &key_text(&case), text(&case, "word")]), case["trapdoor"]);
    }
    for case in vectors("filters") {
        let (words, random) = (text(&case, "text"), text(&case, "random"));
        assert_eq!(run(&["filter", &key_text(&case), words, random]), case["filter"]);
    }
    for case in vectors("values") {
        let (code, plain) = (case["code"].to_string(), text(&case, "plaintext"));
        let sealed = run(&["seal", &key_text(&case), &code, plain, text(&case, "random")]);
        assert_eq!(sealed, case["value"]);
    }
    for bad in vectors("bad_keys") {
        assert_eq!(run(&["trapdoor", bad.as_str().unwrap(), "open"]), Value::Null);
    }
}
