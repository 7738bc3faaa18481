//! Reads decimals, times and ids as text: for the Rust types that parse it, and for a person.

use std::any::type_name;

use serde::de::Visitor;

use super::mismatch::{Mismatch, Reason};
use super::read::{Read, Reader};
use crate::codec::avro::logical::{Logical, Unit};
use crate::codec::avro::schema::Kind;

impl<'de> Reader<'_, 'de> {
    /// The text of a value that has a logical type, and is no string.
    pub(super) fn logical_text<V>(&mut self, logical: Logical) -> Result<String, Mismatch> {
        if matches!(self.from.kind, Kind::Int | Kind::Long) {
            return Ok(logical.number_as_text(self.integer()?)?);
        }
        let text = logical.bytes_as_text(self.bytes()?)?;
        if is_from_crate::<V>("rust_decimal") && !fits_rust_decimal(&text) {
            return Err("`rust_decimal::Decimal` would round the number: use `bigdecimal::BigDecimal`"
                .to_owned()
                .into());
        }
        Ok(text)
    }

    /// A logical value that has no text, such as a time out of range, is shown as its type is.
    pub(super) fn for_person<V: Visitor<'de>>(mut self, visitor: V) -> Read<'de, V> {
        let start = self.source.input.0;
        let text = match self.from.kind {
            Kind::String => None,
            _ => self.from.logical.and_then(|logical| self.logical_text::<V>(logical).ok()),
        };
        if let Some(text) = text {
            return visitor.visit_string(text);
        }
        self.source.input.0 = start;
        let real = match self.from.kind {
            Kind::Bytes | Kind::Fixed(_) => return visitor.visit_string(format!("0x{}", hex::encode(self.bytes()?))),
            Kind::String => return visitor.visit_str(&String::from_utf8_lossy(self.bytes()?)),
            Kind::Float => f32::from_le_bytes(self.source.input.array()?).to_string(),
            Kind::Double => f64::from_le_bytes(self.source.input.array()?).to_string(),
            _ => return self.plain(visitor),
        };
        // JSON has no NaN and no infinity.
        match real.parse().ok().filter(|real: &f64| real.is_finite()) {
            Some(real) => visitor.visit_f64(real),
            None => visitor.visit_string(real),
        }
    }

    /// chrono's modules such as `ts_milliseconds` have a unit of their own, which should be the schema's.
    pub(super) fn check_unit<V>(&self) -> Result<(), Mismatch> {
        let Some(Logical::Time(_, unit)) = self.from.logical.filter(|_| is_from_crate::<V>("chrono")) else {
            return Ok(());
        };
        let visitor = match unit {
            Unit::Millis => "MilliSeconds",
            Unit::Micros => "MicroSeconds",
            Unit::Nanos => "NanoSeconds",
        };
        if type_name::<V>().contains(visitor) {
            return Ok(());
        }
        let message =
            format!("chrono's `serde` module counts in another unit than the schema's {}: remove it", self.from);
        Err(Mismatch::new(Reason::Doubt, message))
    }
}

/// serde has no way to ask a visitor what it takes, but its type's name tells whose it is.
pub(super) fn is_from_crate<V>(name: &str) -> bool {
    type_name::<V>().split(['<', ' ']).any(|path| path.strip_prefix(name).is_some_and(|rest| rest.starts_with("::")))
}

/// It has 96 bits and up to 28 decimal places, and its parser rounds to those.
fn fits_rust_decimal(text: &str) -> bool {
    let (whole, fraction) = text.trim_start_matches('-').split_once('.').unwrap_or((text.trim_start_matches('-'), ""));
    let fraction = fraction.trim_end_matches('0');
    fraction.len() <= 28 && format!("{whole}{fraction}").parse::<u128>().is_ok_and(|digits| digits >> 96 == 0)
}
