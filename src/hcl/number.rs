//! Numbers, which the engines hold with 512 bits.

use std::{fmt, num::ParseFloatError, ops::Neg, str::FromStr};

/// A literal keeps all its digits. Arithmetic has those of a float.
#[derive(Clone, Debug, PartialEq)]
pub struct Number {
    pub float: f64,
    /// In JSON's notation, where the float would lose some.
    digits: Option<Box<str>>,
}

impl Number {
    /// The bytes that it holds beside itself.
    pub(super) fn held(&self) -> usize {
        self.digits.as_deref().map_or(0, str::len)
    }

    /// As Go writes it, unless that would round it.
    pub fn to_json(&self) -> String {
        if let Some(digits) = &self.digits {
            return digits.to_string();
        }
        let number = self.float.clamp(f64::MIN, f64::MAX);
        match number.abs() {
            1e21.. => format!("{number:e}").replace('e', "e+"),
            0.0 | 1e-6.. => number.to_string(),
            _ => format!("{number:e}"),
        }
    }
}

impl From<f64> for Number {
    fn from(float: f64) -> Self {
        Self {
            float,
            digits: None,
        }
    }
}

impl FromStr for Number {
    type Err = ParseFloatError;

    fn from_str(literal: &str) -> Result<Self, Self::Err> {
        if let Some(magnitude) = literal.strip_prefix('-') {
            return magnitude.parse().map(Self::neg);
        }
        let float: f64 = literal.parse()?;
        if significant(literal) == significant(&format!("{float:e}")) {
            return Ok(float.into());
        }
        // JSON has neither `01` nor `1.e2`.
        let literal = literal.trim_start_matches('0').to_lowercase();
        let zero = if literal.starts_with('.') { "0" } else { "" };
        let digits = Some(format!("{zero}{}", literal.replace(".e", "e")).into());
        Ok(Self { float, digits })
    }
}

fn significant(literal: &str) -> String {
    let mantissa = literal.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace('.', "").trim_matches('0').to_owned()
}

impl Neg for Number {
    type Output = Self;

    fn neg(self) -> Self {
        let negate = |digits: Box<str>| match digits.strip_prefix('-') {
            Some(magnitude) => magnitude.into(),
            None => format!("-{digits}").into(),
        };
        Self {
            float: -self.float,
            digits: self.digits.map(negate),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.digits {
            Some(digits) => digits.fmt(f),
            None => self.float.fmt(f),
        }
    }
}
