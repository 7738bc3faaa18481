//! Defines Avro's logical types, and converts their values to and from text. serde's implementations for decimals,
//! times and ids all read and write text, so those types need no code of their own here.

use std::fmt;

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::{BigInt, Sign};
use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, Timelike};
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use super::schema::Kind;
use crate::codec::binary::{Input, Problem, put_bytes, put_long};

/// Converting a decimal takes time that grows with the square of its digits.
const MAX_DIGITS: usize = 4096;
const NANOS_PER_SECOND: i64 = 1_000_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Logical {
    Decimal {
        precision: u32,
        scale: u32,
    },
    /// Each value has its own scale.
    BigDecimal,
    Uuid,
    Date,
    Time(Clock, Unit),
}

/// What a time counts from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Clock {
    Midnight,
    Epoch,
    LocalEpoch,
}

/// Each is as many as make a second.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    Millis = 1_000,
    Micros = 1_000_000,
    Nanos = 1_000_000_000,
}

impl Unit {
    /// A coarser unit drops the fraction, as a clock does.
    pub(super) fn convert(self, value: i64, to: Self) -> Option<i64> {
        (i128::from(value) * to as i128).div_euclid(self as i128).try_into().ok()
    }

    fn count(self, seconds: i64, nanos: u32) -> Option<i64> {
        let nanos = i128::from(seconds) * i128::from(NANOS_PER_SECOND) + i128::from(nanos);
        nanos.div_euclid((NANOS_PER_SECOND / self as i64).into()).try_into().ok()
    }

    fn split(self, value: i64) -> (i64, u32) {
        (value.div_euclid(self as i64), (value.rem_euclid(self as i64) * (NANOS_PER_SECOND / self as i64)) as u32)
    }
}

impl Logical {
    /// By the specification, one that is unknown or invalid is ignored.
    pub(super) fn of(json: &Value, kind: &Kind) -> Option<Self> {
        use Clock::*;
        use Unit::*;
        Some(match (json["logicalType"].as_str()?, kind) {
            ("decimal", Kind::Bytes | Kind::Fixed(_)) => {
                let precision = u32::deserialize(&json["precision"]).ok().filter(|&digits| digits > 0)?;
                let scale = json.get("scale").map_or(Ok(0), u32::deserialize).ok().filter(|&it| it <= precision)?;
                Self::Decimal { precision, scale }
            }
            ("big-decimal", Kind::Bytes) => Self::BigDecimal,
            ("uuid", Kind::String | Kind::Bytes | Kind::Fixed(16)) => Self::Uuid,
            ("date", Kind::Int) => Self::Date,
            ("time-millis", Kind::Int) => Self::Time(Midnight, Millis),
            ("time-micros", Kind::Long) => Self::Time(Midnight, Micros),
            ("timestamp-millis", Kind::Long) => Self::Time(Epoch, Millis),
            ("timestamp-micros", Kind::Long) => Self::Time(Epoch, Micros),
            ("timestamp-nanos", Kind::Long) => Self::Time(Epoch, Nanos),
            ("local-timestamp-millis", Kind::Long) => Self::Time(LocalEpoch, Millis),
            ("local-timestamp-micros", Kind::Long) => Self::Time(LocalEpoch, Micros),
            ("local-timestamp-nanos", Kind::Long) => Self::Time(LocalEpoch, Nanos),
            _ => return None,
        })
    }

    pub(super) fn is_decimal(self) -> bool {
        matches!(self, Self::Decimal { .. } | Self::BigDecimal)
    }

    /// A date or a time in the form of RFC 3339.
    pub(super) fn number_as_text(self, value: i64) -> Result<String, Problem> {
        let text = || match self {
            Self::Time(clock, unit) => {
                let (seconds, nanos) = unit.split(value);
                let instant = DateTime::from_timestamp(seconds, nanos);
                Some(match clock {
                    Clock::Midnight => {
                        NaiveTime::from_num_seconds_from_midnight_opt(seconds.try_into().ok()?, nanos)?.to_string()
                    }
                    Clock::Epoch => instant?.to_rfc3339_opts(SecondsFormat::AutoSi, true),
                    Clock::LocalEpoch => format!("{:?}", instant?.naive_utc()),
                })
            }
            _ => Some(NaiveDate::from_epoch_days(value.try_into().ok()?)?.to_string()),
        };
        text().ok_or_else(|| format!("the {self} {value} is out of range"))
    }

    /// Digits below the unit are dropped, since a clock's reading has more of them than most schemas.
    pub(super) fn number_from_text(self, text: &str) -> Result<i64, Problem> {
        let number = || match self {
            Self::Time(Clock::Midnight, unit) => {
                let time: NaiveTime = text.parse().ok()?;
                unit.count(time.num_seconds_from_midnight().into(), time.nanosecond())
            }
            Self::Time(clock, unit) => {
                let instant = match clock {
                    Clock::Epoch => text.parse::<DateTime<FixedOffset>>().ok()?.to_utc(),
                    _ => text.parse::<NaiveDateTime>().ok()?.and_utc(),
                };
                unit.count(instant.timestamp(), instant.timestamp_subsec_nanos())
            }
            _ => Some(text.parse::<NaiveDate>().ok()?.to_epoch_days().into()),
        };
        number().ok_or_else(|| format!("the text is no {self}: use {}", self.rust_types()))
    }

    /// A decimal or an id.
    pub(super) fn bytes_as_text(self, bytes: &[u8]) -> Result<String, Problem> {
        if self == Self::Uuid {
            return Uuid::from_slice(bytes)
                .map(|id| id.to_string())
                .map_err(|_| "a uuid must have 16 bytes".to_owned());
        }
        let (unscaled, scale) = match (self, Input(bytes)) {
            (Self::Decimal { scale, .. }, _) => (bytes, scale.into()),
            (_, mut input) => (input.bytes()?, input.long()?),
        };
        if unscaled.len() > MAX_DIGITS / 2 || scale.unsigned_abs() > MAX_DIGITS as u64 {
            return Err(format!("a decimal has more than {MAX_DIGITS} digits"));
        }
        Ok(BigDecimal::new(BigInt::from_signed_bytes_be(unscaled), scale).to_plain_string())
    }

    /// `size` is that of a fixed. A decimal is never rounded.
    pub(super) fn bytes_from_text(self, text: &str, size: Option<usize>) -> Result<Vec<u8>, Problem> {
        let is_wrong = || format!("the text is no {self}: use {}", self.rust_types());
        if self == Self::Uuid {
            return Uuid::try_parse(text).map(|id| id.into()).map_err(|_| is_wrong());
        }
        let number =
            Some(text).filter(|text| text.len() <= MAX_DIGITS).and_then(|text| text.parse::<BigDecimal>().ok());
        let number =
            number.filter(|it| it.fractional_digit_count().unsigned_abs() <= MAX_DIGITS as u64).ok_or_else(is_wrong)?;
        let Self::Decimal { precision, scale } = self else {
            let ((unscaled, scale), mut bytes) = (number.into_bigint_and_scale(), Vec::new());
            put_bytes(&mut bytes, &unscaled.to_signed_bytes_be());
            put_long(&mut bytes, scale);
            return Ok(bytes);
        };
        let scaled = number.with_scale(scale.min(MAX_DIGITS as u32).into());
        if scaled != number {
            return Err(format!("the number has more than the {scale} decimal places of {self}: round it first"));
        }
        let (digits, (unscaled, _)) = (scaled.digits(), scaled.into_bigint_and_scale());
        let (bytes, sign) = (unscaled.to_signed_bytes_be(), if unscaled.sign() == Sign::Minus { 0xff } else { 0 });
        let padding = size.map_or(Some(0), |size| size.checked_sub(bytes.len()));
        let padding = padding.filter(|_| digits <= precision.into() && scale as usize <= MAX_DIGITS);
        let padding = padding.ok_or_else(|| format!("the number is too large for {self}"))?;
        Ok(std::iter::repeat_n(sign, padding).chain(bytes).collect())
    }

    /// For the remedy in an error.
    pub(super) fn rust_types(self) -> &'static str {
        match self {
            Self::Decimal { .. } | Self::BigDecimal => "`rust_decimal::Decimal` or `bigdecimal::BigDecimal`",
            Self::Uuid => "`uuid::Uuid`",
            Self::Date => "`chrono::NaiveDate` or `i32`",
            Self::Time(Clock::Midnight, _) => "`chrono::NaiveTime` or `i64`",
            Self::Time(Clock::Epoch, _) => "`chrono::DateTime<Utc>` or `i64`",
            Self::Time(Clock::LocalEpoch, _) => "`chrono::NaiveDateTime` or `i64`",
        }
    }
}

impl fmt::Display for Logical {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision}, {scale})"),
            Self::BigDecimal => f.write_str("big-decimal"),
            Self::Uuid => f.write_str("uuid"),
            Self::Date => f.write_str("date"),
            Self::Time(clock, unit) => {
                f.write_str(match clock {
                    Clock::Midnight => "time",
                    Clock::Epoch => "timestamp",
                    Clock::LocalEpoch => "local-timestamp",
                })?;
                f.write_str(match unit {
                    Unit::Millis => "-millis",
                    Unit::Micros => "-micros",
                    Unit::Nanos => "-nanos",
                })
            }
        }
    }
}
