//! Values: each type's text and binary input, the stored format, and what devices send.

use std::sync::LazyLock;

use bsse_crypto::{Key, sha256};
use bsse_device::{DeviceKey, Filter, Shape, Word};
use bsse_value::{Accumulator, Kind, Settings, like};
use bsse_wire::grant::Granted;
use bsse_wire::value::{ColumnLabel, Content, Header, Intent, Scope, Value, from_text, to_text};

use crate::{Property, pick};

/// What is parsed is in normal form.
pub const TEXT: Property = Property {
    check: text,
    examples: || {
        spellings().map(|(kind, text)| [&[kind.code(), 0], text.as_bytes()].concat()).collect()
    },
};

/// What is received is in normal form.
pub const BINARY: Property = Property {
    check: binary,
    examples: || {
        let plain = |kind: Kind, text| kind.parse(text, &Settings::default()).expect(text);
        spellings().map(|(kind, text)| [vec![kind.code()], plain(kind, text)].concat()).collect()
    },
};

/// A header has one encoding, and no value opens but those that were sealed.
pub const STORED: Property = Property { check: stored, examples: || SEALED.clone() };

/// Filters and keys have one text form each.
pub const DEVICE: Property = Property {
    check: device,
    examples: || {
        let (mut buffer, mut key) = ([0; Filter::MAX_LEN], String::new());
        let filter = device_key().filter("door open", |bytes| bytes.fill(7), &mut buffer).unwrap();
        device_key().expose(&mut key).unwrap();
        vec![filter.as_bytes().to_vec(), filter.to_string().into(), key.into()]
    },
};

const KEY: [u8; 32] = [7; 32];

static SEALED: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let (id, label) = ([1; 16], Some(ColumnLabel([2; 16])));
    let scopes = [
        Scope::Session { salt: id },
        Scope::Column { id, tag: b"tag", label },
        Scope::Sealed { salt: id, intent: Intent::Store(label) },
        Scope::Device { id },
    ];
    let content = Content::Value(Kind::Text);
    let header = |scope| Header { content, keyring: id, epoch: [3; 8], scope };
    scopes.map(|scope| header(scope).seal(&Key::from_bytes(&KEY), b"amber").unwrap()).into()
});

fn spellings() -> impl Iterator<Item = (Kind, &'static str)> {
    let all: [(Kind, &[&str]); 18] = [
        (Kind::Text, &["a%b_é"]),
        (Kind::Citext, &["İΣß"]),
        (Kind::Char, &["a  "]),
        (Kind::Bytea, &["\\x00ff 10", "a\\\\\\001"]),
        (Kind::Int2, &["-32768"]),
        (Kind::Int4, &[" +2147483647 "]),
        (Kind::Int8, &["-9223372036854775808"]),
        (Kind::Numeric, &["-012345.678900e-3", "NaN", "-Infinity"]),
        (Kind::Float4, &["3.4e38"]),
        (Kind::Float8, &["-1.5e-308", "inf", "nan"]),
        (Kind::Bool, &["tru", "off"]),
        (Kind::Date, &["2001-05-14", "0044-03-15 BC", "5874897-12-31", "01/02/2003", "-infinity"]),
        (Kind::Timestamp, &["294276-12-31 23:59:59.999999"]),
        (Kind::Timestamptz, &["2001-05-14T09:00:00.5+05:30", "2001-10-28 02:30 Europe/Oslo"]),
        (Kind::Time, &["23:59:59.9999"]),
        (Kind::Interval, &["1 year 2 mons -3 days 04:05:06.7"]),
        (Kind::Inet, &["192.0.2.1/24", "2001:db8::1"]),
        (Kind::Jsonb, &[r#"{"b": [1.50e2, null, true], "a": "\ud83d\ude00\n", "b": {}}"#]),
    ];
    let all = all.into_iter().flat_map(|(kind, texts)| texts.iter().map(move |&text| (kind, text)));
    all.chain([(Kind::Uuid, "{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}")])
}

fn settings(choice: u8) -> &'static Settings {
    static ALL: LazyLock<[Settings; 4]> = LazyLock::new(|| {
        let all = [
            ["UTC", "ISO, MDY", "hex"],
            ["Europe/Oslo", "SQL, DMY", "escape"],
            ["America/St_Johns", "Postgres, YMD", "hex"],
            ["<+14>-14", "German, DMY", "hex"],
        ];
        all.map(|values| {
            let mut settings = Settings::default();
            for (name, value) in ["TimeZone", "DateStyle", "bytea_output"].iter().zip(values) {
                settings.set(name, value).unwrap();
            }
            settings
        })
    });
    pick(&*ALL, choice)
}

fn text(input: &[u8]) -> bool {
    let [kind, choice, text @ ..] = input else { return false };
    let (Some(kind), Ok(text)) = (Kind::from_code(*kind), str::from_utf8(text)) else {
        return false;
    };
    drop(kind.filter_span(text));
    kind.parse(text, settings(*choice)).map(|plain| is_normal(kind, &plain, *choice)).is_ok()
}

fn binary(input: &[u8]) -> bool {
    let [code, bytes @ ..] = input else { return false };
    let Some(kind) = Kind::from_code(*code) else { return false };
    drop(Accumulator::from_bytes(input).map(|state| (state.sum(), state.avg())));
    let (text, pattern) = bytes.split_at(bytes.len() / 2);
    let _ = like(kind, text, pattern, bytes.len() % 2 == 0);
    kind.receive(bytes).map(|plain| is_normal(kind, &plain, bytes.len() as u8)).is_ok()
}

/// It is received as it is, equals what its printed form parses to, and converts to normal forms.
fn is_normal(kind: Kind, plain: &[u8], choice: u8) {
    assert_eq!(kind.receive(plain).as_deref(), Ok(plain));
    let key = kind.sort_key(plain).unwrap();
    assert!(key.len() <= kind.sort_key_bound(plain.len()));
    drop(kind.print(plain, settings(choice)));
    if let Ok(printed) = kind.print(plain, settings(0)) {
        let again = kind.parse(&printed, settings(0)).expect(&printed);
        assert_eq!(kind.sort_key(&again).as_ref(), Ok(&key), "{printed}");
    }
    for to in Kind::ENCRYPTED {
        if let Ok(converted) = kind.convert(plain, to, settings(choice)) {
            assert_eq!(to.receive(&converted).as_ref(), Ok(&converted));
        }
    }
    if let Ok(mut sum) = Accumulator::new(kind)
        && sum.add(plain).is_ok()
    {
        assert_eq!(Accumulator::from_bytes(&sum.to_bytes()).unwrap().sum(), sum.sum());
    }
}

fn stored(input: &[u8]) -> bool {
    drop((from_text(input), Granted::parse(input), Header::parse(input)));
    // With its checksum put right, a changed header is read to its end.
    let mut bytes = input.to_vec();
    let head = 45 + usize::from(input.get(44).copied().unwrap_or(0));
    let Some(checksum) = bytes.get_mut(head..head + 4) else { return false };
    checksum.copy_from_slice(&sha256(&[&input[..head]])[..4]);
    let Ok(value) = Value::parse(&bytes) else { return false };
    let key = Key::from_bytes(&KEY);
    assert!(value.header.seal(&key, b"").unwrap().starts_with(&bytes[..head + 4]));
    assert_eq!(from_text(to_text(&bytes).as_bytes()).as_ref(), Some(&bytes));
    if let Ok(plain) = value.open(&key) {
        assert_eq!(*plain, b"amber");
        assert!(SEALED.iter().any(|sealed| sealed.starts_with(&bytes[..head])));
    }
    true
}

fn device_key() -> DeviceKey {
    DeviceKey::new([1; 16], [2; 16], Shape::DEFAULT, &KEY, &[3; 16])
}

fn device(input: &[u8]) -> bool {
    let (text, [mut first, mut second]) =
        (String::from_utf8_lossy(input), [[0; Filter::MAX_LEN]; 2]);
    if let Ok(key) = text.parse::<DeviceKey>() {
        let mut again = String::new();
        key.expose(&mut again).unwrap();
        assert_eq!(again, text.trim_ascii());
        return true;
    }
    if let Ok(filter) = device_key().filter(&text, |bytes| bytes.fill(7), &mut first) {
        let mut words = bsse_device::words(text.as_bytes());
        assert!(words.all(|word| filter.may_hold(&device_key().trapdoor(word))));
    }
    let Ok(filter) = Filter::parse(input).or(Filter::parse_text(&text, &mut first)) else {
        return false;
    };
    let again = Filter::parse_text(&filter.to_string(), &mut second).unwrap();
    assert_eq!(again.as_bytes(), filter.as_bytes());
    let holds = filter.may_hold(&device_key().trapdoor(Word::only(b"door").unwrap()));
    assert!(!holds || filter.bits().iter().any(|&byte| byte != 0));
    true
}
