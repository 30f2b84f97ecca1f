//! What the binary operators do to constants.

use super::value::Value;

/// Operators by precedence, lowest first.
const PRECEDENCE: [&[&str]; 6] = [
    &["||"],
    &["&&"],
    &["==", "!="],
    &["<", "<=", ">", ">="],
    &["+", "-"],
    &["*", "/", "%"],
];

/// Applies the operators between `values`, one level of precedence at a time.
pub fn reduce(mut values: Vec<Value>, operators: &[&str]) -> Option<Value> {
    let mut operators = operators.to_vec();
    for level in PRECEDENCE.into_iter().rev() {
        let mut rest = std::mem::take(&mut values).into_iter();
        values.extend(rest.next());
        for (operator, mut right) in operators.iter().zip(rest) {
            if level.contains(operator) {
                right = apply(&values.pop()?, operator, &right)?;
            }
            values.push(right);
        }
        operators.retain(|operator| !level.contains(operator));
    }
    values.pop()
}

fn apply(left: &Value, operator: &str, right: &Value) -> Option<Value> {
    let numbers = || left.to_number().zip(right.to_number());
    let compare = |test: fn(&f64, &f64) -> bool| numbers().map(|(a, b)| Value::Bool(test(&a, &b)));
    let compute = |work: fn(f64, f64) -> f64| {
        let result = numbers().map(|(a, b)| work(a, b))?;
        (!result.is_nan()).then(|| Value::Number(without_binary_noise(result).into()))
    };
    match operator {
        "||" => Some(Value::Bool(left.to_bool()? || right.to_bool()?)),
        "&&" => Some(Value::Bool(left.to_bool()? && right.to_bool()?)),
        "==" => Some(Value::Bool(left == right)),
        "!=" => Some(Value::Bool(left != right)),
        "<" => compare(f64::lt),
        "<=" => compare(f64::le),
        ">" => compare(f64::gt),
        ">=" => compare(f64::ge),
        "+" => compute(|a, b| a + b),
        "-" => compute(|a, b| a - b),
        "*" => compute(|a, b| a * b),
        "/" => compute(|a, b| a / b),
        _ => compute(|a, b| if b == 0.0 { a } else { a % b }),
    }
}

/// Terraform computes with 512 bits, so for it 0.1 + 0.2 is 0.3.
fn without_binary_noise(number: f64) -> f64 {
    let short: f64 = format!("{number:.11e}").parse().unwrap_or(number);
    let noise =
        number.fract() != 0.0 && (short - number).abs() <= number.abs() * 4.0 * f64::EPSILON;
    if noise { short } else { number }
}
