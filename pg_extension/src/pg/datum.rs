//! Between PostgreSQL's datums and plaintext, which is a type's binary format with text in UTF-8.

use std::{ffi::CStr, marker::PhantomData, panic::AssertUnwindSafe};

use bsse_value::Kind;
use bsse_wire::{
    Failure,
    value::{MAX_HEADER_LEN, damaged},
};
use pgrx::{
    IntoDatum, PgTryBuilder,
    pg_sys::{self, Datum, Oid, panic::CaughtError},
};

use super::{call::Input, error, owned, types::Type};

/// The byte before the text in jsonb's binary format.
const JSONB_VERSION: u8 = 1;

/// A datum that is not NULL, with its type.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub(super) datum: Datum,
    pub(super) ty: Type,
    owner: PhantomData<&'a ()>,
}

impl<'a> Cell<'a> {
    /// # Safety
    /// `datum` is of type `ty`, and lives for `'a`.
    pub(super) unsafe fn new(datum: Datum, ty: Type) -> Self {
        Self { datum, ty, owner: PhantomData }
    }

    /// Reads text as the plain type of `kind` does, but fails without repeating it.
    pub fn parse(kind: Kind, text: &CStr) -> Self {
        let (ty, mut function, mut param) = (Type::plain(kind), Oid::INVALID, Oid::INVALID);
        // SAFETY: the type's own input function makes the datum.
        discreetly(kind, || unsafe {
            pg_sys::getTypeInputInfo(ty.0, &mut function, &mut param);
            Self::new(
                pg_sys::OidInputFunctionCall(function, text.as_ptr().cast_mut(), param, -1),
                ty,
            )
        })
    }

    /// Like [`Cell::parse`], for a client's binary format.
    pub fn receive(kind: Kind, input: &mut Input) -> Self {
        let (ty, mut function, mut param) = (Type::plain(kind), Oid::INVALID, Oid::INVALID);
        // SAFETY: the type's own receive function makes the datum.
        discreetly(kind, || unsafe {
            pg_sys::getTypeBinaryInputInfo(ty.0, &mut function, &mut param);
            Self::new(pg_sys::OidReceiveFunctionCall(function, input.0, param, -1), ty)
        })
    }

    /// Undoes [`Cell::plaintext`].
    pub fn from_plaintext(kind: Kind, plain: &[u8]) -> Self {
        // The binary format of text is in the client's encoding, so it is not used for text.
        let text = |bytes: &[u8]| {
            let text =
                str::from_utf8(bytes).ok().and_then(|text| std::ffi::CString::new(text).ok());
            text.unwrap_or_else(|| error::raise(damaged()))
        };
        match (kind, plain) {
            (Kind::Text | Kind::Citext, _) => Self::of_text(plain),
            (Kind::Int4, &[a, b, c, d]) => Self::of_native(kind, i32::from_be_bytes([a, b, c, d])),
            (Kind::Int8, _) if let Ok(bytes) = plain.try_into() => {
                Self::of_native(kind, i64::from_be_bytes(bytes))
            }
            (Kind::Jsonb, [JSONB_VERSION, json @ ..]) => Self::parse(kind, &text(json)),
            _ => Self::receive(kind, &mut Input::copy_of(plain)),
        }
    }

    /// The [text](Cell::text) of a plaintext. The commonest kinds need no datum for that.
    pub fn print(kind: Kind, plain: &[u8]) -> String {
        match kind {
            Kind::Text | Kind::Citext if let Ok(text) = str::from_utf8(plain) => {
                // With room for a NUL.
                String::with_capacity(text.len() + 1) + text
            }
            Kind::Int4 if let Ok(n) = plain.try_into() => i32::from_be_bytes(n).to_string(),
            Kind::Int8 if let Ok(n) = plain.try_into() => i64::from_be_bytes(n).to_string(),
            _ => Self::from_plaintext(kind, plain).text(),
        }
    }

    /// The kind of a datum of a plain type.
    pub fn kind(self) -> Kind {
        self.ty.kind()
    }

    /// The plaintext of a datum of a plain type of `kind`.
    pub fn plaintext(self, kind: Kind) -> Vec<u8> {
        // A constant comes here for each row that it is compared with, so some skip the catalog.
        match (kind, self.ty.0) {
            (Kind::Int4, pg_sys::INT4OID) => (self.datum.value() as i32).to_be_bytes().into(),
            (Kind::Int8, pg_sys::INT8OID) if size_of::<Datum>() == 8 => {
                self.datum.value().to_be_bytes().into()
            }
            (Kind::Text, pg_sys::TEXTOID) => self.stored().into(),
            (Kind::Text | Kind::Citext | Kind::Char | Kind::Other, _) => self.text().into_bytes(),
            (Kind::Jsonb, _) => [&[JSONB_VERSION], self.text().as_bytes()].concat(),
            _ => self.send().to_vec(),
        }
    }

    /// What the type's output function prints.
    pub fn text(self) -> String {
        let (mut function, mut variable) = (Oid::INVALID, false);
        // SAFETY: the datum goes to its own type's function.
        unsafe {
            pg_sys::getTypeOutputInfo(self.ty.0, &mut function, &mut variable);
            owned(pg_sys::OidOutputFunctionCall(function, self.datum)).unwrap_or_default()
        }
    }

    /// The type's binary format, for this client.
    pub fn send(self) -> &'a [u8] {
        let (mut function, mut variable) = (Oid::INVALID, false);
        // SAFETY: the datum goes to its own type's function, which returns a bytea.
        unsafe {
            pg_sys::getTypeBinaryOutputInfo(self.ty.0, &mut function, &mut variable);
            pgrx::varlena_to_byte_slice(pg_sys::OidSendFunctionCall(function, self.datum))
        }
    }

    /// The stored bytes of a value of variable length, such as an encrypted one.
    pub fn stored(self) -> &'a [u8] {
        // SAFETY: `varlena` checks that it is one.
        unsafe { pgrx::varlena_to_byte_slice(pg_sys::pg_detoast_datum_packed(self.varlena())) }
    }

    /// Enough of an encrypted value for its header, without fetching the rest from TOAST.
    pub fn stored_head(self) -> &'a [u8] {
        // SAFETY: as above.
        unsafe {
            let head = pg_sys::pg_detoast_datum_slice(self.varlena(), 0, MAX_HEADER_LEN as i32);
            pgrx::varlena_to_byte_slice(head)
        }
    }

    fn of_text(plain: &[u8]) -> Self {
        let text = str::from_utf8(plain).ok().filter(|text| !text.contains('\0'));
        Self::of_native(Kind::Text, text.unwrap_or_else(|| error::raise(damaged())))
    }

    /// `value` is of the Rust type that stands for `kind`.
    fn of_native(kind: Kind, value: impl IntoDatum) -> Self {
        let datum = value.into_datum().expect("it is not NULL");
        Self { datum, ty: Type::plain(kind), owner: PhantomData }
    }

    fn varlena(self) -> *mut pg_sys::varlena {
        // SAFETY: a catalog lookup inside a transaction.
        assert_eq!(unsafe { pg_sys::get_typlen(self.ty.0) }, -1, "the type has a fixed length");
        self.datum.cast_mut_ptr()
    }
}

/// PostgreSQL's input functions quote what they refuse. This keeps their SQLSTATE alone. They hold
/// no lock or other resource, and the error is raised again at once, so no subtransaction is needed.
fn discreetly<T>(kind: Kind, input: impl FnOnce() -> T) -> T {
    PgTryBuilder::new(AssertUnwindSafe(input))
        .catch_others(|caught| match &caught {
            CaughtError::PostgresError(report) => match error::code(report.sql_error_code()) {
                code if code.0.starts_with(b"22") || code.0.starts_with(b"0") => {
                    error::raise(Failure::new(code, format!("invalid value for type bsse_{kind}")))
                }
                _ => caught.rethrow(),
            },
            _ => caught.rethrow(),
        })
        .execute()
}
