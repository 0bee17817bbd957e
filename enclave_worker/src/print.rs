//! Hands values over to a session's client.

use bsse_crypto::{Key, Nonces};
use bsse_wire::{
    Bytes, Failure, MAX_BATCH, Reply,
    value::{Intent, Value},
};

use crate::{
    leave::Standing,
    opener::{Opener, Parser},
    session::Context,
};

pub struct Printer<'a> {
    context: &'a Context,
    opener: Opener<'a>,
    key: Key,
    nonces: Nonces,
}

pub fn print(context: &Context, value: &[u8]) -> Result<Reply, Failure> {
    Printer::new(context).hand_over(&Value::parse(value)?).map(Reply::Value)
}

/// A value that fails is left out. The backend asks for it alone, if its statement gets that far.
pub fn print_each(context: &Context, values: &[Bytes]) -> Result<Reply, Failure> {
    if values.len() > MAX_BATCH {
        return Err(Failure::unexpected_message());
    }
    let (mut printer, mut parser) = (Printer::new(context), Parser::default());
    let printed = values.iter().map(|value| printer.hand_over(&parser.parse(value).ok()?).ok());
    Ok(Reply::Printed(printed.collect()))
}

impl<'a> Printer<'a> {
    pub fn new(context: &'a Context) -> Self {
        let (opener, key) = (Opener::new(&context.keyring), context.client_key());
        Self { context, opener, key, nonces: Nonces::default() }
    }

    /// The same value, of the same size, under the session's key. It is fit for no more than before.
    pub fn hand_over(&mut self, value: &Value<'a>) -> Result<Bytes, Failure> {
        let intent = match Standing::of(self.context, &value.header) {
            Standing::Stored(label, _) => Intent::Store(label),
            Standing::Reading | Standing::Probe(_) | Standing::Expired | Standing::Computed => {
                Intent::Computed
            }
        };
        let header = self.context.client_header(value.header.content, intent);
        let (plain, len) = (self.opener.open(value)?, value.padded_len() - 1);
        header.seal_with(&self.key, self.nonces.draw(), &plain, len).map(Bytes::from)
    }
}
