//! What every parser of bsse must do with any input.
//!
//! A [`Property`] takes bytes, and panics if the parser does or gets them wrong. This crate's tests
//! try seeded mutations of each property's examples; `make fuzz` gives them to libFuzzer.

mod account;
mod client;
mod import;
mod proxy;
mod query;
mod sealed;
#[cfg(test)]
mod seeded;
mod sql;
mod stored;
mod value;
mod worker;

/// Properties that are fuzzed together.
pub struct Target {
    /// As `make fuzz` takes it.
    pub name: &'static str,
    properties: &'static [Property],
}

/// One claim about a parser.
pub struct Property {
    /// Returns whether the parser took the input, so that the claim was put to the test.
    check: fn(&[u8]) -> bool,
    examples: fn() -> Vec<Vec<u8>>,
}

/// All of them.
pub static TARGETS: [Target; 9] = [
    Target { name: "query", properties: &[query::QUERY, query::VAULT_REQUEST] },
    Target {
        name: "value",
        properties: &[value::TEXT, value::BINARY, value::STORED, value::DEVICE, import::FILE],
    },
    Target { name: "stored", properties: &[stored::INDEX, stored::AUDIT, stored::VAULT] },
    Target { name: "oblivious", properties: &[stored::OBLIVIOUS] },
    Target { name: "worker", properties: &[worker::MESSAGE, worker::OPERATION, worker::RECORD] },
    Target { name: "sealed", properties: &[sealed::CALL, sealed::VAULT_CALL, sealed::PLAINTEXT] },
    Target { name: "client", properties: &[client::WELCOME, client::TOKEN, client::CONNECTION] },
    Target {
        name: "proxy",
        properties: &[
            proxy::FRAMING,
            proxy::MESSAGE,
            proxy::RESULT,
            proxy::STARTUP,
            proxy::ARRAY,
            proxy::COPY,
        ],
    },
    Target { name: "sql", properties: &[sql::REWRITING, sql::CATALOG] },
];

impl Target {
    /// The first byte picks the property.
    pub fn check(&self, input: &[u8]) {
        if let [choice, input @ ..] = input {
            (pick(self.properties, *choice).check)(input);
        }
    }

    /// Inputs for [`Target::check`] to start from.
    pub fn seeds(&self) -> impl Iterator<Item = Vec<u8>> {
        self.properties.iter().zip(0..).flat_map(|(property, choice)| {
            (property.examples)().into_iter().map(move |example| [vec![choice], example].concat())
        })
    }
}

fn pick<T>(items: &[T], choice: u8) -> &T {
    &items[usize::from(choice) % items.len()]
}

fn encode(message: &impl serde::Serialize) -> Vec<u8> {
    postcard::to_allocvec(message).unwrap()
}

/// The examples of a property whose input is a list of changes.
fn unchanged() -> Vec<Vec<u8>> {
    vec![Vec::new()]
}

/// Makes the changes, of three bytes each: where, and the bits to flip.
fn flip(bytes: &mut [u8], changes: &[u8]) {
    for &[high, low, bits] in changes.as_chunks().0 {
        bytes[usize::from(u16::from_be_bytes([high, low])) % bytes.len()] ^= bits;
    }
}

/// Each line of `text` as an example, after the bytes that choose how it is read.
fn lines(choices: &[u8], text: &str) -> Vec<Vec<u8>> {
    text.lines().map(|line| [choices, line.trim_start().as_bytes()].concat()).collect()
}
