//! The server's messages, each matched with the request that it answers.

use bsse_wire::{Code, Failure, grant};

use super::{Audience, CopyIn, Expect, Pipeline, Signature, Skip, Status};
use crate::copy::Replace;
use crate::message::{Message, Reader, utf8};
use crate::startup::check_encoding;
use crate::types::Type;

impl Pipeline {
    pub(super) fn on_reply(&mut self, mut message: Message) -> Result<(), Failure> {
        match message.tag {
            b'E' => return self.on_error(message),
            b'S' => {
                let mut reader = message.reader();
                self.note_setting(reader.text()?, reader.text()?)?;
                self.tell(&message);
            }
            // The session's key for a new epoch. It may be for a session that has since been left.
            b'N' if message.failure().message == grant::NOTICE => {
                if let (Some(session), Some(grant)) = (&self.codec.session, message.field(b'D')) {
                    let _ = session.take_grant(&grant);
                }
            }
            // Notices, notifications and the key for cancelling answer no request.
            b'N' | b'A' | b'K' => self.tell(&message),
            _ => {
                let (mut expect, audience) = self.queue.pop_front().ok_or_else(out_of_turn)?;
                let is_last = is_last(&expect, message.tag).ok_or_else(out_of_turn)?;
                let is_silent = matches!((&expect, message.tag), (Expect::Heading, b'n'));
                self.failed &= message.tag != b'C';
                if audience == Audience::Proxy && message.tag != b'Z' {
                    self.collect(&message)?;
                } else {
                    message = self.translate(&mut expect, message)?;
                }
                if !is_last {
                    self.queue.push_front((expect, audience));
                }
                match audience {
                    Audience::Both if is_last => self.complete(&message),
                    Audience::Client | Audience::Both if !is_silent => self.tell(&message),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn translate(&mut self, expect: &mut Expect, message: Message) -> Result<Message, Failure> {
        match (message.tag, expect) {
            (b'D', _) => return self.codec.open_row(&self.shape, message),
            (b'T', _) => {
                let description;
                (description, self.shape) = self.codec.describe(&message)?;
                return Ok(description);
            }
            (b't', Expect::Parameters(signature)) => return self.parameters(signature, &message),
            (b'C', _) => {
                self.tag = message.reader().string()?.to_vec();
                let changes = ["CREATE", "ALTER", "DROP", "IMPORT", "DO"];
                self.signs.schema_changed |=
                    changes.iter().any(|verb| self.tag.starts_with(verb.as_bytes()));
            }
            (b'Z', _) => {
                self.status = match message.reader().u8()? {
                    b'I' => Status::Idle,
                    b'T' => Status::InBlock,
                    _ => Status::Aborted,
                };
            }
            (b'G', _) if self.copy_in == CopyIn::Allowed => self.copy_in = CopyIn::Running,
            (b'G', _) => return Err(out_of_turn()),
            (b'H', Expect::Rows(transcoder)) => {
                self.copy_out = transcoder.take().map(|boxed| *boxed)
            }
            (b'd', _) => {
                if let Some(transcoder) = &mut self.copy_out {
                    let open: Replace = &mut |slot, format, field| {
                        self.codec.open(Type { kind: slot.kind, array: slot.array }, format, field)
                    };
                    return Ok(Message { tag: b'd', body: transcoder.feed(&message.body, open)? });
                }
            }
            (b'c', _) => self.copy_out = None,
            _ => {}
        }
        Ok(message)
    }

    /// Keeps a row that answers a query of the proxy's own.
    fn collect(&mut self, message: &Message) -> Result<(), Failure> {
        if let (b'D', Ok(rows)) = (message.tag, &mut self.answer) {
            let text =
                |reader: &mut Reader| utf8(reader.value()?.unwrap_or_default()).map(str::to_owned);
            rows.push(message.reader().list(text)?);
        }
        Ok(())
    }

    /// The server's ParameterDescription decides nothing, but where it differs from the pinned
    /// catalog one of them is wrong, and the statement must not run.
    fn parameters(&self, signature: &Signature, message: &Message) -> Result<Message, Failure> {
        let theirs = message.reader().list(Reader::u32)?;
        let encrypted = (0..theirs.len()).filter(|&i| self.codec.types.plain(theirs[i]).is_some());
        if !encrypted.eq(signature.sealed.iter().copied()) {
            signature.dispute.get_or_init(|| {
                let message =
                    "the server and bsse proxy disagree on which parameters are encrypted";
                Failure::new(Code::DATATYPE_MISMATCH, message).hint(
                    "Cast the parameter to its bsse type. If it has one, do not trust this server.",
                )
            });
        }
        let types = signature.types.iter().enumerate();
        let types = types.map(|(i, ours)| ours.or(theirs.get(i).copied()).unwrap_or_default());
        Ok(types.fold(Message::new(b't').count(signature.types.len()), Message::u32))
    }

    /// Takes note of a setting that may bear on how statements and values are read.
    pub fn note_setting(&mut self, name: &str, value: &str) -> Result<(), Failure> {
        match (name, value) {
            ("client_encoding", encoding) => check_encoding(encoding)?,
            ("standard_conforming_strings", value) => self.standard_strings = value == "on",
            (name, value) => self.codec.settings.set(name, value)?,
        }
        Ok(())
    }

    fn on_error(&mut self, mut error: Message) -> Result<(), Failure> {
        let failure = error.failure();
        if error.field(b'V').is_some_and(|severity| severity != "ERROR") {
            return Err(failure);
        }
        let ended = [Code::INVALID_AUTHORIZATION, Code::CANNOT_CONNECT_NOW];
        self.signs.session_ended |= ended.contains(&failure.code);
        (self.failed, self.copy_in, self.copy_out) = (true, CopyIn::No, None);

        let (expect, audience) = self.queue.front().ok_or_else(out_of_turn)?;
        let is_own = *audience == Audience::Proxy;
        let skips = !matches!(expect, Expect::Query { .. } | Expect::Ready);
        match expect {
            Expect::Refusal(ours) => error = ours.clone(),
            Expect::Query { rewritten: true } | Expect::Parsed { rewritten: true, .. } => {
                error = error.at(None)
            }
            _ => {}
        }
        if skips {
            while let Some((skipped, _)) =
                self.queue.pop_front_if(|(expect, _)| !matches!(expect, Expect::Ready))
            {
                if let Expect::Parsed { on_server: Some(on_server), .. } = skipped {
                    on_server.set(false);
                }
            }
            if self.queue.is_empty() {
                self.skip = if is_own { Skip::Untold } else { Skip::Told };
                self.in_batch = true;
            }
        }
        if is_own {
            self.answer = Err(failure);
        } else {
            self.tell(&error);
        }
        Ok(())
    }
}

/// Whether a message with this tag completes the reply; `None` if it has no place in it.
fn is_last(expect: &Expect, tag: u8) -> Option<bool> {
    match (expect, tag) {
        (Expect::Parsed { .. }, b'1')
        | (Expect::Done, b'2' | b'3')
        | (Expect::Parameters(_), b't')
        | (Expect::Description | Expect::Heading, b'T' | b'n')
        | (Expect::Rows(_), b'C' | b'I' | b's')
        | (Expect::Query { .. } | Expect::Ready, b'Z') => Some(true),
        (Expect::Rows(_) | Expect::Query { .. }, b'D' | b'G' | b'H' | b'd' | b'c')
        | (Expect::Query { .. }, b'T' | b'C' | b'I') => Some(false),
        _ => None,
    }
}

fn out_of_turn() -> Failure {
    Failure::new(Code::PROTOCOL_VIOLATION, "the server sent a message out of turn")
}
