//! The running state of `sum` and `avg`.

mod exact;
mod floating;

use exact::ExactSum;
use floating::FloatSum;

use crate::numeric::Numeric;
use crate::value::Value;
use crate::{Error, Kind};

const VERSION: u8 = 1;

#[doc(hidden)]
impl Kind {
    /// The type of `sum` over this one, if it has one.
    pub fn sum_kind(self) -> Option<Self> {
        match self {
            Self::Int4 => Some(Self::Int8),
            _ => self.avg_kind(),
        }
    }

    /// The type of `avg` over this one, if it has one.
    pub fn avg_kind(self) -> Option<Self> {
        match self {
            Self::Int4 | Self::Int8 | Self::Numeric => Some(Self::Numeric),
            Self::Float8 => Some(Self::Float8),
            _ => None,
        }
    }
}

/// Sums and averages `int4`, `int8`, `numeric` or `float8` values as PostgreSQL does.
///
/// An overflow is reported with the result, so that its timing says nothing about any one value.
#[derive(Clone, Debug)]
pub struct Accumulator {
    kind: Kind,
    count: u64,
    total: Total,
}

#[derive(Clone, Debug)]
enum Total {
    Integer(i128),
    Numeric(ExactSum),
    Float(FloatSum),
}

impl Accumulator {
    /// An accumulator that has seen no value.
    pub fn new(kind: Kind) -> Result<Self, Error> {
        let total = match kind {
            Kind::Int4 | Kind::Int8 => Total::Integer(0),
            Kind::Numeric => Total::Numeric(ExactSum::default()),
            Kind::Float8 => Total::Float(FloatSum::default()),
            _ => return Err(Error::Undefined("sum or avg", kind)),
        };
        Ok(Self { kind, count: 0, total })
    }

    /// The kind of the values it takes.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// How many values it has seen.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Takes in one plaintext.
    pub fn add(&mut self, plain: &[u8]) -> Result<(), Error> {
        let count = self.count_with(1)?;
        match (&mut self.total, Value::decode(self.kind, plain)?) {
            (Total::Integer(sum), Value::Int(int)) => *sum = sum.saturating_add(int.into()),
            (Total::Numeric(sum), Value::Numeric(number)) => sum.add(&number),
            (Total::Float(sum), Value::Float8(float)) => sum.add(self.count, float),
            _ => return Err(Error::Malformed(self.kind)),
        }
        self.count = count;
        Ok(())
    }

    /// Takes in all that `other` has seen. As in a parallel plan, a sum of floats may then differ
    /// in its last bits from one taken in a single pass.
    pub fn merge(&mut self, other: &Self) -> Result<(), Error> {
        let count = self.count_with(other.count)?;
        match (&mut self.total, &other.total) {
            (Total::Integer(sum), Total::Integer(more)) if self.kind == other.kind => {
                *sum = sum.saturating_add(*more)
            }
            (Total::Numeric(sum), Total::Numeric(more)) => sum.add(more.unchecked()),
            (Total::Float(sum), Total::Float(more)) => sum.merge(self.count, more, other.count),
            _ => return Err(Error::NoCast(other.kind, self.kind)),
        }
        self.count = count;
        Ok(())
    }

    /// The sum as a plaintext of [`Kind::sum_kind`], or `None` if there were no values.
    pub fn sum(&self) -> Result<Option<Vec<u8>>, Error> {
        self.result(|| match &self.total {
            Total::Integer(sum) if self.kind == Kind::Int4 => {
                Ok(i64::try_from(*sum).map_err(|_| Error::Range(Kind::Int8))?.to_be_bytes().into())
            }
            Total::Integer(sum) => Ok(Numeric::Finite((*sum).into(), 0).encode()),
            Total::Numeric(sum) => Ok(sum.sum()?.encode()),
            Total::Float(sum) => Ok(sum.sum()?.to_be_bytes().into()),
        })
    }

    /// The mean as a plaintext of [`Kind::avg_kind`], or `None` if there were no values.
    pub fn avg(&self) -> Result<Option<Vec<u8>>, Error> {
        self.result(|| match &self.total {
            Total::Integer(sum) => Ok(ExactSum::from(*sum).mean(self.count)?.encode()),
            Total::Numeric(sum) => Ok(sum.mean(self.count)?.encode()),
            Total::Float(sum) => Ok(sum.mean(self.count)?.to_be_bytes().into()),
        })
    }

    /// The state as bytes. For `numeric` their number grows with the significant digits of the
    /// sum, so pad them before encrypting; for the other kinds it is fixed.
    pub fn to_bytes(&self) -> Vec<u8> {
        let total = match &self.total {
            Total::Integer(sum) => sum.to_be_bytes().into(),
            Total::Numeric(sum) => sum.to_bytes(),
            Total::Float(sum) => sum.to_bytes(),
        };
        [&[VERSION, self.kind.code()][..], &self.count.to_be_bytes(), &total].concat()
    }

    /// The inverse of [`Accumulator::to_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&[VERSION, code], rest) = bytes.split_first_chunk()? else {
            return None;
        };
        let (count, rest) = rest.split_first_chunk()?;
        let kind = Kind::from_code(code)?;
        let total = match Self::new(kind).ok()?.total {
            Total::Integer(_) => Total::Integer(i128::from_be_bytes(rest.try_into().ok()?)),
            Total::Numeric(_) => Total::Numeric(ExactSum::from_bytes(rest)?),
            Total::Float(_) => Total::Float(FloatSum::from_bytes(rest)?),
        };
        Some(Self { kind, count: u64::from_be_bytes(*count), total })
    }

    /// While the count fits 64 bits, a sum of 64-bit integers fits 128.
    fn count_with(&self, more: u64) -> Result<u64, Error> {
        self.count.checked_add(more).ok_or(Error::Range(Kind::Int8))
    }

    fn result(
        &self,
        compute: impl FnOnce() -> Result<Vec<u8>, Error>,
    ) -> Result<Option<Vec<u8>>, Error> {
        (self.count > 0).then(compute).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    #[test]
    fn no_values_give_null() {
        let empty = Accumulator::new(Kind::Numeric).unwrap();
        assert_eq!((empty.sum(), empty.avg()), (Ok(None), Ok(None)));
    }

    #[test]
    fn kinds_do_not_mix() {
        let mut narrow = Accumulator::new(Kind::Int4).unwrap();
        let wide = Accumulator::new(Kind::Int8).unwrap();
        assert_eq!(narrow.merge(&wide), Err(Error::NoCast(Kind::Int8, Kind::Int4)));
        assert_eq!(narrow.add(&[0; 8]), Err(Error::Malformed(Kind::Int4)));
    }

    #[test]
    fn a_damaged_state_is_refused_or_usable() {
        for kind in [Kind::Int4, Kind::Int8, Kind::Numeric, Kind::Float8] {
            let plain = kind.parse("-1205", &Settings::default()).unwrap();
            let mut sound = Accumulator::new(kind).unwrap();
            sound.add(&plain).unwrap();
            let bytes = sound.to_bytes();
            for (at, byte) in
                (0..bytes.len()).flat_map(|at| [0, 2, 0x7F, 0x80, 0xFF].map(|byte| (at, byte)))
            {
                let mut damaged = bytes.clone();
                damaged[at] = byte;
                let Some(mut state) = Accumulator::from_bytes(&damaged) else { continue };
                assert_eq!(damaged[0], VERSION);
                let doubled = state.merge(&state.clone());
                let results = [state.sum(), state.avg()].map(|result| result.map(drop));
                for error in results.into_iter().chain([doubled]).filter_map(Result::err) {
                    assert_eq!(error.sqlstate(), "22003");
                }
            }
        }
    }
}
