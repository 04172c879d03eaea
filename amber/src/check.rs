//! Whether an `EXPECT` holds, and if not, what was expected beside what was seen.

use crate::layout::{F16_OVERFLOW, Layout, Number, Scalar};
use crate::script::{Comparator, Measure, Tolerance};
use std::cmp::Ordering;
use std::fmt::Write;

/// How close floats must be for a plain `EQ`, as in upstream Amber.
const DEFAULT_TOLERANCE: Tolerance = Tolerance::Percent(1e-6);
const SHOWN: usize = 8;

struct Mismatch {
    offset: usize,
    scalar: Scalar,
    expected: Number,
    observed: Number,
}

fn show(scalar: Scalar, value: Number) -> String {
    match value {
        Number::Int(value) => value.to_string(),
        Number::Float(value) if scalar == Scalar::F64 => format!("{value:?}"),
        Number::Float(value) => format!("{:?}", value as f32),
    }
}

/// A summary line and a table of the first few, or `None` if there are none.
fn describe(
    mut mismatches: impl Iterator<Item = Mismatch>,
    total: usize,
    relation: &str,
) -> Option<String> {
    let row = |m: Mismatch| {
        let expected = format!("{relation}{}", show(m.scalar, m.expected));
        [m.offset.to_string(), expected, show(m.scalar, m.observed)]
    };
    let mut rows: Vec<_> = mismatches.by_ref().take(SHOWN).map(row).collect();
    let [offset, expected, observed] = rows.first()?;
    let wrong = rows.len() + mismatches.count();
    let mut text = format!("at byte {offset} expected {expected}, observed {observed}");
    if wrong > 1 {
        write!(text, " ({wrong} of {total} values are wrong)").ok()?;
        rows.insert(0, ["byte", "expected", "observed"].map(String::from));
        let width = rows.iter().flatten().map(String::len).max()?;
        for [offset, expected, observed] in rows {
            write!(
                text,
                "\n{offset:>10}  {expected:>width$}  {observed:>width$}"
            )
            .ok()?;
        }
    }
    Some(text)
}

fn distance(a: Number, b: Number) -> f64 {
    match (a, b) {
        (Number::Int(a), Number::Int(b)) => a.abs_diff(b) as f64,
        _ if a == b || (a.as_f64().is_nan() && b.as_f64().is_nan()) => 0.0,
        _ => (a.as_f64() - b.as_f64()).abs(),
    }
}

fn holds(
    observed: Number,
    comparator: Comparator,
    expected: Number,
    tolerance: Option<Tolerance>,
) -> bool {
    let (order, default) = match (observed, expected) {
        (Number::Int(a), Number::Int(b)) => (Some(a.cmp(&b)), Tolerance::Absolute(0.0)),
        _ => (
            observed.as_f64().partial_cmp(&expected.as_f64()),
            DEFAULT_TOLERANCE,
        ),
    };
    let allowed = match tolerance.unwrap_or(default) {
        Tolerance::Absolute(amount) => amount,
        Tolerance::Percent(percent) => percent / 100.0 * expected.as_f64().abs(),
    };
    let distance = distance(observed, expected);
    let equal = distance == 0.0 || (distance.is_finite() && distance <= allowed);
    match comparator {
        Comparator::Eq => equal,
        Comparator::Ne => !equal,
        Comparator::Lt => order.is_some_and(Ordering::is_lt),
        Comparator::Le => order.is_some_and(Ordering::is_le),
        Comparator::Gt => order.is_some_and(Ordering::is_gt),
        Comparator::Ge => order.is_some_and(Ordering::is_ge),
    }
}

/// `bytes` start at byte `offset` of the buffer, and hold all the values.
pub fn values(
    layout: &Layout,
    (offset, bytes): (usize, &[u8]),
    comparator: Comparator,
    tolerances: &[Tolerance],
    values: &[Number],
) -> Option<String> {
    let mismatches = values.iter().enumerate().filter_map(|(index, &value)| {
        let (place, scalar) = layout.field(index);
        // Upstream Amber compares 16-bit floats as 32-bit ones, and tolerances are written for that.
        let widen = scalar == Scalar::F16 && value.as_f64().abs() < F16_OVERFLOW;
        let as_type = if widen { Scalar::F32 } else { scalar };
        let (expected, observed) = (
            as_type.decode(as_type.encode(value)),
            scalar.read(&bytes[place..]),
        );
        let component = if tolerances.len() == 1 {
            0
        } else {
            index % layout.fields.len()
        };
        let wrong = !holds(
            observed,
            comparator,
            expected,
            tolerances.get(component).copied(),
        );
        wrong.then_some(Mismatch {
            offset: offset + place,
            scalar,
            expected,
            observed,
        })
    });
    let relation = match comparator {
        Comparator::Eq if tolerances.is_empty() => "",
        Comparator::Eq => "about ",
        Comparator::Ne => "not ",
        Comparator::Lt => "< ",
        Comparator::Le => "<= ",
        Comparator::Gt => "> ",
        Comparator::Ge => ">= ",
    };
    describe(mismatches, values.len(), relation)
}

/// Compares two buffers of one type and size.
pub fn buffers(
    layout: &Layout,
    observed: &[u8],
    expected: &[u8],
    measure: Measure,
) -> Option<String> {
    if observed == expected {
        return None;
    }
    let total = observed.len() / layout.size * layout.fields.len();
    let pairs = (0..total)
        .map(|index| layout.field(index))
        .map(|(offset, scalar)| Mismatch {
            offset,
            scalar,
            expected: scalar.read(&expected[offset..]),
            observed: scalar.read(&observed[offset..]),
        });
    let differing = pairs.filter(|m| {
        observed[m.offset..][..m.scalar.size()] != expected[m.offset..][..m.scalar.size()]
    });
    let (name, error, tolerance) = match measure {
        Measure::Equal => {
            return describe(differing, total, "").or_else(|| {
                let (offset, (a, b)) = expected
                    .iter()
                    .zip(observed)
                    .enumerate()
                    .find(|(_, (a, b))| a != b)?;
                Some(format!(
                    "at byte {offset}, which is padding, expected {a}, observed {b}"
                ))
            });
        }
        Measure::RootMeanSquare(tolerance) => {
            let squares: f64 = differing
                .clone()
                .map(|m| distance(m.observed, m.expected).powi(2))
                .sum();
            (
                "root mean square error",
                (squares / total as f64).sqrt(),
                tolerance,
            )
        }
        Measure::Histogram(tolerance) => (
            "earth mover's distance",
            histogram_distance(observed, expected),
            tolerance,
        ),
    };
    // The tolerance is a 32-bit float in upstream Amber; either rounding passes.
    if error <= tolerance.max((tolerance as f32).into()) {
        return None;
    }
    let first = describe(differing, total, "").unwrap_or_default();
    Some(format!(
        "{name} {error} is above the tolerance {tolerance}; {first}"
    ))
}

/// The earth mover's distance, from 0 to 1, of the 8-bit channel whose histograms differ most.
fn histogram_distance(a: &[u8], b: &[u8]) -> f64 {
    let mut surplus = [[0i64; 256]; 4];
    for (index, (&a, &b)) in a.iter().zip(b).enumerate() {
        surplus[index % 4][usize::from(a)] += 1;
        surplus[index % 4][usize::from(b)] -= 1;
    }
    let moved = |bins: &[i64; 256]| {
        bins.iter()
            .fold((0, 0), |(carried, sum), bin| {
                (carried + bin, sum + (carried + bin).abs())
            })
            .1
    };
    surplus.iter().map(moved).max().unwrap_or(0) as f64 / (a.len() / 4 * 256) as f64
}
